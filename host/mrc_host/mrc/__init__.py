"""MRC 1.0: writes sprayed over many paths, with selective repeat and trim NACKs."""
