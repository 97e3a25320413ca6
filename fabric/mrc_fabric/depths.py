"""The queue depths in force: the fabric file's where it gives them, and otherwise derived."""

from typing import NamedTuple

from mrc_fabric.fabric import Fabric
from mrc_fabric.timing import Timing


class Depths(NamedTuple):
    trim: int
    retransmit_trim: int
    drop: int  # For data that may not be trimmed.
    high_priority: int  # For the trimmed class, and for control.
    ecn_ramp: tuple[int, int] | None

    @classmethod
    def of(cls, fabric: Fabric, timing: Timing) -> "Depths":
        trimming, ecn = fabric.trimming, fabric.ecn
        trim = trimming.threshold or min(
            timing.trim_depth, trimming.retransmit_threshold or timing.trim_depth
        )
        retransmit = trimming.retransmit_threshold or round(
            trim * timing.retransmit_trim_depth / timing.trim_depth
        )
        ramp = timing.ecn_ramp
        if ecn.min_depth is not None and ecn.max_depth is not None:
            ramp = ecn.min_depth, ecn.max_depth
        drop = max(timing.drop_depth, retransmit)
        return cls(trim, retransmit, drop, timing.plane_bdp, ramp if ecn.enabled else None)
