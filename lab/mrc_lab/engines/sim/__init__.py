"""A whole fabric in one process, on a virtual clock. One seed gives one result."""

import mrc_fabric.compiled  # noqa: F401 - It must see every later import.
