"""A whole fabric in one process, on a virtual clock. One seed gives one result."""
