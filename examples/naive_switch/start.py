"""Starts a switch for naive.p4 on three veth pairs, and runs a command beside it.

    python start.py mrc ptf --target target.yaml

This stands for whatever starts your own switch. It all happens in a private network namespace,
and needs `unshare` and `ip`. The switch is BMv2 if that is on PATH, and otherwise `mrc switch`.
"""

import os
import shutil
import socket
import subprocess
import sys
import time

INSIDE = "--inside"


def main(command: list[str]) -> int:
    if not command:
        sys.exit(__doc__)
    if command[0] != INSIDE:
        namespaces = ["--map-root-user", "--net", "--pid", "--fork", "--kill-child"]
        os.execvp("unshare", ["unshare", *namespaces, sys.executable, __file__, INSIDE, *command])

    ip("link set lo up")
    flags = ["--no-p4", "--device-id", "1", "--thrift-port", "9090"]
    for port in (1, 2, 3):
        ip(f"link add switch{port} mtu 9500 type veth peer name test{port} mtu 9500")
        for end in (f"switch{port}", f"test{port}"):
            ip(f"link set {end} addrgenmode none")  # Or the kernel would send packets of its own.
            ip(f"link set {end} up")
        flags += ["-i", f"{port}@switch{port}"]
    flags += [
        "--notifications-addr",
        "inproc://notifications",
        "--",
        "--grpc-server-addr",
        "127.0.0.1:9559",
    ]
    bmv2 = shutil.which("simple_switch_grpc")
    program = [bmv2] if bmv2 else [sys.executable, "-m", "mrc_lab", "switch"]
    switch = subprocess.Popen(
        [*program, *flags], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    while not (is_listening(9559) and is_listening(9090)):
        if switch.poll() is not None:
            sys.exit("the switch did not start")
        time.sleep(0.1)
    return subprocess.call(command[1:])


def ip(arguments: str) -> None:
    subprocess.run(["ip", *arguments.split()], check=True)


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
