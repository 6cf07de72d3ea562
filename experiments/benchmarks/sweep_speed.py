"""Sweep, gradient and start-up speed, each as a ratio to a peer or a baseline in the same run.

    python experiments/benchmarks/sweep_speed.py --peer-script PEER_RATE.py --peer-python PYTHON --release FOLDER

docs/benchmarks.md has the method and the current figures. Exits with 1 if a target is missed.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import tomlkit
from checks import Check, report
from commands import CHECKOUT, PERFMODEL, Finished, run, run_study

STUDY = str(Path(__file__).with_name("sweep.toml"))
PREDICT = [*PERFMODEL, "predict", "rebel100", "llm-step", "model=llama-3.1-70b", "weight_dtype=fp8", "batch=8"]
EXPLAIN = [*PERFMODEL, "explain", *PREDICT[len(PERFMODEL) + 1 :]]
IMPORT_JAX = [sys.executable, "-c", "import jax"]
CHUNK_SIZES = (1024, 4096, 16384)
ROUNDS = 5


def sweep(scratch: Path, *options: str, study: str = STUDY) -> tuple[dict[str, Any], Finished]:
    return run_study(scratch, "sweep", study, *options)


def deepseek_study(scratch: Path) -> str:
    dense = Path(STUDY).read_text()
    path = scratch / "deepseek.toml"
    path.write_text(dense.replace('model = "llama-3.1-70b"', 'model = "deepseek-v3"\ntp = 8\nmoe_ep = 8'))
    return str(path)


def written_points_per_s(summary: dict[str, Any]) -> float:
    return summary["points"] / (summary["points"] / summary["points_per_s"] + summary["write_s"])


def against_peer(peer_command: list[str], scratch: Path) -> list[Check]:
    """The peer runs before and after, and its better rate counts. Ours is the median of three runs of the full grid."""
    before = json.loads(run(peer_command, scratch).output)["aiconfigurator"]
    summaries = [sweep(scratch)[0] for _ in range(3)]
    peer = max(before, json.loads(run(peer_command, scratch).output)["aiconfigurator"])
    evaluated = statistics.median(summary["points_per_s"] for summary in summaries)
    written = statistics.median(map(written_points_per_s, summaries))
    experts = statistics.median(sweep(scratch, study=deepseek_study(scratch))[0]["points_per_s"] for _ in range(3))
    return [
        Check("aiconfigurator, points/s", peer),
        Check(f"sweep over {len(summaries[0]['study']['vary'])} axes, points/s", evaluated),
        Check("sweep / aiconfigurator", evaluated / peer, at_least=200),
        Check("sweep with results written, points/s", written),
        Check("sweep with results written / aiconfigurator", written / peer, at_least=133),
        Check("the same sweep of DeepSeek-V3 on eight devices / of Llama", experts / evaluated, at_least=1 / 3),
    ]


def time_today_s(study: Path, design: dict[str, float], scratch: Path) -> float:
    """Return a design's time under this checkout's model, whatever the limits. Two models' own times do not compare."""
    tables = tomlkit.loads(study.read_text()).unwrap()
    tables |= {"vary": {path: [design[path]] for path in tables["vary"]}, "goal": {"allow_unbuildable": True}}
    (path := scratch / "winner.toml").write_text(tomlkit.dumps(tables))
    return run_study(scratch, "optimize", str(path), "--exact")[0]["best"][0]["time_s"]


def against_release(release: Path, scratch: Path) -> list[Check]:
    """Both checkouts run the release's own examples in turn. Each figure is the median of the rounds' ratios."""
    examples = release / "perfmodel" / "studies" / "examples"
    front, budget = (str(examples / f"{name}.toml") for name in ("llama-70b-decode", "rebel100-budget"))

    def figures(checkout: Path) -> tuple[float, ...]:
        large = run_study(scratch, "sweep", front, "--samples", "2e7", "--keep", "front", checkout=checkout)[0]
        grid, swept = run_study(scratch, "sweep", front, checkout=checkout)
        found, searched = run_study(scratch, "optimize", budget, checkout=checkout)
        winner_s = time_today_s(Path(budget), found["best"], scratch)
        return large["points_per_s"], grid["points_per_s"], swept.wall_s, searched.wall_s, winner_s

    rounds = [
        [ours / theirs for ours, theirs in zip(figures(CHECKOUT), figures(release), strict=True)] for _ in range(3)
    ]
    sample_rate, grid_rate, swept, searched, objective = map(statistics.median, zip(*rounds, strict=True))
    return [
        Check("rate of a sample of 2 x 10^7 / the release's", sample_rate, at_least=0.85),
        Check("rate of the sweep llama-70b-decode / the release's", grid_rate, at_least=0.85),
        Check("that sweep, whole command / the release's", swept, at_most=0.75),
        Check("optimize rebel100-budget, whole command / the release's", searched, at_most=0.25),
        Check("its best design's time / the release's, both by today's model", objective, at_most=1.005),
    ]


def operators(scratch: Path) -> list[Check]:
    """A first `predict` on lists of unlike operators, which is mostly tracing."""

    def first_s(count: int) -> float:
        entries = (
            f'[[operators]]\nname = "p{at}"\noperations = {at + 1}e9\nweight_bytes = 1e7\n' for at in range(count)
        )
        (path := scratch / f"{count}.toml").write_text("".join(entries))
        return run([*PERFMODEL, "predict", "rebel100", "operators", f"file={path}"], scratch / f"cache-{count}").wall_s

    return [Check("first predict of 512 operators / of 16", first_s(512) / first_s(16), at_most=1.5)]


def scaling(scratch: Path) -> list[Check]:
    (small, small_run), (large, large_run) = (sweep(scratch, "--samples", points) for points in ("1e7", "1e8"))
    return [
        Check("10^7 points, whole command, s", small_run.wall_s),
        Check("10^8 points, whole command, s", large_run.wall_s),
        Check("10^8 / 10^7 points, whole command", large_run.wall_s / small_run.wall_s, at_most=11),
        Check(
            "10^8 / 10^7 points, evaluating and writing",
            10 * written_points_per_s(small) / written_points_per_s(large),
            at_most=11,
        ),
        Check("10^8 points, peak memory, GB", large_run.peak_gb, at_most=2),
        Check("10^8 / 10^7 points, peak memory", large_run.peak_gb / small_run.peak_gb, at_most=1.1),
    ]


def billion(scratch: Path) -> list[Check]:
    summary, finished = sweep(scratch, "--samples", "1e9", "--keep", "front")
    return [
        Check("10^9 points, keeping the front, whole command, s", finished.wall_s),
        Check("10^9 points, designs on the front", summary["front_points"]),
        Check("10^9 points, peak memory, GB", finished.peak_gb, at_most=2),
    ]


def start_up(scratch: Path) -> list[Check]:
    commands = IMPORT_JAX, PREDICT, EXPLAIN
    rounds = [[run(each, Path(tempfile.mkdtemp(dir=scratch))).wall_s for each in commands] for _ in range(ROUNDS + 1)]
    jax_s, predict_s, explain_s = map(statistics.median, zip(*rounds[1:], strict=True))
    return [
        Check("first predict command, s", predict_s),
        Check("first predict / import jax", predict_s / jax_s, at_most=1.7),
        Check("first explain / import jax", explain_s / jax_s, at_most=2.2),
    ]


def gradient() -> list[Check]:
    """Plain `jit(vmap(...))` on the study's designs: the time alone, and with its gradient."""
    import jax

    import perfmodel as pm
    from perfmodel.studies.designs.evaluator import usable_cores
    from perfmodel.studies.designs.study_file import load_study
    from perfmodel.studies.sweep.parts import plan_of

    plan = plan_of(load_study(STUDY, sample={"points": max(CHUNK_SIZES)}))
    variant = plan.study.variants[0]

    def time_s(chip: pm.Chip, workloads: list[pm.Workload]) -> jax.Array:
        return pm.predict(chip, workloads[0]).time_s

    def forward(values: dict[str, jax.Array]) -> jax.Array:
        return time_s(*variant.design(values))

    def in_all_parameters(values: dict[str, jax.Array]) -> tuple[jax.Array, pm.Chip]:
        return jax.value_and_grad(time_s)(*variant.design(values))

    def timer(function: Callable[..., Any], chunk: int) -> Callable[[], float]:
        designs = plan.space.designs(jax.numpy.asarray(plan.space.origin(0)), chunk)
        compiled = jax.jit(jax.vmap(function)).lower(designs).compile()
        calls = 2**19 // chunk

        def evaluate(_: int) -> None:
            jax.block_until_ready(compiled(designs))

        def points_per_s() -> float:
            started = time.perf_counter()
            with ThreadPoolExecutor(usable_cores()) as pool:
                list(pool.map(evaluate, range(calls)))
            return calls * chunk / (time.perf_counter() - started)

        return points_per_s

    functions = forward, jax.value_and_grad(forward), in_all_parameters
    timers = [[timer(function, chunk) for chunk in CHUNK_SIZES] for function in functions]
    rounds = [[max(each() for each in sizes) for sizes in timers] for _ in range(ROUNDS)]
    alone, in_axes, in_all = map(statistics.median, zip(*rounds, strict=True))
    return [
        Check("time alone, points/s", alone),
        Check(f"with its gradient in the {len(plan.space.axes)} axes, forward passes", alone / in_axes, at_most=3.5),
        Check(f"in all {len(variant.chip.parameters())} parameters, forward passes", alone / in_all, at_most=5),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peer-script", type=Path, help='prints {"aiconfigurator": points a second} as JSON')
    parser.add_argument("--peer-python", default=sys.executable, help="the interpreter that has the peers installed")
    parser.add_argument("--scratch", type=Path, help="a folder with 10 GB free (default: the system's temporary one)")
    parser.add_argument("--release", type=Path, help="a checkout of the last release, as from `git worktree add`")
    names = "peer", "release", "operators", "scaling", "billion", "start-up", "gradient"
    parser.add_argument("--only", nargs="+", choices=names)
    arguments = parser.parse_args()
    if not arguments.peer_script and "peer" in (arguments.only or ["peer"]):
        parser.error("give --peer-script, or leave the peer out with --only")
    if not arguments.release and "release" in (arguments.only or names):
        parser.error("give --release, or leave the release out with --only")

    missed = False
    with tempfile.TemporaryDirectory(dir=arguments.scratch and arguments.scratch.resolve()) as folder:
        # The gradient comes last: it loads JAX here, and a child's peak memory starts from its parent's.
        parts: dict[str, Callable[[], list[Check]]] = {
            "peer": lambda: against_peer([arguments.peer_python, str(arguments.peer_script.resolve())], Path(folder)),
            "release": lambda: against_release(arguments.release.resolve(), Path(folder)),
            "operators": lambda: operators(Path(folder)),
            "scaling": lambda: scaling(Path(folder)),
            "billion": lambda: billion(Path(folder)),
            "start-up": lambda: start_up(Path(folder)),
            "gradient": gradient,
        }
        for name, part in parts.items():
            if name in (arguments.only or parts):
                missed |= not report(part())
    sys.exit(missed)


if __name__ == "__main__":
    main()
