"""Area, power and cost, against published totals and hand derivations."""

import dataclasses
import math

import jax
import pytest

import perfmodel as pm
from perfmodel.components import cost, power
from perfmodel.report.prediction import prediction_report

DECODE = {"model": "llama-3.1-8b", "batch": 8}
GEMM = {"m": 4096, "n": 4096, "k": 4096}


def metrics(chip, changes=(), name="gemm", **arguments):
    found = pm.predict(chip.replace(dict(changes)), pm.workload(name, **(arguments or GEMM)))
    return {"time_s": float(found.time_s)} | {key: float(value) for key, value in found.metrics.items()}


def test_presets_meet_their_published_totals(chip):
    found = metrics(chip)
    assert (found["die_area_mm2"], found["area_mm2"]) == pytest.approx((320, 1280), rel=1e-4)
    assert metrics(chip, m=8192, n=8192, k=8192)["power_w"] == pytest.approx(600, rel=0.01)
    assert metrics(pm.load_chip("rx5700xt"))["area_mm2"] == pytest.approx(251, rel=1e-4)


def test_a_good_die_costs_its_share_of_the_wafer_over_its_yield(chip):
    prices = chip.replace({"cost.wafer_usd": 10_000, "cost.defects_per_cm2": 0.1, "cost.clustering": 2}).cost
    dies, good_share = math.pi * 150**2 / 200 - math.pi * 300 / 20, 1.1**-2
    assert cost.good_die_usd(prices, 200.0) == pytest.approx(10_000 / dies / good_share, rel=1e-5)
    assert cost.good_die_usd(prices, 800.0) > 4 * cost.good_die_usd(prices, 200.0)


def test_the_supply_rises_with_the_clock_and_has_a_floor(chip):
    figures = chip.replace({"power.supply_slope": 0.5, "power.least_supply_share": 0.8}).power
    shares = [float(power.supply_share(figures, share * figures.nominal_clock_ghz)) for share in (0.1, 1, 1.4)]
    assert shares == pytest.approx([0.8, 1, 1.2])


def test_each_part_adds_its_own_area_and_energy(unthrottled):
    base = metrics(unthrottled)
    more_sram = metrics(unthrottled, {"sram.shared_mib": unthrottled.sram.shared_mib + 10})
    assert more_sram["area_mm2"] - base["area_mm2"] == pytest.approx(4 * 10 * 1.0, rel=0.01)
    base = metrics(unthrottled, (), "llm-step", **DECODE)
    dearer = metrics(
        unthrottled, {"power.dram_pj_per_bit": unthrottled.power.dram_pj_per_bit + 1}, "llm-step", **DECODE
    )
    at_these_pins = float(unthrottled.dram.pin_rate_gbps / unthrottled.power.nominal_pin_gbps) ** 0.5
    assert dearer["energy_j"] - base["energy_j"] == pytest.approx(8e-12 * at_these_pins * base["dram_bytes"], rel=1e-3)
    assert dearer["time_s"] == base["time_s"]
    assert base["energy_j"] == pytest.approx(base["power_w"] * base["time_s"], rel=1e-5)
    assert 0 < base["power_w"] < base["peak_power_w"]


def test_several_devices_are_all_paid_for(chip):
    one, four = (metrics(chip, (), "llm-step", **DECODE, **split) for split in ({}, {"tp": 2, "pp": 2}))
    for name in ("area_mm2", "cost_usd", "peak_power_w"):
        assert four[name] == pytest.approx(4 * one[name], rel=1e-5)
    assert four["die_area_mm2"] == one["die_area_mm2"]


@pytest.mark.parametrize("metric", ["cost_usd", "energy_j"])
def test_gradients_equal_finite_differences(chip, metric):
    values = {"compute.clock_ghz": 1.8, "sram.shared_mib": 50.0, "dram.pin_rate_gbps": 8.0}
    work = pm.workload("gemm", **GEMM)
    at = jax.jit(jax.value_and_grad(lambda values: pm.predict(chip.replace(values), work).metrics[metric]))
    total, slopes = at(values)
    for path, value in values.items():
        above, below = (at(values | {path: value * factor})[0] for factor in (1.002, 0.998))
        assert slopes[path] * value / total == pytest.approx(float((above - below) / 0.004 / total), abs=2e-3)


def test_what_cannot_be_built_is_flagged_and_still_timed(cli):
    def predicted(*changes):
        return cli.json("predict", "rebel100", "gemm", "m=64", "n=64", "k=64", *(f"--set={each}" for each in changes))

    plain = predicted()
    assert plain["flags"] == [] and plain["buildable"] is True
    assert "reticle" in predicted("sram.shared_mib=1024")["flags"][0]
    crowded = predicted("dram.stacks=8")
    assert "edge" in crowded["flags"][0] and crowded["edge_share"] > 1 and crowded["time_s"] > 0
    assert crowded["buildable"] is False


def test_a_chip_without_a_budget_is_buildable(chip):
    bare = dataclasses.replace(chip, area=None, power=None, cost=None)
    assert prediction_report(bare, pm.workload("d2d-transfer", size_bytes=4096))["buildable"] is True


def test_explain_ranks_by_gain_for_each_price(cli):
    report = cli.json("explain", "rebel100", "llm-step", "model=llama-3.1-8b")
    assert next(iter(report["gain_per"]["area_mm2"])).startswith(("dram.", "noc.", "d2d."))
    assert "dram.pin_rate_gbps" in report["gain_per"]["peak_power_w"]
    for gains in report["gain_per"].values():
        assert list(gains.values()) == sorted(gains.values(), reverse=True)
