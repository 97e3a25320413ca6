"""`mrc switch`: a switch that belongs to no lab."""

import os

import typer

commands = typer.Typer()


@commands.command(
    add_help_option=False,
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
)
def switch(context: typer.Context) -> None:
    """Run one embedded switch, with simple_switch_grpc's common flags."""
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # gRPC would repeat our errors.
    from mrc_bmv2.embedded import command

    command.main(context.args)
