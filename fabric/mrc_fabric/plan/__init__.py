"""The planner: sizes, prices and compares Clos networks, by arithmetic alone."""
