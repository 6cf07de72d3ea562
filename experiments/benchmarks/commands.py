"""Runs whole commands as a user first does, and times them."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

CHECKOUT = Path(__file__).resolve().parents[2]
PERFMODEL = [sys.executable, "-m", "perfmodel"]
TIME_LIMIT_S = 1200


class Finished(NamedTuple):
    output: str
    wall_s: float
    peak_gb: float


def run(command: list[str], cache: Path, checkout: Path = CHECKOUT) -> Finished:
    """A fresh process, with Python's bytecode cache on as it is for a user, and perfmodel's own in `cache`."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    started = time.perf_counter()
    with tempfile.TemporaryFile("w+") as output:
        limited = ["timeout", str(TIME_LIMIT_S), *command]
        environment |= {"PERFMODEL_CACHE_DIR": str(cache), "PYTHONPATH": str(checkout)}
        process = subprocess.Popen(limited, stdout=output, env=environment, cwd=checkout)
        _, status, usage = os.wait4(process.pid, 0)
        wall_s = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise SystemExit(f"{' '.join(command)} ended with status {process.returncode}")
        output.seek(0)
        return Finished(output.read(), wall_s, usage.ru_maxrss * 1024 / 1e9)


def run_study(scratch: Path, *words: str, checkout: Path = CHECKOUT) -> tuple[dict[str, Any], Finished]:
    """Run `sweep` or `optimize` with nothing cached, and return its summary too."""
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        finished = run([*PERFMODEL, *words, "--out", f"{folder}/out", "--json"], Path(folder, "cache"), checkout)
    return json.loads(finished.output), finished
