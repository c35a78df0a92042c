"""Where tasks run: in threads, or on a Dask cluster."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from tensorzip.core import extras
from tensorzip.parallel.workers import Workers


def open_workers(threads: int | None, scheduler: Any = None) -> AbstractContextManager[Workers]:
    """Threads of this process, or the cluster of a scheduler's address or a Dask client."""
    if scheduler is None:
        return nullcontext(Workers(threads))
    extras.require("distributed", "dask", "--scheduler")
    from tensorzip.parallel.cluster import cluster_workers

    return cluster_workers(scheduler, threads)
