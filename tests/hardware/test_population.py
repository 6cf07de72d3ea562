"""A new chip's software is pooled from the measured chips, and meets rows that none of their fits saw."""

import functools
import math
from pathlib import Path

import pytest

import perfmodel as pm
from perfmodel.formats.chips.new_chip import measured_presets
from perfmodel.formats.chips.sheet_file import read_sheet
from perfmodel.hardware.chip import figures_of, origin_of
from perfmodel.hardware.sheets.whole_chip import nearest_lender, pooled_chip

SHEETS = Path(__file__).parents[2] / "calibration" / "sheets"
TABLES = {"gemm": "gemm", "attention-prefill": "attention_prefill", "attention-decode": "attention_decode"}


@functools.cache
def measured():
    return {origin_of(chip).name: chip for chip in measured_presets()}


@functools.cache
def left_out(name):
    sheet, others = read_sheet(SHEETS / f"{name}.toml"), [chip for each, chip in measured().items() if each != name]
    return pooled_chip(sheet, nearest_lender(sheet, others), others)


def operator_us(chip):
    return float(chip.software.operator_us)


def test_two_lenders_give_a_value_between_theirs_and_a_range_that_reaches_from_one_towards_the_other():
    lenders = [measured()["a100"], measured()["l40s"]]
    figure = figures_of(pooled_chip(read_sheet(SHEETS / "mi355x.toml"), lenders[0], lenders))["software.operator_us"]
    least, most = sorted(map(operator_us, lenders))
    assert least < figure.value < most and figure.source == "assumed"
    assert math.log(figure.range[1] / figure.range[0]) > 0.5 * math.log(most / least)


def test_a_sibling_decides_nearly_alone():
    assert operator_us(left_out("gb200")) == pytest.approx(operator_us(measured()["b200"]), rel=0.1)


def test_a_rare_librarys_habits_stay_out_of_another_design():
    """The B60 ran without graph replay, at ten times the others' cost of a launch."""
    chip = left_out("a100")
    assert origin_of(chip).software() == "trtllm"
    assert operator_us(chip) < operator_us(measured()["b60"]) / 4


@pytest.mark.parametrize("name", ["a100", "b200", "b300", "gb200", "h100", "h200", "l40s"])
def test_nvidias_presets_have_the_usual_software(name):
    assert {"trtllm", "vllm", "nccl"} <= set(origin_of(pm.load_chip(name)).own_profiles)


def test_a_new_gpu_has_every_vendors_software():
    assert {"trtllm", "vllm", "nccl", "aiter", "oneccl"} <= set(origin_of(left_out("gb200")).own_profiles)


@pytest.mark.parametrize(
    ("name", "workload", "median_pct", "p90_pct", "widest"),
    [
        ("gb200", "attention-prefill", 6, 17, 1.8),
        ("gb200", "attention-decode", 6, 17, 1.8),
        ("a100", "gemm", 15, 45, 3.5),
    ],
)
def test_a_chip_that_no_fit_saw(reference, name, workload, median_pct, p90_pct, widest):
    """These meet the project's targets. docs/accuracy.md has those that do not, too."""
    device = {"a100": "a100_sxm"}.get(name, name)
    table = reference / "chips" / f"{TABLES[workload]}.csv"
    result = pm.validate(left_out(name), workload, table, where=[f"device={device}"])
    assert result.median_error_pct <= median_pct and result.p90_error_pct <= p90_pct
    assert result.coverage_90 >= 0.8 and result.interval_ratio <= widest
