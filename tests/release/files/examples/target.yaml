# A switch of your own, for `mrc ptf --target target.yaml`. Try --check first.
adapter: adapter.py:MySwitch
options: {address: 192.0.2.1}         # Yours to define; the adapter gets them as text.
ports: {1: eth1, 2: eth2, 3: eth3}    # The switch's port, and the interface here that is cabled to it.
router_mac: "02:00:00:00:00:01"       # Frames are addressed to this.

dscp: {no_trim: 0, trimmable: 26, trimmable_retx: 28, trimmed: 32, trimmed_lasthop: 34, control: 48}
sids: {local: "fcbb:bbbb:1::/48", next: "fcbb:bbbb:2::/48", other: "fcbb:bbbb:3::/48"}

capabilities:                         # All are true unless listed.
  # trim_size: 206                    # If the chip has only one.
  short_frames: false                 # Real cables pad frames to 60 bytes.
tolerances:
  trim_size: 4
  counted_bytes: 4
  max_burst: 4096                     # Packets enough to fill a congested queue.

expected_failures: {}                 # Case: reason
