"""A v1model switch. It runs what p4c compiled for BMv2, and knows nothing of MRC."""
