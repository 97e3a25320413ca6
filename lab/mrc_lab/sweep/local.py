"""Runs jobs on this machine."""

import os
import queue
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed

from mrc_lab.sweep.worker import Job, Outcome, Worker


def usable_cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


def run_here(jobs: Sequence[Job], at_once: int, report: Callable[[int, Outcome], None]) -> None:
    """Reports each outcome as it comes, with its job's position. Leaves no process behind."""
    workers = [Worker() for _ in range(min(at_once, len(jobs)))]
    idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()
    for worker in workers:
        idle.put(worker)

    def run(job: Job) -> Outcome:
        worker = idle.get()
        try:
            return worker.run(job)
        finally:
            idle.put(worker)

    threads = ThreadPoolExecutor(len(workers))
    try:
        positions = {threads.submit(run, job): position for position, job in enumerate(jobs)}
        for future in as_completed(positions):
            report(positions[future], future.result())
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        for worker in workers:
            worker.close()
        threads.shutdown()
