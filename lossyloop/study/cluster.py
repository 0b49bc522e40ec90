"""Doing jobs on a Dask cluster. Only this machine writes to the study's folder."""

import time
from collections.abc import Generator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lossyloop.core.errors import InputError, RunCutShort
from lossyloop.core.plugins import pickle_whole
from lossyloop.study.jobs import Jobs, unpack
from lossyloop.study.journal import Journal, entry

CHUNK_S = 0.3  # long enough to hide the scheduler's cost, and little to lose with a worker
CONNECT_TIMEOUT_S = 10


def run_on_cluster(
    jobs: Jobs, todo: NDArray[np.intp], journal: Journal, address: str
) -> Generator[int]:
    """Yields how many jobs are done. The scheduler gives a dead worker's chunks to the others."""
    with _connect(address) as client:
        import distributed

        # A task, where scattered data would be lost with the worker that held it.
        study = client.submit(bytes, pickle_whole(jobs), pure=False)
        pending: Any = distributed.as_completed(loop=client.loop)  # type: ignore[no-untyped-call]
        sent = done = 0
        size, threads, counted = 1, 1, 0.0
        try:
            while done < len(todo):
                yield done
                if time.monotonic() - counted > 1:  # Workers come and go.
                    threads, counted = sum(client.nthreads().values()) or 1, time.monotonic()
                while sent < len(todo) and pending.count() < 2 * threads:
                    share = max((len(todo) - sent) // (2 * threads), 1)
                    chunk = todo[sent : sent + min(size, share)].tolist()
                    pending.add(client.submit(_run_chunk, study, chunk, pure=False))
                    sent += len(chunk)
                entries, seconds = next(pending).result()
                journal.append(b"".join(entries))
                done += len(entries)
                size = max(min(2 * size, int(CHUNK_S * len(entries) / (seconds + 1e-6))), 1)
        except (
            distributed.KilledWorker,
            distributed.CancelledError,
            distributed.comm.core.CommClosedError,
        ) as error:
            raise RunCutShort(f"the cluster failed: {error}; finished runs are kept") from None


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("scheduler: needs Dask; run `pip install 'lossyloop[dask]'`") from None
    try:
        return Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise InputError(f"scheduler: no Dask scheduler answers at {address}: {error}") from None


def _run_chunk(study: bytes, chunk: list[int]) -> tuple[list[bytes], float]:
    jobs, started = unpack(study), time.perf_counter()
    return [entry(job, jobs.run(job)) for job in chunk], time.perf_counter() - started
