"""`optimize --exact` returns what enumerating the grid does."""

import itertools
import json

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import perfmodel as pm
from perfmodel.studies.designs.study_file import load_study

AXES = {
    "dies": [1, 2, 3, 4, 6, 8],
    "compute.cores": [2, 4, 7, 12, 16, 24, 33, 48],
    "compute.clock_ghz": [0.6, 0.9, 1.2, 1.5, 1.8, 2.1, 2.4],
    "dram.pin_rate_gbps": [3, 5, 6.4, 8, 9.6, 12],
    "dram.stacks": [1, 2, 3],
    "sram.scratchpad_mib": [0.125, 0.25, 1, 2, 4, 8],
    "noc.flit_bytes": [64, 128, 256, 512],
    "power.limit_w": [100, 250, 600],
    "network.latency_us": [1, 2, 3],  # it changes no result here, so that designs tie
}
GEMM = {"name": "gemm", "m": 300, "n": 8192, "k": 4096}
ATTENTION = {"name": "attention-decode", "q_heads": 32, "kv_heads": 8, "head_dim": 128, "kv_len": 9000}
DERIVED = {"noc.rows": "ceil(compute.cores / noc.columns)", "dma.engines": "40 - 16 * dram.stacks"}  # or out of bounds
WORK = [{"workload": GEMM}, {"workloads": [GEMM | {"weight": 3}, ATTENTION]}, {"workload": GEMM, "derive": DERIVED}]
GOALS = [
    {"minimize": ["time_s"], "limits": {"area_mm2": 900}},
    {"minimize": ["time_s", "cost_usd"]},
    {"minimize": ["time_s * cost_usd + 0 * dies"], "limits": {"power_w": {"at_least": 60, "at_most": 300}}},
    {"maximize": ["1 / (1e-6 + time_s)"], "minimize": ["energy_j", "cost_usd"], "allow_unbuildable": True},
    {"minimize": ["cost_usd"], "limits": {"time_s": 1e-4, "sqrt(400 - power_w)": {"at_least": 3}}},
]


def enumerated(study):
    """Return the feasible designs, in a sweep's order, as their choices and axes, and their costs."""
    study, designs, costs = load_study(study), [], []
    columns = np.array(list(itertools.product(*study.axes.values())), np.float32).T
    for variant in study.variants:
        found = dict(zip(study.axes, columns, strict=True))
        found |= variant.on_tape.over(found)
        feasible = study.goal.feasible(found)
        designs += [(*variant.choices.values(), *each) for each in columns.T[feasible].tolist()]
        costs.append(np.array(study.goal.costs(found))[:, feasible])
    return designs, np.hstack(costs).T


def identities(study, rows):
    numeric = [path for path in study["vary"] if path != "workload.dtype"]
    choices = [path for path in study["vary"] if path not in numeric]
    return [(*(row[path] for path in choices), *(float(np.float32(row[path])) for path in numeric)) for row in rows]


def assert_equals_enumeration(study, out):
    (designs, costs), result = enumerated(study), pm.optimize(study, out, exact=True, uncertainty=False, overwrite=True)
    assert result.exact and result.settled_share == 1 and result.feasible == bool(designs)
    if costs.shape[1] == 1:
        assert identities(study, result.best) == [designs[at] for at in np.argsort(costs[:, 0], kind="stable")[:10]]
    else:
        left, unbeaten = np.lexsort(costs.T[::-1]), set()
        while len(left):  # none that is left can beat the first in lexical order
            unbeaten |= {designs[at] for at in left[(costs[left] == costs[left[0]]).all(axis=1)]}
            left = left[(costs[left] < costs[left[0]]).any(axis=1)]
        assert set(identities(study, pq.read_table(out / "front.parquet").to_pylist())) == unbeaten


@pytest.mark.parametrize("goal", GOALS)
@settings(max_examples=3, phases=[Phase.generate])
@given(seed=st.integers(0, 2**32))
def test_random_small_studies(tmp_path_factory, goal, seed):
    """Values come in any order, some axes are left out, and some studies have a choice."""
    draw = np.random.default_rng([seed, GOALS.index(goal)])
    vary = {path: draw.permutation(values)[: draw.integers(2, 7)].tolist() for path, values in AXES.items()}
    del vary[draw.choice(list(vary)[5:])]
    vary |= {"workload.dtype": ["fp8", "bf16"]} if draw.random() < 0.3 else {}
    study = {"chip": "rebel100", "vary": vary, "goal": goal} | WORK[draw.integers(len(WORK))]
    assert_equals_enumeration(study, tmp_path_factory.mktemp("exact"))


STUDY = {"chip": "rebel100", "workload": GEMM, "vary": {path: AXES[path] for path in list(AXES)[:-1]}, "goal": GOALS[1]}


def test_it_finds_the_front_of_a_sweep_from_a_small_share_of_the_grid(tmp_path):
    swept, found = pm.sweep(STUDY, uncertainty=False), pm.optimize(STUDY, tmp_path, exact=True)
    assert found.points == swept.points > 4 * found.evaluations
    for name in ("time_s", "cost_usd"):
        assert [each[name] for each in found.front] == pytest.approx([each[name] for each in swept.front], rel=1e-5)
    assert found.front[0].keys() == swept.front[0].keys()
    assert len(found.uncertainty["designs"]) == len(found.designs)
    assert json.loads((tmp_path / "summary.json").read_bytes())["exact"] is True


def test_a_confidence_holds_in_the_winners_own_draws():
    goal = {"minimize": ["time_s"], "limits": {"cost_usd": 2500}}
    plain, sure = (pm.optimize(STUDY | {"goal": goal | each}, exact=True) for each in ({}, {"confidence": 0.9}))
    assert plain.uncertainty["designs"][0]["feasible_share"] < 0.9 <= sure.uncertainty["designs"][0]["feasible_share"]


HUGE = """
chip = "rebel100"
workload = { name = "gemm", m = 300, n = 8192, k = 4096 }
[vary]
"compute.cores" = { from = 2, to = 64 }
"compute.clock_ghz" = { from = 0.5, to = 2.5, steps = 900 }
"dram.pin_rate_gbps" = { from = 3, to = 9.6, steps = 900 }
"sram.scratchpad_mib" = { from = 0.25, to = 8, steps = 900 }
"sram.shared_mib" = { from = 2, to = 128, steps = 900 }
[goal]
minimize = ["time_s", "cost_usd"]
"""


def test_a_search_that_is_stopped_says_that_nothing_is_proved(cli, write, tmp_path):
    words = "optimize", write("huge.toml", HUGE), "--exact", "--seconds", 0, "--out", tmp_path / "out"
    assert "NOT PROVED" in cli.text(*words)
    summary = json.loads((tmp_path / "out" / "summary.json").read_bytes())
    assert (summary["exact"], summary["points"], summary["feasible"]) == (False, 63 * 900**4, True)
    assert summary["settled_share"] < 1
    pytest.importorskip("vl_convert")
    assert "NOT PROVED" in (tmp_path / "out" / cli.json("report", tmp_path / "out")["page"]).read_text()


def test_a_sweep_that_is_too_long_names_the_exact_search(cli, write, tmp_path):
    assert "--exact" in cli.refusal("sweep", study := write("huge.toml", HUGE), "--out", tmp_path / "out")
    assert "Add --exact" in cli.refusal("optimize", study, "--seconds", 5, "--out", tmp_path / "out")
