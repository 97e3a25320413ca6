"""Serves the live page."""

import typer

commands = typer.Typer()
