"""Runs the PTF suite, as a subprocess, and judges what it reports."""
