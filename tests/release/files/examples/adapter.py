"""The start of an adapter for your own switch. naive_switch/ has a whole one.

These three methods are enough for the forwarding cases. Add `set_trimming`, `congest`, `drain` and
`counters` for the trimming ones; a case that needs a method you have not written is skipped.
"""

from ipaddress import IPv6Network

from ptf_tests import Adapter, NotSupported, Sid


class MySwitch(Adapter):
    """`self.target.options` holds the `options` of target.yaml."""

    def reset(self) -> None:
        raise NotSupported("write reset() in adapter.py: remove every SID and route")

    def add_sid(self, sid: Sid) -> None:
        raise NotSupported("write add_sid() in adapter.py")

    def add_route(self, prefix: IPv6Network, port: int) -> None:
        raise NotSupported("write add_route() in adapter.py")
