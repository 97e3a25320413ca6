"""Runs one scenario under many settings."""

import typer

commands = typer.Typer()
