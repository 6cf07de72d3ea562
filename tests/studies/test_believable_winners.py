"""Winners have values that exist, mixes count a server by its throughput, and a study says what it doubts."""

import numpy as np
import pytest

import perfmodel as pm
from perfmodel.studies.designs.study_file import load_study
from perfmodel.studies.results.robustness import Draws

STEP = {"name": "llm-step", "model": "llama-3.1-70b", "weight_dtype": "fp8", "context_tokens": 4096, "batch": 32}


def test_the_memory_that_admits_the_fewest_requests_loses():
    served = {"name": "llm-serving", "label": "serve", "weight": 20, "model": "gpt-oss-120b", "dtype": "mxfp4"}
    served |= {"input_tokens": 4096, "output_tokens": 512, "concurrency": 32}
    study = {"chip": "rebel100", "workloads": [served, {"name": "gemm", "m": 4096, "n": 4096, "k": 4096}]}
    study |= {"vary": {"dram.stack_capacity_gb": [19, 37.58]}, "goal": {"limits": {"serve.ttft_ms": 1e6}}}
    first, last = pm.sweep(study, uncertainty=False).best
    assert first["dram.stack_capacity_gb"] > 37 and last["serve.tpot_ms"] < first["serve.tpot_ms"]
    assert last["time_s"] / first["time_s"] == pytest.approx(
        first["serve.tokens_per_s"] / last["serve.tokens_per_s"], rel=0.01
    )


def test_a_bare_range_takes_natural_steps_and_stated_ones_stand():
    vary = {
        "compute.tile_m": {"from": 50, "to": 200}, "noc.flit_bytes": {"from": 100, "to": 600},
        "compute.tile_n": {"from": 100, "to": 110, "steps": 2}, "compute.tile_k": [43],
    }  # fmt: skip
    assert load_study({"chip": "rebel100", "workload": STEP, "vary": vary}).axes == {
        "compute.tile_m": (64, 96, 128, 192), "noc.flit_bytes": (128, 256, 512), "compute.tile_n": (100, 110),
        "compute.tile_k": (43,),
    }  # fmt: skip


@pytest.mark.parametrize("phase", ["decode", "prefill"])
def test_the_nominal_prediction_lies_near_the_median_of_the_draws(phase):
    work = STEP | ({"phase": "prefill", "batch": 1} if phase == "prefill" else {})
    study = load_study({"chip": "rebel100", "workload": work, "vary": {"dies": [4]}})
    nominal_s = float(pm.predict(study.chip, study.variants[0].jobs[0].workload).time_s)
    assert np.median(Draws(study).outcomes({"dies": 4})["time_s"]) == pytest.approx(nominal_s, rel=0.08)


def test_each_technology_is_drawn_about_its_own_figures():
    study = load_study({"chip": "rebel100", "workload": STEP, "vary": {"dram.standard": ["hbm3e", "hbm4"]}})
    older, newer = (Draws(study).parameters(each)["cost.dram_usd_per_gb"] for each in study.variants)
    assert [np.median(older), np.median(newer)] == pytest.approx([12, 16], rel=0.01)
    assert (np.argsort(older) == np.argsort(newer)).all()


def test_a_study_says_why_designs_cannot_be_built_and_which_assumption_decides(cli, write, tmp_path):
    cost_usd = float(pm.predict(pm.load_chip("rebel100").replace({"dram.stacks": 2}), STEP).cost_usd)
    study = f"""chip = "rebel100"
        workload = {{ name = "llm-step", model = "llama-3.1-70b", weight_dtype = "fp8" }}
        vary = {{ "dram.stacks" = [1, 2, 6] }}
        goal = {{ maximize = ["tokens_per_s"], limits = {{ cost_usd = {1.02 * cost_usd} }} }}"""
    found = cli.json("sweep", write("study.toml", study), "--out", tmp_path / "out")
    assert found["unbuildable_because"] == {"edge": 1.0}
    first = found["uncertainty"]["decisive_assumptions"][0]
    assert [first[key] for key in ("path", "end", "breaks", "winner")] == [
        "cost.dram_usd_per_gb",
        "high",
        "cost_usd",
        2,
    ]
    assert found["uncertainty"]["young_software"]["vllm-rbln"] < found["designs"][0]["tokens_per_s"]
