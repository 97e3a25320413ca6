"""The lab's health check. It runs every few seconds, so it imports next to nothing.

Usage: python -m mrc_lab.compose.health
"""

import socket
import sys

ADDRESS = "\0mrc-lab-health"  # An abstract socket belongs to the lab's network namespace.


def ask() -> str:
    """Returns `healthy`, or else what is wrong."""
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(ADDRESS)
        except OSError:
            return "the links are not made yet"
        return connection.makefile().read()


if __name__ == "__main__":
    verdict = ask()
    print(verdict)
    sys.exit(verdict != "healthy")
