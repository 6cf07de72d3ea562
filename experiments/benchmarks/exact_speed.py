"""`optimize --exact` on ever larger grids, beside a sweep, and beside pymoo's NSGA-II in the same time.

    pip install pymoo && python experiments/benchmarks/exact_speed.py [GRID...]

docs/benchmarks.md has the method and the current figures. Exits with 1 if a target is missed.
"""

import json
import math
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import Any

import numpy as np
import tomlkit
from checks import Check, report
from commands import CHECKOUT, PERFMODEL, Finished, run, run_study

EXAMPLE = CHECKOUT / "perfmodel" / "studies" / "examples" / "llama-70b-trillion.toml"
COARSER = {
    "dram.pin_rate_gbps": 5, "compute.cores": 16, "compute.clock_ghz": 7, "sram.shared_mib": 7, "noc.clock_ghz": 4,
    "dma.in_flight_kib": 3, "workload.batch": 7,
}  # fmt: skip
FINER = {
    "dram.pin_rate_gbps": 33,
    "compute.cores": 61,
    "compute.clock_ghz": 25,
    "noc.clock_ghz": 13,
    "workload.batch": 73,
}
FURTHER_AXES = {
    "compute.tile_m": [32, 64, 128], "compute.tile_n": [64, 128, 256], "sram.shared_gb_s": [2048, 4096, 8192, 16384],
    "power.limit_w": [300, 450, 600], "dram.stack_capacity_gb": [24, 36], "compute.vector_ops_per_cycle": [256, 512],
}  # fmt: skip
GRIDS: dict[str, tuple[dict[str, int], dict[str, Any]]] = {
    "1e10": (COARSER, {}), "1e12": ({}, {}), "1e14": (FINER, {}),
    "20-axes-coarser": (COARSER, FURTHER_AXES), "20-axes": ({}, FURTHER_AXES),
}  # fmt: skip
MOST_S = 300
POPULATION = 400


def write_study(name: str, scratch: Path) -> Path:
    study, (steps, axes) = tomllib.loads(EXAMPLE.read_text()), GRIDS[name]
    study["vary"] |= {path: study["vary"][path] | {"steps": each} for path, each in steps.items()} | axes
    (path := scratch / f"{name}.toml").write_text(tomlkit.dumps(study))
    return path


def against_nsga(path: Path, folder: Path, seconds: float, is_proved: bool) -> list[Check]:
    """NSGA-II gets the whole command's time for its search alone, on the same compiled loop and the same grid.

    Every feasible design that it evaluates counts, and not only its last population.
    """
    import pyarrow.parquet as pq
    from pymoo.algorithms.moo.nsga2 import NSGA2
    from pymoo.core.problem import Problem
    from pymoo.indicators.hv import HV
    from pymoo.optimize import minimize
    from pymoo.termination.max_time import TimeBasedTermination

    from perfmodel.studies.designs.space import FullGrid
    from perfmodel.studies.designs.study_file import load_study
    from perfmodel.studies.exact.bounded_model import BoundedModel
    from perfmodel.studies.exact.grid import SortedGrid
    from perfmodel.studies.results.pareto import front_rows
    from perfmodel.studies.sweep.parts import plan_of

    study, feasible_costs = load_study(path), []
    space = plan_of(study).space
    assert isinstance(space, FullGrid)
    model = BoundedModel(study.variants[0], study.goal, grid := SortedGrid(space))

    class Designs(Problem):
        def _evaluate(self, places: np.ndarray, out: dict[str, Any], *_: Any, **__: Any) -> None:
            found = model.at(np.minimum(places * grid.sizes, grid.sizes - 1).astype(np.int32).T)
            excesses = [found[each.metric] / each.bound - 1 for each in study.goal.enforced]
            out["F"], out["G"] = np.column_stack(study.goal.costs(found)), np.column_stack([*excesses, ~found["fits"]])
            feasible_costs.append(out["F"][study.goal.feasible(found)])

    problem = Designs(n_var=len(grid.paths), n_obj=2, n_ieq_constr=len(study.goal.enforced) + 1, xl=0, xu=1)
    minimize(problem, NSGA2(pop_size=POPULATION), TimeBasedTermination(seconds), seed=0)
    theirs = np.vstack(feasible_costs)
    theirs = np.unique(theirs[front_rows(list(theirs.T))], axis=0)
    table = pq.read_table(folder / "front.parquet")
    ours = np.column_stack(study.goal.costs({name: table[name].to_numpy() for name in ("tokens_per_s", "cost_usd")}))
    volume, on_front = HV(ref_point=ours.max(axis=0)), set(map(tuple, ours))
    most_pct = 100.01 if is_proved else math.inf  # a search that was cut short claims nothing
    return [
        Check("  NSGA-II in that time: evaluations", POPULATION * len(feasible_costs)),
        Check(
            "  NSGA-II: % of our front's designs found", 100 * len(on_front & set(map(tuple, theirs))) / len(on_front)
        ),
        Check("  NSGA-II: % of our front's hypervolume", 100 * volume(theirs) / volume(ours), at_most=most_pct),
    ]


def searched(name: str, scratch: Path) -> tuple[dict[str, Any], Finished]:
    words = "optimize", str(write_study(name, scratch)), "--exact", "--seconds", str(MOST_S), "--json"
    finished = run([*PERFMODEL, *words, "--out", str(scratch / name)], scratch / f"cache-{name}")
    return json.loads(finished.output), finished


def checks(name: str, summary: dict[str, Any], finished: Finished, sweep_s: float) -> list[Check]:
    has_target = name in ("1e10", "1e12")
    return [
        Check(f"{len(summary['study']['vary'])} axes: log10 of the designs", math.log10(summary["points"])),
        Check("  proved", summary["exact"], at_least=1 if has_target else -math.inf),
        Check("  % of the grid settled", 100 * summary["settled_share"]),
        Check("  designs on the front", summary["front_points"]),
        Check("  evaluations for each million designs", 1e6 * summary["evaluations"] / summary["points"]),
        Check("  whole command, s", finished.wall_s, at_most=60 if has_target else math.inf),
        Check("  / the sweep llama-70b-decode", finished.wall_s / sweep_s, at_most=2.5 if name == "1e10" else math.inf),
        Check("  peak memory, GB", finished.peak_gb, at_most=2),
    ]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch, is_met = Path(folder), True
        sweep_s = run_study(scratch, "sweep", "llama-70b-decode")[1].wall_s
        # The commands come first, as a child's peak memory starts from that of its parent.
        for name, (summary, finished) in {name: searched(name, scratch) for name in sys.argv[1:] or GRIDS}.items():
            found = checks(name, summary, finished, sweep_s)
            is_met &= report(
                found + against_nsga(scratch / f"{name}.toml", scratch / name, finished.wall_s, summary["exact"])
            )
    sys.exit(not is_met)


if __name__ == "__main__":
    main()
