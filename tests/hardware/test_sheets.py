"""Chips made from data sheets keep the sheet's figures, and are balanced."""

import dataclasses
import functools
from pathlib import Path

import pytest

import perfmodel as pm
from perfmodel.formats.chips.new_chip import chip_and_donor, with_borrowed_software, write_new_chip
from perfmodel.formats.chips.sheet_file import read_sheet
from perfmodel.formats.chips.templates import read_die_links
from perfmodel.hardware.budget import is_budget
from perfmodel.hardware.chip import figures_of, origin_of
from perfmodel.hardware.chip_distance import distance
from perfmodel.hardware.sheets.data_sheet import DataSheet, Memory
from perfmodel.hardware.sheets.whole_chip import chip_from_sheet
from perfmodel.hardware.totals import totals
from perfmodel.software.terms import work_kind_of
from perfmodel.technology.catalogue import MEMORY_STANDARDS, read_standard

GPU_SHEETS = {path.stem: read_sheet(path) for path in (Path(__file__).parents[2] / "calibration/sheets").glob("*.toml")}
SHEETS = GPU_SHEETS | {
    "systolic": DataSheet(
        "systolic", 2, 1.75, {"fp16": 459}, scratchpad_kib=65536, memory=Memory(read_standard("HBM2E"), 102, 2765)
    ),
    "systolic, with no scratchpad given": DataSheet(
        "bare", 1, 1.5, {"fp16": 197}, memory=Memory(read_standard("HBM2"), 17, 819)
    ),
    "few operations for each byte": DataSheet(
        "lean", 78, 1.98, {"fp16": 148}, memory=Memory(read_standard("HBM3"), 103, 4000)
    ),
    "sram only": DataSheet("sram", 1, 0.9, {"fp16": 188}, memory=Memory(None, 0.23, 80000)),
    "four dies": DataSheet(
        "dies", 256, 2, {"fp16": 2000}, dies=4, cache_mib=(32, 256), d2d_gb_s=1500, die_mm2=300, tdp_w=1500,
        memory=Memory(read_standard("HBM4"), 412, 16000), die_links=read_die_links(),
    ),
}  # fmt: skip
preset = functools.cache(pm.load_chip)


@functools.cache
def made(name, like="h200"):
    return with_borrowed_software(chip_from_sheet(SHEETS[name], preset(like)), preset(like))


@pytest.mark.parametrize(
    ("name", "like"),
    [(name, "h200") for name in ("b300", "l40s", "mi355x", "four dies")]
    + [("b60", like) for like in ("b200", "rebel100", "blackhole", "rx6900xt")],
)
def test_the_totals_are_the_sheets(name, like):
    sheet, chip = SHEETS[name], made(name, like)
    expected = {f"{unit}_peak_tflops": rate for unit, rate in sheet.tflops.items()}
    expected |= {"cores": sheet.cores, "power_limit_w": sheet.tdp_w, "dram_capacity_gb": sheet.memory.capacity_gb}
    expected |= {"dram_peak_gb_s": sheet.memory.bandwidth_gb_s} | (
        {"die_area_mm2": sheet.die_mm2} if sheet.die_mm2 else {}
    )
    found = totals(chip)
    assert {key: float(found[key]) for key in expected} == pytest.approx(expected, rel=1e-4)
    if chip.issue is None:  # waves also have the rates of their vector instructions
        assert {key for key in found if key.endswith("_peak_tflops")} <= expected.keys()


def test_levels_and_links_are_shared_out_over_the_dies():
    chip = made("four dies")
    assert (chip.compute.cores, chip.l2.size_kib, chip.sram.shared_mib) == (64, 8 * 1024, 64)
    assert float(totals(chip)["d2d_raw_gb_s"]) == pytest.approx(1500)
    assert 16000 / 4 < chip.sram.shared_gb_s <= chip.l2.bytes_per_cycle * 2


def test_a_cache_evicts_and_a_managed_memory_does_not():
    assert made("a100").sram.cache_ways is not None
    assert (made("systolic").sram.cache_ways, made("systolic").sram.shared_mib) == (None, 0)
    chip = made("sram only")
    assert (chip.dram, chip.sram.cache_ways, chip.sram.shared_gb_s) == (None, None, 80000)
    assert float(totals(chip)["sram_mib"]) == pytest.approx(0.23e9 / 2**20, rel=1e-4)


@pytest.mark.parametrize("name", SHEETS)
def test_a_large_product_nears_the_peak_and_a_skinny_one_the_memorys_rate(name):
    sheet, chip = SHEETS[name], made(name)
    # With no power limit and no loss in the kernels, what is left is the balance of the assumed hardware.
    ideal = {f"software.{name}_efficiency": 1 for name in ("compute", "memory", "narrow_tile")}
    chip = chip.replace(ideal | ({} if chip.power.limit_w is None else {"power.limit_w": 1e9}))
    large = pm.predict(chip, pm.workload("gemm", m=16384, n=16384, k=16384))
    assert 0.8 < large.tflops / sheet.tflops["fp16"] <= 1
    skinny = pm.predict(chip, pm.workload("gemm", m=1, n=65536, k=65536))
    assert 0.75 < 2 * 65536**2 / float(skinny.time_s) / (sheet.memory.bandwidth_gb_s * 1e9) <= 1


def test_attention_on_a_huge_core_is_not_all_set_up():
    prefill = pm.workload("attention-prefill", seq_len=8192, q_heads=32, kv_heads=8, head_dim=128)
    assert pm.predict(made("sram only", "tpu-v5e"), prefill).tflops > 0.25 * 188


@pytest.mark.parametrize("name", MEMORY_STANDARDS)
def test_eight_usual_stacks_of_each_standard_are_recognised(name):
    standard = read_standard(name)
    memory = Memory(standard, 8, standard.stack_width_bits * standard.usual_pin_gbps)
    dram = chip_from_sheet(dataclasses.replace(SHEETS["h200"], memory=memory), preset("h200")).dram
    assert (dram.stacks, float(dram.pin_rate_gbps)) == (8, pytest.approx(standard.usual_pin_gbps))
    assert standard.pin_gbps[0] <= standard.usual_pin_gbps <= standard.pin_gbps[1]


def test_only_what_the_sheet_publishes_is_published():
    figures = {path: each for path, each in figures_of(made("b60")).items() if not work_kind_of(path)}
    assert {path for path, each in figures.items() if each.source != "assumed"} == {
        "compute.cores", "dram.pin_rate_gbps", "dram.stack_capacity_gb", "link.bandwidth_gb_s", "link.host_gb_s",
        "power.limit_w", "dram.standard",
    }  # fmt: skip
    assert all(each.note for each in figures.values())
    for path in ("compute.clock_ghz", "compute.tile_m", "sram.scratchpad_mib", "sram.shared_gb_s", "dram.efficiency"):
        assert figures[path].range[0] < figures[path].value < figures[path].range[1]
    # Its clock is recalled but its TFLOPS are published, so the rate for each cycle moves against the clock.
    rate, clock = figures["compute.fp16_ops_per_cycle"], figures["compute.clock_ghz"]
    assert rate.inverse_of == "compute.clock_ghz"
    assert 20 * rate.range[0] * clock.range[1] == pytest.approx(98.3e3, rel=1e-4)


def test_a_gpu_takes_the_software_energies_and_records_of_its_donor():
    like = preset("h200")
    chip = chip_from_sheet(SHEETS["b200"], like)
    ours, theirs = chip.parameters(), like.parameters()
    lent = [path for path in theirs if work_kind_of(path) or (is_budget(path) and "_pj_per_op" in path)]
    assert [ours[path] for path in lent] == [theirs[path] for path in lent]
    assert (origin_of(chip).own_profiles, origin_of(chip).fits) == (origin_of(like).own_profiles, origin_of(like).fits)
    assert chip.power.nominal_clock_ghz == chip.compute.clock_ghz


@pytest.mark.parametrize(("name", "like"), [("four dies", "h200"), ("systolic", "rebel100")])
def test_the_file_holds_the_whole_chip(tmp_path, name, like):
    chip = made(name, like)
    write_new_chip(chip, tmp_path / "other.toml")
    loaded = pm.load_chip(tmp_path / "other.toml")
    assert [path for path, each in figures_of(chip).items() if figures_of(loaded)[path] != each] == []
    assert origin_of(loaded).name == SHEETS[name].name
    assert {table.chip for fit in origin_of(loaded).fits for table in fit.tables} == {
        table.chip for fit in origin_of(preset(like)).fits for table in fit.tables
    }


def test_siblings_are_near_and_other_designs_far():
    for first, second in (("gb200", "b200"), ("b300", "b200")):
        assert 0.05 < distance(made(first), made(second)) < 0.3
    assert 0.1 < distance(preset("h100"), preset("h200")) < 0.3
    assert 0.8 < distance(made("b200"), made("h200")) == pytest.approx(distance(made("h200"), made("b200")))
    assert distance(made("b200"), made("h200")) < 1.2
    assert min(distance(made(name), made("h200")) for name in ("mi355x", "mi300x", "b60", "sram only")) > 1.5
    assert distance(made("h200"), made("h200").replace({"software.operator_us": 50})) == 0


def test_the_donor_is_the_nearest_preset_with_measurements_of_its_own():
    h100 = dataclasses.replace(SHEETS["h200"], memory=Memory(read_standard("HBM3"), 85.5, 3352))
    assert origin_of(chip_and_donor(h100)[1]).name == "h200"
    assert origin_of(chip_and_donor(dataclasses.replace(h100, like="b200"))[1]).name == "b200"
