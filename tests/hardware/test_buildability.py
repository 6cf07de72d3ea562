"""What cannot be built says so, and the choices that once were free have their effect and their price."""

import numpy as np
import pytest

import perfmodel as pm
from perfmodel.formats.chips.chip_file import CHIP_PRESETS
from perfmodel.hardware.buildability import unbuildable
from perfmodel.hardware.standards import outside_standards
from perfmodel.hardware.totals import totals

GEMM = pm.workload("gemm", m=4096, n=4096, k=4096)


@pytest.mark.parametrize("name", CHIP_PRESETS)
def test_a_chip_that_ships_can_be_built_from_standard_parts(name):
    chip = pm.load_chip(name)
    assert unbuildable(chip) + outside_standards(chip) == []


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"sram.shared_mib": 1024}, "beyond the reticle"),
        ({"dram.stacks": 3}, "do not fit the die's edge"),
        ({"dies": 6, "dram.stacks": 2}, "do not fit the die's edge"),
        ({"d2d.modules": 40}, "do not fit the die's edge"),
        ({"dies": 9}, "no outer edge"),
        ({"dies": 64}, "beyond the largest package"),
        ({"compute.cores": 64, "compute.clock_ghz": 2.8, "power.limit_w": 9000}, "no package takes"),
        ({"power.limit_w": 20}, "It leaks"),
        ({"compute.clock_ghz": 6}, "cores' clock needs 2.90 times"),
        ({"noc.clock_ghz": 6}, "NoC's clock"),
        ({"compute.tile_m": 512, "compute.tile_n": 512, "sram.scratchpad_mib": 1 / 16}, "take 1,024 KiB"),
    ],
)
def test_each_limit_of_manufacture_is_flagged(chip, changes, words):
    design = chip.replace(changes)
    assert words in " ".join(unbuildable(design))
    assert not pm.predict(design, GEMM).buildable


def test_predict_times_what_cannot_be_built_and_says_why(cli):
    found = cli.json("predict", "rebel100", "gemm", "m=64", "n=64", "k=64", "--set", "dies=9")
    assert found["buildable"] is False and found["time_s"] > 0 and "outer edge" in found["flags"][0]


@pytest.mark.parametrize(("dies", "outer_edges"), [(1, 4), (2, 3), (4, 2), (6, 1), (8, 1)])
def test_dram_has_only_the_outer_edges_of_the_worst_placed_die(chip, dies, outer_edges):
    found = totals(chip.replace({"dies": dies, "dram.stacks": 2, "link.bandwidth_gb_s": 1e-3}))
    assert found["edge_share"] == pytest.approx(22 / (outer_edges * 0.8 * np.sqrt(found["die_area_mm2"])), rel=1e-5)


def test_dram_beyond_todays_parts_is_marked_but_can_be_built(chip):
    fast = chip.replace({"dram.pin_rate_gbps": 18.75, "dram.stack_capacity_gb": 100})
    assert [note.split()[0] for note in outside_standards(fast)] == ["dram.pin_rate_gbps", "dram.stack_capacity_gb"]
    assert unbuildable(fast) == []


def test_a_tile_of_one_element_waits_for_its_operands(chip):
    """8,000 operations a cycle take 16,000 bytes of operands, and the scratchpad gives 1,024."""
    ideal = pm.load_chip("rebel100", software="ideal").replace({"compute.tile_fill_cycles": 0, "power.limit_w": 1e9})
    tiny = ideal.replace(dict.fromkeys(("compute.tile_m", "compute.tile_n", "compute.tile_k"), 1))
    usual, starved = (pm.predict(each, GEMM) for each in (ideal, tiny))
    busy = [each.utilization["compute"] * each.time_s for each in (usual, starved)]
    assert busy[1] / busy[0] == pytest.approx(16_000 / 1024, rel=1e-3)
    assert starved.energy_j > 5 * usual.energy_j


def test_one_large_core_pays_for_its_wires_and_its_one_port(chip):
    rates = ("vector", "fp16", "fp8")
    changes = {f"compute.{unit}_ops_per_cycle": 16 * getattr(chip.compute, f"{unit}_ops_per_cycle") for unit in rates}
    changes |= {"compute.cores": 1, "sram.scratchpad_mib": 64, "sram.scratchpad_bytes_per_cycle": 16 * 1024}
    usual, large = (pm.predict(each, GEMM) for each in (chip, chip.replace(changes)))
    assert large.time_s > usual.time_s and large.energy_j > usual.energy_j and large.area_mm2 > 0.98 * usual.area_mm2


def test_cores_on_one_router_share_its_port(chip):
    """Decode's weights then pass one port of 256 bytes at 2 GHz."""
    crowded = chip.replace({"noc.columns": 1, "noc.rows": 1, "compute.cores": 256, "power.limit_w": 2000})
    found = pm.predict(crowded, pm.workload("gemm", m=8, n=2**16, k=2**14))
    assert found.bottleneck == "noc" and found.time_s > 2**31 / (4 * 512e9)


def test_a_further_data_type_takes_area(chip):
    assert totals(chip.replace({"compute.fp4_ops_per_cycle": 32_000}))["area_mm2"] > totals(chip)["area_mm2"] + 10
