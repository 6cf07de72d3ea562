import pytest

import perfmodel as pm
from perfmodel.hardware.chip import QUANTITIES

STEP = {"model": "llama-3.1-70b", "batch": 8, "context_tokens": 4096, "weight_dtype": "fp8"}


@pytest.fixture(scope="module")
def step():
    return pm.workload("llm-step", **STEP)


@pytest.fixture(scope="module")
def found(chip, step):
    return pm.explain(chip, step)


def time_ratio(chip, step, path, value):
    return float(pm.predict(chip.replace({path: value}), step).time_s / pm.predict(chip, step).time_s)


def test_every_parameter_is_ranked_and_pin_rate_leads_the_rates(chip, found):
    magnitudes = [round(abs(value), 3) for value in found.elasticity.values()]
    assert found.elasticity.keys() == chip.parameters().keys()
    assert magnitudes == sorted(magnitudes, reverse=True)
    assert next(iter(found.ten_percent)) == "dram.pin_rate_gbps"
    assert found.elasticity["compute.fp16_ops_per_cycle"] > -0.01


def test_elasticity_matches_a_central_difference(chip, step, found):
    up, down = (time_ratio(chip, step, "dram.pin_rate_gbps", 9.375 * factor) for factor in (1.01, 0.99))
    assert found.elasticity["dram.pin_rate_gbps"] == pytest.approx((up - down) / 0.02, rel=0.02)


def test_scaling_all_rates_and_delays_together_scales_the_time(found):
    """Time is homogeneous in the parameters that carry a unit of time, so their elasticities sum to one."""
    slower = sum(value for path, value in found.elasticity.items() if path.endswith(("_ns", "_us")))
    faster = sum(value for path, value in found.elasticity.items() if path.endswith(("_ghz", "_gbps", "_gb_s")))
    assert slower - faster == pytest.approx(1, abs=1e-4)


def test_quoted_changes_are_the_exact_models(chip, step, found):
    changes = [*found.ten_percent.items(), *found.headroom.items()]
    changes += [(path, change) for path, sides in found.counts.items() for change in sides.values()]
    for path, change in changes:
        assert 1 + change.time_change == pytest.approx(time_ratio(chip, step, path, change.value), rel=1e-5), path


def test_counts_move_by_one_within_their_bounds(chip, found):
    counts = {path for path in chip.parameters() if QUANTITIES[path].is_count}
    assert found.counts.keys() == counts - {"area.spare_d2d_links", "area.joined_dies"}
    assert {side: change.value for side, change in found.counts["dies"].items()} == {"one_more": 5, "one_fewer": 3}
    assert list(found.counts["dram.stacks"]) == ["one_more"]


def test_faster_pins_help_until_the_mesh_limits(chip, found):
    limit = found.headroom["dram.pin_rate_gbps"]
    port_factor, blocking = 1 + 0.26 * 17 / 33, 1.4 * (23 / 8) ** 0.5 / 4 * 3 / 19
    mesh_gb_s = 4 * 256 * 2 * 16 / 17 / (port_factor * (1 + blocking))
    sustained_share = chip.dram.efficiency * chip.software.memory_efficiency * (1 - 0.2 * 235.6 / 3900)
    crossover = mesh_gb_s / sustained_share / 128
    assert limit.bottleneck == "noc"
    assert 0.995 * crossover <= limit.value <= crossover * 2 ** (1 / 8)
    assert "dram.stack_capacity_gb" not in found.headroom


def test_the_command_speaks_plainly(cli, found):
    words = [
        "explain",
        "rebel100",
        "--software",
        "tuned",
        "llm-step",
        *(f"{name}={value}" for name, value in STEP.items()),
    ]
    saved = -found.ten_percent["dram.pin_rate_gbps"].time_change
    assert f"10% faster DRAM pins: {saved:.1%} less time" in cli.text(*words)
    assert cli.json(*words)["elasticity"] == pytest.approx(found.elasticity)
