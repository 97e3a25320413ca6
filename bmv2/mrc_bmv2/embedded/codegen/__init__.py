"""Translates BMv2's JSON to Python source.

No text from the JSON reaches that source: names become numbered variables, constants pass
through `int`, and operators are looked up in fixed tables.
"""
