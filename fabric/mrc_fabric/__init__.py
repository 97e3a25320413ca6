"""Topology, addresses and the fabric file. Only the names in `__all__` are public."""

from mrc_fabric.errors import InputError, MrcError
from mrc_fabric.fabric import Fabric, load_fabric
from mrc_fabric.timing import Timing
from mrc_fabric.topology import Switch, switches

__all__ = ["Fabric", "InputError", "MrcError", "Switch", "Timing", "load_fabric", "switches"]
