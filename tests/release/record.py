"""Records the files that the release cf3d688 writes, in `stored/`.

Run it as `python tests/release/record.py` where that release is installed with its `report` extra. Never run it on
later code, since the tests would then compare that code with itself.
"""

import contextlib
import json
import shutil
import tempfile
from pathlib import Path

from surface import INPUTS, command_json, example_words

import perfmodel as pm

HERE = Path(__file__).parent.absolute()


def record_files() -> None:
    """Commands run in a copy of the inputs with relative paths, so that no file names this machine's folders."""

    def stop_after_a_part(done: int, _total: int) -> None:
        if done:
            raise KeyboardInterrupt

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(shutil.copytree(INPUTS, Path(folder, "inputs"))):
        Path("stored/fit").mkdir(parents=True)
        command_json("calibrate", "recipe.toml", "--out", "stored/fit/mine.toml")
        command_json("sweep", "study.toml", "--out", "stored/swept", "--uncertainty")
        command_json("optimize", "study.toml", "--out", "stored/optimized", "--evaluations", 1000)
        command_json("predict", *example_words("gemm"), "--trace", "stored/gemm.pftrace")
        Path("stored/gemm.trace.json").write_text(json.dumps(command_json("trace", "stored/gemm.pftrace"), indent=2))
        with contextlib.suppress(KeyboardInterrupt):
            pm.sweep("study.toml", "stored/unfinished", progress=stop_after_a_part)
        shutil.rmtree(HERE / "stored", ignore_errors=True)
        shutil.copytree("stored", HERE / "stored", ignore=shutil.ignore_patterns("*.png"))


if __name__ == "__main__":
    record_files()
