"""Runs a job over many files, on this computer's cores or on a Dask cluster. Results stay in order."""

import itertools
import os
import signal
import threading
from collections import deque
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

from birdwatchd.errors import UsageError
from birdwatchd.survey.job import Job, Result, run_job

# Files handed out beyond the oldest unfinished one, so that one long file does not idle the other workers.
_POOL_LOOKAHEAD, _CLUSTER_LOOKAHEAD = 256, 4096
_CONNECT_TIMEOUT_S = 10

Results = Generator[Result, None, None]


def _futures(executor: Any, job: Job, files: Sequence[str], lookahead: int) -> Generator[Any, None, None]:
    submitted = (executor.submit(run_job, job, file) for file in files)
    waiting = deque(itertools.islice(submitted, lookahead))
    while waiting:
        yield waiting.popleft()
        waiting.extend(itertools.islice(submitted, 1))


def in_pool(job: Job, files: Sequence[str], workers: int) -> Results:
    from concurrent.futures.process import BrokenProcessPool

    done, alone = 0, False
    while done < len(files):
        try:
            for result in _in_one_pool(job, files[done : done + 1 if alone else None], workers):
                done += 1
                yield result
            alone = False
        except BrokenProcessPool:
            # A worker died and took the pool with it. The next file runs alone, to see if it is the cause.
            if alone:
                yield Result(error=f"{files[done]}: the worker died on this file")
                done += 1
            alone = not alone


def _in_one_pool(job: Job, files: Sequence[str], workers: int) -> Results:
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    others = set(multiprocessing.active_children())
    # Forked workers start with the libraries and the model already loaded.
    pool = ProcessPoolExecutor(min(workers, len(files)), multiprocessing.get_context("fork"), _start_worker)
    try:
        _fork_workers(pool)
        for future in _futures(pool, job, files, _POOL_LOOKAHEAD):
            yield future.result()
    except BaseException:
        for worker in set(multiprocessing.active_children()) - others:
            worker.kill()  # or Ctrl-C would wait for the end of a ten-hour file
        raise
    finally:
        pool.shutdown()


def _fork_workers(pool: Any) -> None:
    """The first task forks them all. Ctrl-C waits meanwhile, since Python would lose it in a fork's hooks."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        pool.submit(int)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _start_worker() -> None:
    import multiprocessing

    def leave_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=leave_with_parent, daemon=True).start()


def on_cluster(job: Job, files: Sequence[str], scheduler: str) -> Results:
    """The workers must see the files and the model under the same absolute paths."""
    from distributed import Client, KilledWorker

    try:
        client = Client(scheduler, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot reach the Dask scheduler: {error}") from error
    with client:
        paths = [str(Path(file).absolute()) for file in files]
        for file, future in zip(files, _futures(client, job, paths, _CLUSTER_LOOKAHEAD), strict=True):
            try:
                yield future.result()
            except KilledWorker:
                yield Result(error=f"{file}: several workers died on this file")
