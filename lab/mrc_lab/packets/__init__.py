"""Reading packets: scapy layers, a decoder, a Wireshark dissector and a tracer.

Nothing here uses `mrc_host`'s wire format, so each side is a check on the other.
"""
