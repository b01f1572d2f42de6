"""A fresh start for a job: an empty cache, or a process of its own."""

import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock


@contextmanager
def empty_cache() -> Iterator[None]:
    """So that a time includes planning, whatever ran before."""
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, ACIR_CACHE_DIR=folder):
        yield


def isolated(cache: Path | str, job: Callable[..., Any], *arguments: object) -> tuple[Any, int]:
    """Its result and its bytes. A child's peak starts from its parent's size, so its parent holds nothing."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(_measured, str(cache), job, *arguments).result()


def _measured(cache: str, job: Callable[..., Any], *arguments: object) -> tuple[Any, int]:
    os.environ["ACIR_CACHE_DIR"] = cache
    result = job(*arguments)
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return result, peak * (1 if sys.platform == "darwin" else 1024)


def command(*arguments: object) -> tuple[float, bytes]:
    """The seconds that a whole `acir` command takes, and what it prints."""
    start = time.perf_counter()
    printed = subprocess.check_output([sys.executable, "-m", "acir", *map(str, arguments)])
    return time.perf_counter() - start, printed
