"""A process, a memory standard, a package and I/O dies are choices, whose figures all chips share."""

import jax
import pytest

import perfmodel as pm
from perfmodel.formats.chips.chip_file import CHIP_PRESETS
from perfmodel.hardware.chip import figures_of
from perfmodel.hardware.totals import totals_on_host
from perfmodel.technology.catalogue import MEMORY_STANDARDS, PROCESSES, read_standard

STEP = pm.workload("llm-step", model="llama-3.1-70b", weight_dtype="fp8", context_tokens=4096)
SHEET = {
    "like": "rebel100", "dies": 4, "die_mm2": 320, "cores": 64, "clock_ghz": 2, "tflops": {"bf16": 1024, "fp8": 2048},
    "scratchpad_kib": 4096, "cache_mib": [256], "tdp_w": 600, "link_gb_s": 64,
    "memory": {"type": "HBM3E", "bandwidth_gb_s": 4800, "capacity_gib": 140, "stacks": 4},
}  # fmt: skip


def totals(chip, changes=()):
    return {name: float(each) for name, each in totals_on_host(chip.replace(dict(changes))).items()}


def from_sheet(**memory):
    return pm.new_chip(SHEET | {"memory": SHEET["memory"] | memory})


def test_logic_sram_and_phys_scale_apart(chip):
    """N3 has 0.68 of N5's area for logic, and N4 0.94. Their SRAM is the same."""
    old, new = totals(chip), totals(chip, {"process": "n3"})
    assert new["die_area_mm2.cores"] / old["die_area_mm2.cores"] == pytest.approx(0.68 / 0.94, rel=0.1)
    assert new["die_area_mm2.sram"] / old["die_area_mm2.sram"] > 0.98
    assert new["die_area_mm2.dram_phy"] == old["die_area_mm2.dram_phy"]
    assert new["peak_power_w.cores"] < 0.85 * old["peak_power_w.cores"]
    assert new["peak_power_w.dram"] == old["peak_power_w.dram"]
    assert chip.replace({"process": "n3"}).cost.wafer_usd == 19500


@pytest.mark.parametrize("process", PROCESSES)
def test_a_process_and_back_gives_the_same_chip(chip, process):
    back = chip.replace({"process": process}).replace({"process": chip.process})
    assert totals(back) == pytest.approx(totals(chip), rel=1e-4)


@pytest.mark.parametrize("name", MEMORY_STANDARDS)
def test_a_standard_is_the_same_by_replace_in_a_file_and_once_saved(chip, name, tmp_path):
    changed = pm.load_chip("h200").replace({"dram.standard": name, "process": "n2"})
    changed.save(tmp_path / "chip.toml")
    for other in (
        pm.load_chip({"base": "h200", "process": "n2", "dram": {"standard": name}}),
        pm.load_chip(tmp_path / "chip.toml"),
    ):
        assert totals(other) == pytest.approx(totals(changed), rel=1e-4)
    assert changed.dram.stack_width_bits == read_standard(name).stack_width_bits
    assert (
        figures_of(changed)["cost.dram_usd_per_gb"].range == read_standard(name).figures["cost.dram_usd_per_gb"].range
    )


def test_what_is_given_beside_a_choice_stands_and_may_be_traced(chip):
    def time_s(rate):
        return pm.predict(chip.replace({"dram.standard": "hbm4", "dram.pin_rate_gbps": rate}), STEP).time_s

    assert chip.replace({"dram.standard": "hbm4", "dram.pin_rate_gbps": 7}).dram.pin_rate_gbps == 7
    assert jax.grad(time_s)(4.0) < 0


def test_one_memory_has_one_energy_and_no_energy_follows_the_power_limit():
    presets = [pm.load_chip(name) for name in CHIP_PRESETS]
    assert len({float(each.power.dram_pj_per_bit) for each in presets if each.dram.standard == "hbm3e"}) == 1
    sheet = {key: each for key, each in SHEET.items() if key != "like"}
    low, high = (totals(pm.new_chip(sheet | {"tdp_w": each})) for each in (200, 2000))
    assert low["peak_power_w"] == high["peak_power_w"]


def test_a_preset_and_its_own_sheet_draw_the_same_power(chip):
    assert totals(from_sheet())["peak_power_w"] == pytest.approx(totals(chip)["peak_power_w"], rel=0.05)


def test_hbm4_costs_more_and_a_package_follows_its_links():
    older, newer = totals(from_sheet()), totals(from_sheet(type="HBM4", bandwidth_gb_s=9600))
    assert (
        newer["cost_usd.dram"] / older["cost_usd.dram"] > 1.1
        and newer["peak_power_w.dram"] > older["peak_power_w.dram"]
    )
    on_the_board = from_sheet(type="LPDDR5X", bandwidth_gb_s=1092, stacks=16)
    advanced, standard = totals(on_the_board), totals(on_the_board, {"d2d.package": "standard"})
    assert advanced["cost_usd.package"] > 5 * standard["cost_usd.package"]


def test_links_to_other_devices_take_edge(chip):
    assert totals(chip, {"link.bandwidth_gb_s": 1800})["edge_share"] > 1.3 * totals(chip)["edge_share"]


def test_a_b200_is_priced_as_two_dies():
    """Epoch AI estimates $5,700 to $7,300."""
    b200 = pm.load_chip("b200")
    assert 5000 <= totals(b200)["cost_usd"] <= 8000 and pm.predict(b200, STEP).buildable
    as_one = b200.replace({"area.joined_dies": 1})
    assert (
        totals(as_one)["cost_usd.dies"] > 2 * totals(b200)["cost_usd.dies"] and not pm.predict(as_one, STEP).buildable
    )


def test_the_radeons_memory_dies_have_their_quoted_area():
    """Six of 37 mm2. Nothing was solved for that: only the total was."""
    found = totals(pm.load_chip("rx7900xtx"))
    assert found["die_area_mm2.io_dies"] == pytest.approx(6 * 37, rel=0.1) and found["area_mm2"] == pytest.approx(
        529, rel=1e-3
    )


@pytest.mark.parametrize("attachment", ["beside", "under"])
def test_io_dies_cost_latency_bandwidth_energy_and_yield(chip, attachment):
    split = chip.replace({"io_die.attachment": attachment})
    whole, parted = pm.predict(chip, STEP), pm.predict(split, STEP)
    assert parted.time_s > whole.time_s and parted.energy_j > whole.energy_j
    assert parted.breakdown["cost_usd"]["dies"] < whole.breakdown["cost_usd"]["dies"]
    assert parted.breakdown["cost_usd"]["assembly_loss"] > whole.breakdown["cost_usd"]["assembly_loss"]
    starved = pm.predict(split.replace({"io_die.link_gb_s": 100}), STEP)
    assert starved.time_s > float(whole.dram_bytes) / 4 / 100e9
    assert totals(split, {"io_die.attachment": "none"}) == pytest.approx(totals(chip), rel=1e-5)


@pytest.mark.parametrize("name", ["rebel100", "rx7900xtx", "mi300x", "h200"])
def test_the_parts_sum_to_the_totals(name):
    found = pm.predict(name, pm.workload("llm-step", model="llama-3.1-8b", phase="prefill", tp=2))
    assert {total: float(sum(parts.values())) for total, parts in found.breakdown.items()} == pytest.approx(
        {total: float(found.metrics[total]) for total in ("area_mm2", "power_w", "cost_usd")}, rel=1e-4
    )


def test_owning_costs_the_chip_over_its_life_its_electricity_and_a_share_of_its_design(chip):
    found, few = pm.predict(chip, STEP), pm.predict(chip.replace({"cost.volume": 1e4}), STEP)
    assert found.usd_per_hour == pytest.approx(
        float(found.cost_usd / (4 * 8766) + found.power_w / 1e3 * 1.3 * 0.1), rel=1e-4
    )
    assert few.usd_per_hour - found.usd_per_hour == pytest.approx((320 * 1.8e6 + 3e6) / 1e4 / (4 * 8766), rel=1e-3)
