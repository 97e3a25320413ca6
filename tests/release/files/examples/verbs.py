"""Writes a greeting into another host's memory, with the verbs API.

Usage: python examples/verbs.py
"""

import sys

from mrc_fabric import Fabric, MrcError
from mrc_lab import Lab


def main() -> None:
    fabric = Fabric(planes=2, t0_per_plane=2, t1_per_plane=2, hosts_per_t0=1)
    with Lab.start(fabric) as lab, lab.device("h0") as sender, lab.device("h1") as receiver:
        greeting = b"Hello over every plane. " * 10_000
        source = sender.register(len(greeting))
        source.memory[:] = greeting
        target = receiver.register(len(greeting))

        # MRC connects out of band. Two programs would swap `info` and `remote` over any channel.
        near, far = sender.create_qp(), receiver.create_qp()
        near.connect(far.info)
        far.connect(near.info)

        near.write(source, target.remote, immediate=42)
        arrival = receiver.wait(timeout=30)
        sender.wait(timeout=30).check()

        print(f"h1 got {arrival.length} bytes with immediate {arrival.immediate}")
        print(f"they begin {bytes(target.memory[:23])!r}")
        print(f"h0 sent {near.stats().packets} packets over {near.stats().paths_used} paths")


if __name__ == "__main__":
    try:
        main()
    except MrcError as error:
        sys.exit(str(error))
