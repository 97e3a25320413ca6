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
    ecn_step: int | None = None  # Where marking jumps to certainty, short of the ramp's end.
    marks_last_hop: bool = False

    @classmethod
    def of(cls, fabric: Fabric, timing: Timing) -> "Depths":
        trimming, ecn = fabric.trimming, fabric.ecn
        trim = trimming.threshold or min(
            timing.trim_depth, trimming.retransmit_threshold or timing.trim_depth
        )
        retransmit = trimming.retransmit_threshold or round(
            trim * timing.retransmit_trim_depth / timing.trim_depth
        )
        drop = max(timing.drop_depth, retransmit)
        depths = cls(trim, retransmit, drop, timing.plane_bdp, timing.ecn_ramp)
        if fabric.transport == "roce":
            depths = depths._for_dcqcn(fabric)
        if ecn.min_depth is not None and ecn.max_depth is not None:
            depths = depths._replace(ecn_ramp=(ecn.min_depth, ecn.max_depth), ecn_step=None)
        return depths if ecn.enabled else depths._replace(ecn_ramp=None)

    def _for_dcqcn(self, fabric: Fabric) -> "Depths":
        dcqcn = fabric.roce_settings.parameters(fabric.link_rate)
        full = dcqcn.k_min + (dcqcn.k_max - dcqcn.k_min) / dcqcn.p_max
        return self._replace(
            drop=fabric.roce_settings.buffer_at(fabric.link_rate),
            ecn_ramp=(round(dcqcn.k_min), round(full)),
            ecn_step=round(dcqcn.k_max),
            marks_last_hop=True,
        )
