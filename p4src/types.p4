// Field types, headers, and what the stages tell each other.

typedef bit<48> mac_t;
typedef bit<128> ipv6_address_t;
typedef bit<6> dscp_t;
typedef bit<9> port_t;
typedef bit<16> logical_port_t;  // Wide enough for a 512-port switch, which port_t is not.
typedef bit<3> queue_t;          // The highest number is served first.
typedef bit<32> queue_index_t;   // port * 8 + queue; indexes every per-queue array.
typedef bit<4> traffic_class_t;
typedef bit<32> bytes_t;

const bit<16> ETHERTYPE_IPV6 = 0x86dd;
const bytes_t ETHERNET_AND_IPV6_BYTES = 54;
const bit<2> ECN_NOT_CAPABLE = 0;
const bit<2> ECN_CONGESTED = 3;

const bit<32> PORTS = 512;
const bit<32> QUEUES = PORTS * 8;
const bit<32> PORT_CLASSES = PORTS * 16;
const bit<32> LOCAL_SIDS = 1024;
const bit<32> ROUTES = 4096;
const bit<32> DSCPS = 64;
const bit<32> DROP_REASONS = 16;

// These numbers index the `drops` counter, so they are public: never reuse one.
enum bit<8> drop_reason_t {
    NONE = 0,
    SHORT_HEADER = 1,  // The frame ends inside a header.
    NOT_IPV6 = 2,
    HOP_LIMIT = 3,
    UNKNOWN_SID = 4,   // No route for the destination, after any shift.
    END_OF_PATH = 5,   // This switch's SID is the last one.
    NO_PORT = 6        // The route's logical port is not attached.
}

header ethernet_t {
    mac_t destination;
    mac_t source;
    bit<16> ether_type;
}

header ipv6_t {
    bit<4> version;
    dscp_t dscp;
    bit<2> ecn;
    bit<20> flow_label;
    bit<16> payload_length;
    bit<8> next_header;
    bit<8> hop_limit;
    ipv6_address_t source;
    ipv6_address_t destination;
}

struct headers_t {
    ethernet_t ethernet;
    ipv6_t ipv6;
}

struct metadata_t {
    drop_reason_t drop_reason;
    port_t port;
    queue_t queue;
    bytes_t charge;  // What the packet adds to its queue's depth.
    bytes_t depth;   // Of its queue as the packet leaves, the packet included.

    bool trimmed;    // By this switch.
    bytes_t trim_size;
    dscp_t trim_dscp;
    queue_t refused_by;
}

queue_index_t queue_index(in port_t port, in queue_t queue) {
    return (queue_index_t)(port ++ queue);
}
