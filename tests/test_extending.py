"""The workload and the component of docs/extending.md work everywhere, as that page says."""

import importlib
import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import perfmodel as pm
from perfmodel.engine.commands import RESOURCES
from perfmodel.formats import plugins
from perfmodel.hardware.chip import COMPONENTS, PARAMETERS, QUANTITIES
from perfmodel.workloads import WORKLOADS
from tests.approximately import approx
from tests.test_docs import blocks

MODULE, USAGE = blocks("docs/extending.md", "python")
SHAPE = {"n": 28672, "k": 8192}


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory):
    """Holds the module, as an installed package with its entry point. Other tests meet none of its names."""
    place = tmp_path_factory.mktemp("plugin")
    (place / "pim.py").write_text(MODULE)
    (record := place / "perfmodel_pim-0.1.dist-info").mkdir()
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: perfmodel-pim\nVersion: 0.1\n")
    (record / "entry_points.txt").write_text("[perfmodel.plugins]\npim = pim\n")
    plugins.load_plugins()
    before = [
        (each, dict(each)) for each in (COMPONENTS, PARAMETERS, QUANTITIES, RESOURCES, WORKLOADS, *plugins.REGISTERED)
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(place)
        patch.chdir(place)
        importlib.import_module("pim")
        yield place
    del sys.modules["pim"]
    for registry, entries in before:
        registry.clear()
        registry.update(entries)


@pytest.fixture(scope="module")
def page(folder):
    exec(USAGE, names := {})
    return names


def test_a_step_takes_its_components_time_and_names_it_as_the_bottleneck(page):
    chip, found = page["chip"], pm.predict(page["chip"], page["in_memory"])
    streamed_s = 2 * 28672 * 8192 / (4 * 4e9 * pm.parts.dram_bandwidth_gb_s(chip.dram))
    assert found.time_by_operator_s["multiply"] == approx(2e-6 + streamed_s, rel=1e-4)
    assert found.bottleneck == "pim"


def test_a_component_has_its_price(page, preset):
    work = pm.workload("gemm", m=1, **SHAPE)
    plain, with_pim = pm.predict(preset, work), pm.predict(page["chip"], work)
    assert with_pim.time_s == plain.time_s
    assert with_pim.peak_power_w - plain.peak_power_w == approx(4 * 5 * 4, rel=1e-3)
    assert 4 * 40 <= with_pim.cost_usd - plain.cost_usd < 1.2 * 4 * 40  # some packages fail in assembly


def test_explain_and_the_interval_know_its_parameters(page):
    found = pm.explain(page["chip"], page["in_memory"])
    share = (found.prediction.time_by_operator_s["multiply"] - 2e-6) / found.prediction.time_s
    assert found.elasticity["pim.bandwidth_factor"] == approx(-share, rel=1e-3)
    assert pm.interval(page["chip"], page["in_memory"]).widest[0].path == "pim.bandwidth_factor"


def test_its_chip_file_reads_back(page):
    assert pm.load_chip("with-pim.toml").parameters() == page["chip"].parameters()


def test_optimize_finds_what_the_sweep_does(page):
    study = page["study"] | {"goal": {"limits": {"cost_usd": 4800}}}
    best = pm.optimize(study, evaluations=1000, uncertainty=False).best
    assert best["pim.bandwidth_factor"] * best["pim.batch_lanes"] == 16  # the most that the money buys


def test_calibrate_recovers_its_parameter(page):
    true, sizes = page["chip"].replace({"pim.bandwidth_factor": 6}), 2.0 ** np.arange(10, 18)
    times_s = [float(pm.predict(true, page["in_memory"].replace({"n": n})).time_s) for n in sizes]
    runs = {"n": sizes, "time_s": times_s}
    fit = pm.calibrate(page["chip"], page["in_memory"], runs, free="pim.bandwidth_factor", folds=0, starts=1)
    assert fit.chip.pim.bandwidth_factor == approx(6, rel=0.01)


def test_the_command_finds_it_by_its_entry_point(page, folder):
    command = [sys.executable, "-m", *blocks("docs/extending.md", "sh")[0].split(), "--trace", "pim.pb"]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": str(folder)}, capture_output=True, text=True)
    assert "Bottleneck: pim (Multipliers" in done.stdout, done.stderr
    assert Path("pim.pb").exists()


def test_dask_workers_run_it(page, folder):
    (folder / "perfmodel_pim-0.1.dist-info" / "entry_points.txt").rename(folder / "not-installed")
    assert pm.sweep(page["study"], workers=1).front == pm.sweep(page["study"]).front


def test_effective_values_reach_built_in_workloads_but_not_the_price(preset):
    class Compression(pm.Component):
        ratio: float = pm.parameter("rate", "compression", 1, 8)

        def effective_values(self, chip):
            return {"dram.pin_rate_gbps": self.ratio * chip.dram.pin_rate_gbps}

    pm.register_component("compression", Compression)
    work, compressing = pm.workload("gemm", m=1, **SHAPE), pm.load_chip({"base": "rebel100", "compression.ratio": 1.25})
    found, faster_pins = pm.predict(compressing, work), preset.replace({"dram.pin_rate_gbps": 1.25 * 9.375})
    assert found.time_s == approx(pm.predict(faster_pins, work).time_s, rel=1e-5)
    assert found.cost_usd == approx(pm.predict(preset, work).cost_usd)


def test_a_matmul_step_costs_what_gemm_does(chip):
    class Twice(pm.CustomWorkload):
        name = "twice"

        def steps(self, chip):
            return [pm.Step("product", matmul=(1, 28672, 8192), repeats=2)]

    alone_s = pm.predict(chip, pm.workload("gemm", m=1, **SHAPE)).time_by_operator_s["gemm"]
    assert pm.predict(chip, Twice()).time_by_operator_s["product"] == approx(2 * alone_s, rel=1e-4)


def test_mistakes_are_named(chip, page):
    class Undeclared(pm.Component):
        lanes: int

    class Idle(pm.CustomWorkload):
        name = "gemm"

        def steps(self, chip):
            return [pm.Step("nothing")]

    for call, message in [
        (lambda: pm.predict(chip, page["in_memory"]), r"needs the component \[pim\]"),
        (lambda: pm.register_component("dram", type(page["chip"].pim)), "already names"),
        (lambda: pm.register_component("mine", Undeclared), "declare Undeclared.lanes"),
        (lambda: pm.register_workload(Idle), "built-in"),
        (lambda: jax.eval_shape(pm.predict, chip, Idle()), "needs one of"),
        (lambda: page["chip"].replace({"pim.batch_lanes": 1.5}), "whole number"),
    ]:
        with pytest.raises(pm.InputError, match=message):
            call()
