"""Sizes and prices networks."""

import typer

commands = typer.Typer()
