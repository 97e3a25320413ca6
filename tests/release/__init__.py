"""Holds later code to the public surface of release 0.1.0, commit 803871c.

Each file in `recorded/` has one fact a line. New facts pass, and a lost or changed one fails.
`files/` has the release's examples and a scenario that it wrote. Neither folder is edited to make
a test pass. At the next release, once these tests pass, this records its surface instead:

    RECORD_RELEASE=1 pytest tests/release
"""
