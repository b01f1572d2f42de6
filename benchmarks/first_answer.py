"""From a file to the first answer: the time and peak memory of a whole `acir query` command."""

import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks import corpus

ROUNDS = 3

# A child's peak memory starts from its parent's, so the command is started by a process that holds nothing.
_LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


def run(name: str, cache: Path) -> tuple[float, int]:
    """The seconds and bytes that all the marginals of one network take."""
    command = [sys.executable, "-c", _LAUNCHER, sys.executable, "-m", "acir", "query", corpus.path(name), "--json"]
    start = time.perf_counter()
    done = subprocess.run(command, env={**os.environ, "ACIR_CACHE_DIR": str(cache)}, stdout=subprocess.PIPE, check=True)
    seconds = time.perf_counter() - start
    answer, peak = done.stdout.splitlines()
    if not math.isclose(json.loads(answer)["log_prob"], 0, abs_tol=1e-9):
        raise SystemExit(f"{name}: the total probability is not 1")
    return seconds, int(peak)


def report(names: Sequence[str]) -> Iterator[str]:
    """A Markdown table, of medians."""
    yield "| Network | Empty cache | New model | Warm | Peak memory |"
    yield "|---|--:|--:|--:|--:|"
    for name in names:
        rounds = []
        for _ in range(ROUNDS):
            with tempfile.TemporaryDirectory() as folder:
                empty = run(name, Path(folder))
                shutil.rmtree(Path(folder) / "plans")
                rounds.append((empty, run(name, Path(folder)), run(name, Path(folder))))
        times = [statistics.median(seconds for seconds, _ in state) for state in zip(*rounds, strict=True)]
        peak = max(size for runs in rounds for _, size in runs)
        yield f"| {name} | {' | '.join(f'{seconds:.1f} s' for seconds in times)} | {peak / 1e6:,.0f} MB |"
