"""A chip's software is a library that all chips share, as it runs on the chip's architecture."""

import json
from pathlib import Path

import pytest

import perfmodel as pm
from perfmodel.core.sourced_value import SourcedValue
from perfmodel.formats.chips.library_files import architectures
from perfmodel.hardware.chip import figures_of, origin_of
from perfmodel.software.library import Library, Variation

CALIBRATION = Path(__file__).parents[2] / "calibration"
MEMORY = {"type": "GDDR6", "bandwidth_gb_s": 640, "capacity_gb": 16}


def new(name):
    return pm.new_chip(CALIBRATION / "sheets" / f"{name}.toml")


def test_a_term_is_the_common_value_times_its_tags_deviations_and_a_power_of_each_trait_within_its_span():
    path = "software.compute_efficiency"
    variation = Variation(
        {"amd": {path: 0.5}, "intel": {path: 0.1}}, {"clock_ghz": {path: -1}}, {"clock_ghz": (1, 2, 4)}
    )
    library = Library("own", "", {path: SourcedValue(0.8)}, variation)
    values = [library.profile(["gpu", "amd"], {"clock_ghz": each}).figures[path].value for each in (2, 4, 8)]
    assert values == pytest.approx([0.4, 0.2, 0.2], rel=0.02)


def test_a_new_chips_terms_are_assumed_and_near_those_fitted_on_its_sibling():
    figure = figures_of(new("gb200"))["software.operator_us"]
    assert figure.source == "assumed" and figure.range[0] < figure.value < figure.range[1]
    assert figure.value == pytest.approx(float(pm.load_chip("b200").software.operator_us), rel=0.15)


def test_a_rare_librarys_habits_stay_out_of_another_design():
    """The B60 ran without graph replay, at ten times the others' cost of a launch."""
    assert origin_of(chip := new("a100")).software() == "trtllm"
    assert chip.software.operator_us < pm.load_chip("b60").software.operator_us / 4


@pytest.mark.parametrize("name", ["a100", "b200", "b300", "gb200", "h100", "h200", "l40s"])
def test_nvidias_presets_have_the_usual_software_and_no_other_vendors(name):
    offered = set(origin_of(pm.load_chip(name)).own_profiles)
    assert {"trtllm", "vllm", "nccl", "llama.cpp-cuda"} <= offered
    assert not offered & {"aiter", "oneccl", "rocblas", "llama.cpp-rocm", "tt-metal"}


@pytest.mark.parametrize("architecture", architectures())
def test_every_architecture_makes_a_chip_that_runs_a_model(architecture):
    sheet = {"cores": 64, "clock_ghz": 1.5, "tflops": {"fp16": 98.3}, "memory": MEMORY, "architecture": architecture}
    chip = pm.new_chip(sheet)
    assert origin_of(chip).architecture == architecture and chip.power.limit_w is None
    weights_s = 2 * 6.6e9 / 640e9
    step = pm.workload("llm-step", model="llama-2-7b", context_tokens=128)
    assert weights_s < pm.predict(chip, step).time_s < 4 * weights_s


@pytest.mark.parametrize(
    ("architecture", "workload", "arguments"),
    [("rdna3", "instruction-mix", {"vector": 100}), ("tensix", "noc-pattern", {}), ("npu", "noc-pattern", {})],
)
def test_a_chip_gets_its_familys_own_parts(architecture, workload, arguments):
    sheet = {"cores": 64, "clock_ghz": 1.5, "tflops": {"fp16": 49.2}, "memory": MEMORY}
    prediction = pm.predict(pm.new_chip(sheet | {"architecture": architecture}), pm.workload(workload, **arguments))
    assert prediction.fits and prediction.time_s > 0


@pytest.mark.parametrize(
    ("name", "kernel", "median_pct", "p90_pct", "widest"),
    [
        ("gb200", "GEMM", 7.8, 22.4, 1.8),
        ("gb200", "Prefill", 6.4, 19.1, 1.8),
        ("a100", "GEMM", 15, 45, 3.5),
        ("l40s", "GEMM", 15, 45, 3.5),
        ("a100", "Prefill", 23, 70, 3.5),
        ("l40s", "Prefill", 23, 70, 3.5),
        ("l40s", "Decode", 23, 70, 3.5),
    ],
)
def test_a_chip_that_no_fit_saw(name, kernel, median_pct, p90_pct, widest):
    """The calibration's own results meet the project's targets. docs/accuracy.md has those that do not, too."""
    rows = json.loads((CALIBRATION / "results" / "scores" / "library-gpu-kernels.json").read_text())["left_out"]
    of_the_chip = [own for row in rows if (own := row.strip("| ").split(" | "))[0] == name]
    cells = next(own for own in of_the_chip if own[2] == kernel)
    median, p90 = map(float, cells[4].strip("*").split(" / "))
    assert median <= median_pct and p90 <= p90_pct
    assert (
        sum(float(own[-2].rstrip("%")) for own in of_the_chip) >= 80 * len(of_the_chip) and float(cells[-1]) <= widest
    )
