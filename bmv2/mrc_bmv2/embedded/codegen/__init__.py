"""Translates BMv2's JSON to a small intermediate form, and that to C or to Python.

    JSON --> parser, control, primitives --> ir --> c_backend or python_backend

No text from the JSON reaches either source: names become numbered variables, constants pass
through `int`, and operators are looked up in fixed tables.
"""
