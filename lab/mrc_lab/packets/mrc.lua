-- A Wireshark dissector for MRC, the Multipath Reliable Connection transport (OCP 1.0).
--
-- Copy it into the folder under Help > About > Folders > Personal Lua Plugins, or run:
--     tshark -X lua_script:mrc.lua -r capture.pcap
--
-- Filter names are those of `mrc decode --json`: mrc.psn, mrc.nack_reason, mrc.trimmed, ...

local mrc = Proto("mrc", "Multipath Reliable Connection")

local DEFAULT_PORT = 4791
local UDP_SIZE, ICRC_SIZE = 8, 4
local NACK = 0xDD

mrc.prefs.ports = Pref.range("UDP ports", tostring(DEFAULT_PORT), "MRC's destination ports", 65535)
mrc.prefs.trimmed_dscps = Pref.range("Trimmed DSCPs", "32,34", "What switches mark a trim with", 63)

local OPCODES = {
    [0xC6] = "Write First",
    [0xC7] = "Write Middle",
    [0xC8] = "Write Last",
    [0xC9] = "Write Last with Immediate",
    [0xCA] = "Write Only",
    [0xCB] = "Write Only with Immediate",
    [0xD1] = "ACK",
    [0xD8] = "Endpoint Request",
    [0xD9] = "Endpoint Response",
    [0xDC] = "SACK",
    [0xDD] = "NACK",
    [0xDE] = "Probe Request",
}
local NACK_REASONS = {
    [0x01] = "TRIMMED",
    [0x02] = "TRIMMED_LASTHOP",
    [0x06] = "NO_BITMAP",
    [0x07] = "NO_PKT_BUFFER",
    [0x0A] = "NO_RESOURCE",
    [0x0B] = "PSN_OOR_WINDOW",
    [0x19] = "UNEXP_EVENT",
}
local SYNDROMES = {
    [0x1F] = "ACK",
    [0x61] = "NAK invalid request",
    [0x62] = "NAK remote access error",
    [0x63] = "NAK remote operational error",
}
local PATH_ADVICE = { [0] = "none", [1] = "skip once", [2] = "always skip" }
local OPERATIONS = { [0] = "Port Status Update", [1] = "EV Probe" }

-- Headers -----------------------------------------------------------------------------------------

local fields = {
    payload = ProtoField.bytes("mrc.payload", "Payload"),
    payload_length = ProtoField.uint32("mrc.payload_length", "Payload length"),
    pad_bytes = ProtoField.bytes("mrc.pad_bytes", "Pad"),
    icrc = ProtoField.uint32("mrc.icrc", "ICRC", base.HEX),
    icrc_ok = ProtoField.bool("mrc.icrc_ok", "ICRC correct"),
    trimmed = ProtoField.bool("mrc.trimmed", "Trimmed"),
}

-- A row is { name, bits, description, options... }, in wire order. A number is reserved bits.
local function header(name, title, rows)
    local result, position = { name = name, title = title .. " (" .. name .. ")" }, 0
    for _, row in ipairs(rows) do
        local bits = type(row) == "number" and row or row[2]
        if type(row) == "table" then
            local size = math.ceil((position % 8 + bits) / 8)
            local shift = 8 * size - position % 8 - bits
            local mask = bits < 8 * size and bit.lshift(bit.lshift(1, bits) - 1, shift) or nil
            local make = ProtoField[string.format("%s%d", row.signed and "int" or "uint", 8 * size)]
            local field = make("mrc." .. row[1], row[3], row.base or base.DEC, row.names, mask)
            fields[name .. "." .. row[1]] = field
            table.insert(result, { field = field, offset = math.floor(position / 8), size = size })
        end
        position = position + bits
    end
    result.size = math.floor(position / 8)
    return result
end

local TX_TIMESTAMP = { "tx_timestamp", 16, "Transmit timestamp" }
local TSR = { "tsr", 1, "Timestamp in private units" }
local FTYPE = { "ftype", 4, "Format type" }
local ENTROPY = { "entropy", 32, "Entropy", base = base.HEX }
local SPDCID = { "spdcid", 16, "Source context" }
local DPDCID = { "dpdcid", 16, "Destination context" }
local CC_TYPE = { "cc_type", 4, "Congestion control type" }
local CC_FL = { "cc_fl", 4, "Congestion control flags" }
local VENDOR_INFO = { "vendor_info", 8, "Vendor information" }
local OP = { "op", 2, "Operation", names = OPERATIONS }

local BTH = header("BTH", "Base Transport Header", {
    { "opcode", 8, "Opcode", base = base.HEX, names = OPCODES },
    { "bth_m", 1, "Migration" },
    { "se", 1, "Solicited event" },
    { "pad", 2, "Pad count" },
    { "tver", 4, "Transport version" },
    { "p_key", 16, "Partition key", base = base.HEX },
    8,
    { "dqp", 24, "Destination queue pair" },
    { "a", 1, "Acknowledgement request" },
    1,
    { "rtx", 1, "Retransmission" },
    { "ts", 1, "Timestamp header present" },
    4,
    { "psn", 24, "Packet sequence number" },
})
local METH = header("METH", "Message Header", {
    { "rqmsn", 16, "Receive queue message number" },
    { "msn", 16, "Message sequence number" },
})
local TSETH = header("TSETH", "Timestamp Header", { TX_TIMESTAMP, TSR, 11, FTYPE })
local RETH = header("RETH", "RDMA Header", {
    { "va", 64, "Virtual address", base = base.HEX },
    { "r_key", 32, "Remote key", base = base.HEX },
    { "dmalen", 32, "Length of the whole message" },
})
local IMMDT = header("ImmDt", "Immediate Data", { { "immdt", 32, "Immediate", base = base.HEX } })
local AETH = header("AETH", "Acknowledgement Header", {
    { "syndrome", 8, "Syndrome", base = base.HEX, names = SYNDROMES },
    { "msn", 24, "Message sequence number" },
})
local SETH = header("SETH", "Selective Acknowledgement Header", {
    9,
    { "m", 2, "Advice about the path", names = PATH_ADVICE },
    3,
    { "pr", 1, "Reply to a probe" },
    1,
    { "ack_psn_offset", 16, "Trigger's offset, or probe identifier", signed = true },
    ENTROPY, SPDCID, DPDCID,
    8,
    { "cack_psn", 24, "Cumulative acknowledgement" },
    CC_TYPE, CC_FL,
    { "mpr", 8, "Window, in 128 packets" },
    { "sack_offset", 16, "Bitmap's offset", signed = true },
    { "sack_bitmap", 64, "Bitmap", base = base.HEX },
})
local CC_STATE = header("CC_STATE", "Congestion Control State", {
    TX_TIMESTAMP,
    1,
    { "ooo_count", 15, "Packets out of order" },
    { "restore_cwnd", 1, "Restore the window" },
    { "rcv_cwnd_pen", 7, "Window penalty" },
    { "rcvd_bytes", 24, "Received, in 256 bytes" },
})
local NETH = header("NETH", "Negative Acknowledgement Header", {
    16,
    { "nack_reason", 8, "Reason", names = NACK_REASONS },
    VENDOR_INFO, ENTROPY, SPDCID, DPDCID,
    8,
    { "nack_psn", 24, "Trigger's sequence number" },
    CC_TYPE, CC_FL, 8, TX_TIMESTAMP,
})
local PETH = header("PETH", "Probe Header", {
    24, VENDOR_INFO,
    { "probe_id", 16, "Probe identifier" },
    16, SPDCID, DPDCID, TX_TIMESTAMP, TSR, 11, FTYPE,
})
local ERTH = header("ERTH", "Endpoint Request Header", {
    14, OP, 8, VENDOR_INFO,
    { "port_status_mask", 32, "Reachable ports", base = base.HEX },
    32, TX_TIMESTAMP, TSR, 11, FTYPE,
})
local EETH = header("EETH", "Endpoint Response Header", { 12, OP, 18, 192, TX_TIMESTAMP, 48 })

local CONTROL_HEADERS = {
    [0xD1] = { BTH, AETH },
    [0xD8] = { BTH, ERTH },
    [0xD9] = { BTH, EETH },
    [0xDC] = { BTH, SETH, CC_STATE },
    [0xDD] = { BTH, NETH },
    [0xDE] = { BTH, PETH },
}

local function headers_of(tvb)
    local opcode = tvb(0, 1):uint()
    if CONTROL_HEADERS[opcode] then
        return CONTROL_HEADERS[opcode]
    end
    local headers = { BTH, METH, RETH }
    if tvb:len() > 8 and tvb(8, 1):bitfield(3) == 1 then
        table.insert(headers, 3, TSETH)
    end
    if opcode == 0xC9 or opcode == 0xCB then
        table.insert(headers, IMMDT)
    end
    return headers
end

mrc.fields = fields

local damaged = ProtoExpert.new(
    "mrc.damaged", "Damaged packet", expert.group.MALFORMED, expert.severity.ERROR)
local borrowed_length = ProtoExpert.new(
    "mrc.borrowed_length", "The UDP length is that of the trimmed packet, as MRC requires",
    expert.group.PROTOCOL, expert.severity.NOTE)
mrc.experts = { damaged, borrowed_length }

-- The layers below --------------------------------------------------------------------------------

local ip_versions = { [4] = Field.new("ip.hdr_len"), [6] = Field.new("ipv6.version") }

local gre_protocols = Field.new("gre.proto")
local ERSPAN, ERSPAN_III, BRIDGED_ETHERNET = 0x88BE, 0x22EB, 0x6558

-- The GRE protocol field of the innermost mirror, and whether that mirror may have cut the frame.
local function mirror_of()
    local found, may_cut = nil, false
    for _, info in ipairs({ gre_protocols() }) do
        local gre = info.source(info.offset - 2)
        local has_key, has_sequence = gre:bitfield(2) == 1, gre:bitfield(3) == 1
        if info.value == ERSPAN_III or (info.value == ERSPAN and has_sequence) then
            local words = 1 + gre:bitfield(0) + gre:bitfield(2) + gre:bitfield(3)
            found, may_cut = info, may_cut or gre:bitfield(32 * words + 21) == 1
        elseif info.value == ERSPAN or (info.value == BRIDGED_ETHERNET and not has_key) then
            found, may_cut = info, true -- These have no flag that says so.
        end
    end
    return found, may_cut
end

-- Each IP header between `mirror` and `tvb`, the outermost first. Its `bytes` end with the frame.
local function ip_packets(tvb, mirror)
    local found = {}
    for version, extract in pairs(ip_versions) do
        for _, info in ipairs({ extract() }) do
            -- If the mirror's packet came in fragments, its IP header lies in another buffer.
            local is_mirrored = not mirror
                or (info.offset > mirror.offset and info.source:len() == mirror.source:len())
            if is_mirrored and info.offset < tvb:offset() then
                local ip = { version = version, offset = info.offset, frame = info.source }
                ip.bytes = ip.frame:raw(ip.offset)
                table.insert(found, ip)
            end
        end
    end
    table.sort(found, function(one, other) return one.offset < other.offset end)
    return found
end

local function uint16(bytes, offset)
    return bytes:byte(offset + 1) * 256 + bytes:byte(offset + 2)
end

local function dscp_of(ip)
    return bit.band(bit.rshift(uint16(ip.bytes, 0), ip.version == 4 and 2 or 6), 0x3F)
end

local function size_of(ip)
    return ip.version == 4 and uint16(ip.bytes, 2) or 40 + uint16(ip.bytes, 4)
end

local function holds_ip(ip)
    local protocol = ip.bytes:byte(ip.version == 4 and 10 or 7)
    local at = 40
    while ip.version == 6 and (protocol == 0 or protocol == 43 or protocol == 60) do
        protocol, at = ip.bytes:byte(at + 1), at + 8 + 8 * ip.bytes:byte(at + 2)
    end
    return protocol == 4 or protocol == 41
end

local function in_range(range, number)
    for low, high in tostring(range):gmatch("(%d+)%-?(%d*)") do
        if tonumber(low) <= number and number <= (tonumber(high) or tonumber(low)) then
            return true
        end
    end
    return false
end

-- A packet that is cut may bear its mark in any header. A whole one must bear it in its own, which
-- are those that hold the next IP header directly, and not in those of a tunnel round it.
local function is_marked(ips, is_cut)
    local first = #ips
    while first > 1 and (is_cut or holds_ip(ips[first - 1])) do
        if is_cut and in_range(mrc.prefs.trimmed_dscps, dscp_of(ips[first])) then
            return true
        end
        first = first - 1
    end
    return first > 0 and in_range(mrc.prefs.trimmed_dscps, dscp_of(ips[first]))
end

-- The ICRC: CRC-32 of the inner IP packet, with ones for whatever a switch may change -------------

local VARIANT_BITS = {
    [4] = { [1] = 0xFF, [8] = 0xFF, [10] = 0xFF, [11] = 0xFF },
    [6] = { [0] = 0x0F, [1] = 0xFF, [2] = 0xFF, [3] = 0xFF, [7] = 0xFF },
}
local band, bor, bxor, rshift = bit.band, bit.bor, bit.bxor, bit.rshift

local CRC_TABLE = {}
for byte = 0, 255 do
    local crc = byte
    for _ = 1, 8 do
        crc = bxor(rshift(crc, 1), band(crc, 1) == 1 and 0xEDB88320 or 0)
    end
    CRC_TABLE[byte] = crc
end

-- `bth` and `size` count from the start of the IP header. The result reads in wire order.
local function icrc_of(ip, bth, size)
    local ones = { [bth - 2] = 0xFF, [bth - 1] = 0xFF, [bth + 4] = 0xFF }
    for offset, bits in pairs(VARIANT_BITS[ip.version]) do
        ones[offset] = bits
    end
    local bytes, crc = ip.bytes, bit.bnot(0)
    for offset = -8, size - 1 do -- Eight bytes of ones stand for InfiniBand's local route header.
        local byte = offset < 0 and 0xFF or bytes:byte(offset + 1)
        if ones[offset] then
            byte = bor(byte, ones[offset])
        end
        crc = bxor(rshift(crc, 8), CRC_TABLE[band(bxor(crc, byte), 0xFF)])
    end
    return bit.tohex(bit.bswap(bit.bnot(crc)))
end

-- The dissector -----------------------------------------------------------------------------------

local udp_ports = DissectorTable.get("udp.port")
-- Wireshark gives this port to its RoCEv2 dissector, which still gets the other opcodes.
local roce = udp_ports:get_dissector(DEFAULT_PORT)

local function summary(tvb)
    local opcode, size = tvb(0, 1):uint(), tvb:len()
    local text = OPCODES[opcode]
    if size >= BTH.size then
        text = string.format("%s dqp=%d psn=%d", text, tvb(5, 3):uint(), tvb(9, 3):uint())
        text = text .. (tvb(8, 1):bitfield(2) == 1 and " rtx" or "")
    end
    if opcode == NACK and size > 14 then
        text = text .. " " .. (NACK_REASONS[tvb(14, 1):uint()] or "for an unknown reason")
    elseif opcode == 0xD1 and size > 12 and tvb(12, 1):uint() ~= 0x1F then
        text = text .. " " .. (SYNDROMES[tvb(12, 1):uint()] or "with an unknown syndrome")
    end
    return text
end

-- Returns where the payload starts, or else the header for which the bytes ran out.
local function add_headers(tree, tvb, size)
    local at = 0
    for _, layout in ipairs(headers_of(tvb)) do
        if at + layout.size > size then
            return nil, layout
        end
        local subtree = tree:add(tvb(at, layout.size), layout.title)
        for _, item in ipairs(layout) do
            subtree:add(item.field, tvb(at + item.offset, item.size))
        end
        at = at + layout.size
    end
    return at
end

function mrc.dissector(tvb, pinfo, root)
    if tvb:len() == 0 or not OPCODES[tvb(0, 1):uint()] then
        return roce and pinfo.dst_port == DEFAULT_PORT and roce:call(tvb, pinfo, root) or 0
    end
    local text = summary(tvb)
    local tree = root:add(mrc, tvb()):append_text(", " .. text)
    pinfo.cols.protocol = "MRC"
    pinfo.cols.info = text

    local function complain(problem)
        tree:add_proto_expert_info(damaged, problem)
        pinfo.cols.info:append(" [" .. problem .. "]")
    end

    -- Wireshark has already cut `tvb` down to the frame. The headers say how long it once was.
    local mirror, mirror_may_cut = mirror_of()
    local ips = ip_packets(tvb, mirror)
    local inner, whole = ips[#ips], tvb:reported_len()
    local bth = inner and tvb:offset() - inner.offset
    local is_nack = tvb(0, 1):uint() == NACK
    local reason = is_nack and tvb:len() > 14 and tvb(14, 1):uint() or nil
    local has_wrong_length = false
    if inner then
        local by_ip, by_udp = size_of(inner) - bth, uint16(inner.bytes, bth - 4) - UDP_SIZE
        if is_nack and by_udp ~= by_ip then
            has_wrong_length = reason ~= nil and reason ~= 1 and reason ~= 2
            if not has_wrong_length then
                tree:add_proto_expert_info(borrowed_length)
            end
            if by_udp < by_ip then -- A trimmed probe is shorter than its NACK.
                tvb = inner.frame(tvb:offset(), math.min(by_ip, #inner.bytes - bth)):tvb()
            end
            by_udp = by_ip
        end
        whole = math.max(by_ip, by_udp)
    end
    -- A mirror that keeps only a packet's start leaves that packet's own lengths as they were.
    local is_excused = mirror_may_cut
    for _, ip in ipairs(ips) do
        is_excused = is_excused and ip.offset + size_of(ip) >= inner.offset + bth + whole
    end
    local is_cut = tvb:reported_len() < whole and not is_excused
    local trimmed = is_marked(ips, is_cut)
    if trimmed then
        pinfo.cols.info:append(" [trimmed]")
    end

    local pad = tvb:len() > 1 and tvb(1, 1):bitfield(2, 2) or 0
    local body_end = whole - ICRC_SIZE - pad
    local present = math.min(body_end, tvb:len())
    local payload, lacking = add_headers(tree, tvb, present)
    if payload and not CONTROL_HEADERS[tvb(0, 1):uint()] then
        if present > payload then
            tree:add(fields.payload, tvb(payload, present - payload))
        end
        tree:add(fields.payload_length, present - payload):set_generated()
    end
    tree:add(fields.trimmed, trimmed):set_generated()

    if reason and not NACK_REASONS[reason] then
        tree:add_proto_expert_info(damaged, "an unknown reason")
    elseif has_wrong_length then
        complain("its UDP length is not IP's")
    end
    if is_cut and not trimmed then
        tree:add(fields.icrc_ok, false):set_generated()
        complain("shorter than its headers say")
    elseif lacking and present == body_end then
        complain("too short for its " .. lacking.name)
    elseif inner and tvb:len() >= whole then
        if pad > 0 then
            tree:add(fields.pad_bytes, tvb(body_end, pad))
        end
        local icrc = tvb(whole - ICRC_SIZE, ICRC_SIZE)
        local right = icrc_of(inner, bth, bth + whole - ICRC_SIZE)
        local is_right = icrc:bytes():tohex(true) == right
        tree:add(fields.icrc, icrc)
        tree:add(fields.icrc_ok, is_right):set_generated()
        if not is_right then
            complain("ICRC should be 0x" .. right)
        end
    end
    return tvb:len()
end

local bound = ""

local function bind_ports()
    if bound ~= "" then
        udp_ports:remove(bound, mrc)
    end
    bound = tostring(mrc.prefs.ports)
    if bound ~= "" then
        udp_ports:add(bound, mrc)
    end
end

mrc.prefs_changed = bind_ports
bind_ports()
