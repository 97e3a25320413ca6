"""Runs jobs on a Dask cluster."""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import closing
from importlib import metadata
from typing import Any

from mrc_fabric import InputError
from mrc_fabric.errors import excerpt
from mrc_lab.sweep.worker import Job, Outcome, Worker

_CONNECT_SECONDS = 10

_log = logging.getLogger(__name__)


def run_on_cluster(
    jobs: Sequence[Job], address: str, report: Callable[[int, Outcome], None]
) -> None:
    """Reports each outcome as it comes, with its job's position."""
    if not address.strip():
        raise InputError("--dask: expected the address of a scheduler, such as tcp://head:8786")
    try:
        import distributed
    except ImportError:
        raise InputError("a sweep on Dask needs its extra: pip install 'mrc-lab[dask]'") from None
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {excerpt(address)}: {error}") from None
    with client:
        _check_workers(client)
        futures = [client.submit(_run, job, _release(), pure=False) for job in jobs]
        positions = {future.key: position for position, future in enumerate(futures)}
        for future in distributed.as_completed(futures, loop=client.loop):
            try:
                outcome = future.result()
            except (Exception, CancelledError) as error:
                outcome = f"the cluster lost it: {excerpt(repr(error), 200)}"
            report(positions[future.key], outcome)


def _check_workers(client: Any) -> None:
    """Without this, Dask would answer a missing package with a traceback for every run."""
    releases = client.run(metadata.version, "mrc-lab", on_error="return")
    if not releases:
        _log.warning("the Dask cluster has no workers yet; the sweep waits for one")
    for worker, release in releases.items():
        if release != _release():
            found = release if isinstance(release, str) else "none"
            raise InputError(
                f"the Dask worker {worker} needs mrc-lab {_release()}, and has {found}"
            )


def _run(job: Job, release: str) -> Outcome:
    """In a process of its own, which holds no lock that Dask's heartbeat needs."""
    if release != _release():  # A worker may join after the check.
        return f"its Dask worker has mrc-lab {_release()}, not {release}"
    with closing(Worker()) as worker:
        return worker.run(job)


def _release() -> str:
    return metadata.version("mrc-lab")
