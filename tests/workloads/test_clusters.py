"""Collectives between nodes, serving and training, against derivations."""

import jax
import numpy as np
import pytest

import perfmodel as pm
from tests.approximately import approx

H200 = pm.load_chip("h200")
SERVING = {"model": "llama-3.1-8b", "input_tokens": 2048, "output_tokens": 256}
TRAINING = pm.workload("llm-training", model="llama-3.1-8b", devices=8, global_batch=64, sharding="zero1")
PARAMETERS_8B = 8_030_261_248


def predicted(name, chip=H200, **arguments):
    return pm.predict(chip, pm.workload(name, **arguments))


@pytest.mark.parametrize(("op", "share"), [("alltoall", 56 / 64), ("all_reduce", 2 * 7 / 64)])
def test_between_nodes_a_large_collective_waits_for_its_share_on_the_network(op, share):
    chip = H200.replace({"network.bandwidth_gb_s": 5, "network.efficiency": 1})
    found = predicted("collective", chip, op=op, devices=64, size_bytes=2**33)
    assert (found.time_s, found.bottleneck) == (approx(share * 2**33 / 5e9, rel=0.01), "network")


def test_inside_a_node_the_network_has_no_effect_and_no_price():
    slow, usual = (H200.replace({"network.bandwidth_gb_s": rate}) for rate in (1, 50))
    within, beyond = (
        [predicted("collective", each, devices=n, size_bytes=2**24) for each in (slow, usual)] for n in (8, 16)
    )
    assert (within[0].time_s, within[0].cost_usd) == (within[1].time_s, within[1].cost_usd)
    assert beyond[0].time_s > beyond[1].time_s and beyond[0].cost_usd < beyond[1].cost_usd


def test_an_exchange_of_tokens_is_never_faster_than_its_links():
    for devices in (2, 8, 16, 64):
        found = predicted("expert-exchange", tokens=4096, hidden=7168, top_k=8, devices=devices)
        assert found.time_s > found._roofline_s > 0


def test_eight_times_the_devices_serve_five_times_as_fast():
    """The prompts are short, as one group's long prefill holds up all the others."""
    few, many = (
        predicted("llm-serving", model="deepseek-v3", dtype="fp8", moe_ep=n, concurrency=32 * n, input_tokens=16)
        for n in (8, 64)
    )
    assert few.fits and many.tokens_per_s > 5 * few.tokens_per_s


def test_arrivals_obey_littles_law_until_they_overload():
    light, heavy, too_many = (predicted("llm-serving", **SERVING, arrival_rate=rate) for rate in (2, 10, 1000))
    for found, rate in ((light, 2), (heavy, 10)):
        prefill_s = predicted("llm-step", model=SERVING["model"], phase="prefill", new_tokens=2048).time_s
        assert found.running_requests == approx(rate * (prefill_s + 255 * found.tpot_ms / 1e3), rel=0.01)
    assert heavy.ttft_ms > light.ttft_ms and heavy.tpot_ms > light.tpot_ms
    assert heavy.fits and not too_many.fits


def test_workers_that_only_prefill_stall_no_decoding():
    together = predicted("llm-serving", **SERVING, arrival_rate=10)
    apart = predicted("llm-serving", **SERVING, arrival_rate=10, prefill_workers=1)
    assert apart.tpot_ms < together.tpot_ms and apart.cost_usd == approx(2 * together.cost_usd)


def test_in_the_long_run_speculation_divides_the_time_by_the_tokens_that_stand():
    long = SERVING | {"output_tokens": 4096}
    none, half = (predicted("llm-serving", **long, draft_tokens=3, draft_acceptance=a) for a in (0, 0.5))
    assert none.tpot_ms / half.tpot_ms == approx(1 + 0.5 + 0.25 + 0.125, rel=1e-3)


def test_a_cached_prefix_saves_prefill_and_memory():
    cold, warm = (predicted("llm-serving", **SERVING, concurrency=16, prefix_tokens=n) for n in (0, 1536))
    assert warm.ttft_ms < 0.6 * cold.ttft_ms
    assert cold.kv_cache_bytes - warm.kv_cache_bytes == approx(16 * 1536 * 2 * 32 * 8 * 128 * 2, rel=1e-4)


def test_zero_shares_out_the_state_as_its_paper_says():
    none, zero1, zero2 = (
        TRAINING.replace({"sharding": each}).memory_bytes(H200) for each in ("none", "zero1", "zero2")
    )
    assert [none - zero1, zero1 - zero2] == approx(np.array([12, 2]) * 7 / 8 * PARAMETERS_8B, rel=1e-3)


def test_a_training_step_does_six_operations_a_weight_and_token_and_a_pipeline_has_megatrons_bubble():
    found = pm.predict(H200, TRAINING)
    weights, attention = PARAMETERS_8B - 128256 * 4096, 32 * 6 * 4096 * 2048
    assert 8e12 * found.tflops / found.tokens_per_s == approx(6 * weights + attention, rel=0.01)
    assert found.time_s > found._roofline_s
    assert pm.predict(H200, TRAINING.replace({"pp": 4})).bubble_share == approx(3 / (32 + 3))


def test_recomputing_trades_at_most_a_third_more_time_for_memory():
    kept, again = pm.predict(H200, TRAINING), pm.predict(H200, TRAINING.replace({"recompute": "full"}))
    assert 1.15 < again.time_s / kept.time_s < 4 / 3 and again.memory_needed_bytes < kept.memory_needed_bytes


@pytest.mark.parametrize(
    "work", [TRAINING, pm.workload("llm-serving", **SERVING, arrival_rate=5)], ids=lambda w: w.name
)
def test_the_gradient_is_the_finite_difference(work):
    def time_s(rate):
        return pm.predict(H200.replace({"dram.pin_rate_gbps": rate}), work).time_s

    slope = jax.jvp(time_s, (5.0,), (1.0,))[1]
    assert slope == approx((time_s(5.05) - time_s(4.95)) / 0.1, rel=0.03)
