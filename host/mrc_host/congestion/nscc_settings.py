"""The keys that a fabric file may give NSCC."""

from typing import Annotated

from pydantic import Field

from mrc_fabric import Duration, Section, Size

_Gain = Annotated[float, Field(ge=0, le=1000)]
_Fraction = Annotated[float, Field(ge=0, le=1)]
_Time = Annotated[Duration, Field(gt=0)]


class NsccSettings(Section):
    """The names are those of MRC's API. A value that is left out is derived for each peer."""

    target: _Time | None = None  # The queueing delay to aim for.
    max_cwnd: Annotated[Size, Field(ge=1, le=2**40)] | None = None
    # These four are in steps: a step is one packet in the reference network.
    alpha: _Gain = 4  # Proportional increase.
    fi: _Gain = 5  # Fair increase.
    eta: _Gain = 0.15  # The increase of every round trip.
    fi_scale: _Gain = 0.25  # Fast increase.
    gamma: _Fraction = 0.8  # How strongly delay above the target cuts the window.
    max_md_jump: _Fraction = 0.5  # One cut leaves at least this much of the window.
    qa_gate: Annotated[int, Field(ge=0, le=32)] = 3
    qa_threshold: _Time | None = None
    disable_qa: bool = False
    adjust_bytes_threshold: Size | None = None
    adjust_period_threshold: _Time | None = None
