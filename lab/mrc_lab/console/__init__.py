"""The live page of a running lab, its actions, and its metrics. `mrc console` is the way in."""
