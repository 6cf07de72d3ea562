"""`plan` beside aiconfigurator's own command, on one question.

    python experiments/benchmarks/plan_speed.py PEER_ENV/bin/aiconfigurator

docs/benchmarks.md has the method and the current figures. Exits with 1 if the target is missed.
"""

import statistics
import sys
import tempfile
from pathlib import Path

from checks import Check, report
from commands import PERFMODEL, run

ROUNDS = 3
OURS = (
    "plan h200 llm-serving model=qwen3-32b dtype=fp8 input_tokens=4000 output_tokens=500 "
    "--limit ttft_ms=600 --limit tpot_ms=30 --devices 8"
)
THEIRS = (
    "cli default --model-path Qwen/Qwen3-32B-FP8 --system h200_sxm --isl 4000 --osl 500 --ttft 600 --tpot 30 "
    "--total-gpus 8"
)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        commands = [*PERFMODEL, *OURS.split()], [sys.argv[1], *THEIRS.split()]
        rounds = [[run(each, Path(folder, str(number))).wall_s for each in commands] for number in range(ROUNDS)]
    ours_s, theirs_s = map(statistics.median, zip(*rounds, strict=True))
    checks = [Check("plan, s", ours_s), Check("aiconfigurator, s", theirs_s)]
    sys.exit(not report([*checks, Check("plan / aiconfigurator", ours_s / theirs_s, at_most=1)]))


if __name__ == "__main__":
    main()
