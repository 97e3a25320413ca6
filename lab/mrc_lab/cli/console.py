"""`mrc console`: serves the live page."""

import json
import sys
from typing import Annotated

import typer

from mrc_lab.cli import output
from mrc_lab.cli.options import AsJson, LabName
from mrc_lab.engines.compose import CONSOLE_PORT

commands = typer.Typer()


@commands.command()
def console(
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="On 127.0.0.1. 0 takes a free one.")
    ] = CONSOLE_PORT,
    name: LabName = "default",
    as_json: AsJson = False,
) -> None:
    """Watch and drive a running lab from a browser, and serve its metrics."""
    from mrc_fabric import InputError

    if sys.platform != "linux":
        raise InputError("a lab that stays up needs Linux; `mrc run --report` works anywhere")
    from mrc_lab.console import server
    from mrc_lab.console.server import new_token
    from mrc_lab.engines.folder import LabFolder

    folder = LabFolder.named(name)
    folder.refuse_if_composed("logs console")
    listener, token = server.listen(port), new_token()
    url = server.address_of(listener, token)
    about = {"url": url, "port": listener.getsockname()[1], "token": token}
    print(json.dumps(about) if as_json else url, flush=True)
    if not folder.is_running():
        output.notice(f"no lab named {name} is up; the page will wait for it")
    server.serve(folder, listener, token)
