"""The closed forms of a server's queue agree with a simulation of its steps, and with what queueing theory proves."""

import functools

import jax
import numpy as np
import pytest

import perfmodel as pm
from tests.workloads.serving.simulation import latencies

BARE = {"serving_prefill_factor": 1, "serving_host_layer_us": 0, "serving_request_us": 0, "serving_handover_us": 0}
CHIP = pm.load_chip("h200", software="tuned").replace({f"software.{name}": value for name, value in BARE.items()})
MODEL = {"model": "llama-3.1-8b"}
METRICS = ("ttft_ms", "tpot_ms", "ttft_p99_ms", "tpot_p99_ms")


def step_time_ms(input_tokens, output_tokens):
    """Return a step's time from `llm-step` alone. One with prompts multiplies all of its tokens at once."""
    batches, prompts = np.geomspace(1, 1024, 21), np.geomspace(16 / input_tokens, 2**15 / input_tokens, 23)
    decode = pm.workload("llm-step", **MODEL, context_tokens=round(input_tokens + output_tokens / 2))
    prefill = pm.workload("llm-step", **MODEL, phase="prefill")
    steps = [pm.predict(CHIP, decode.replace({"batch": jax.numpy.asarray(each)})) for each in batches]
    decode_ms, attention_ms = 1e3 * np.array([(each.time_s, each.time_by_operator_s["attention"]) for each in steps]).T
    sizes = ({"batch": max(each, 1), "new_tokens": min(each, 1) * input_tokens} for each in prompts)
    prefill_ms = [
        1e3 * pm.predict(CHIP, prefill.replace(jax.tree.map(jax.numpy.float32, each))).time_s for each in sizes
    ]

    @functools.cache
    def time_ms(decoding, tokens):
        if not tokens:
            return float(np.interp(decoding, batches, decode_ms))
        beside_ms = np.interp(decoding, batches, attention_ms) * bool(decoding)
        return float(np.interp((tokens + decoding) / input_tokens, prompts, np.array(prefill_ms)) + beside_ms)

    return lambda decoding, tokens: time_ms(decoding, 16 * -(-tokens // 16))


step_time_ms = functools.cache(step_time_ms)


def ratios(input_tokens, output_tokens, concurrency, length_ratio=0.8, seeds=1, requests=6000, **more):
    """Return predicted / simulated, for `METRICS`."""
    lengths = {"input_tokens": input_tokens, "output_tokens": output_tokens, "length_ratio": length_ratio}
    more = {"step_tokens": 8192, "hold_steps": 0} | more
    found = pm.predict(CHIP, pm.workload("llm-serving", **MODEL, **lengths, concurrency=concurrency, **more))
    step_ms = step_time_ms(*(round(each * (1 + length_ratio) / 2) for each in (input_tokens, output_tokens)))
    slots = more.pop("max_running", concurrency)
    more |= {"arrival_rate": more["arrival_rate"] / 1e3} if "arrival_rate" in more else {"clients": concurrency}
    runs = [latencies(step_ms, **lengths, slots=slots, **more, seed=seed, requests=requests) for seed in range(seeds)]
    first, later = np.concatenate(runs, axis=1)
    simulated = first.mean(), later.mean(), np.percentile(first, 99), np.percentile(later, 99)
    return [float(found.metrics[name]) / each for name, each in zip(METRICS, simulated, strict=True)]


def most_per_s(input_tokens, output_tokens, concurrency):
    lengths = {"input_tokens": input_tokens, "output_tokens": output_tokens, "length_ratio": 0.8}
    return float(
        pm.predict(CHIP, pm.workload("llm-serving", **MODEL, **lengths, concurrency=concurrency)).requests_per_s
    )


def assert_within(cases, median_pct, p90_pct):
    errors_pct = 100 * np.abs(np.array([ratios(*sizes, **more) for sizes, more in cases]) - 1)
    assert np.median(errors_pct) <= median_pct and np.percentile(errors_pct, 90) <= p90_pct, errors_pct.round(1)


LENGTHS = [(1024, 256), (8192, 128), (256, 512)]


def test_clients_in_a_steady_state():
    cases = [
        ((*each, clients), {"requests": max(20 * clients, 1200)}) for each in LENGTHS for clients in (2, 8, 32, 96)
    ]
    cases += [((1024, 256, 64), {"max_running": 16, "requests": 1500}), ((1024, 256, 32), {"hold_steps": 20})]
    assert_within([*cases, ((4096, 128, 16), {"step_tokens": 1024, "requests": 1000})], 5, 10)


def test_a_benchmarks_clients_that_start_at_once():
    cases = [
        ((*each, clients), {"requests_per_client": turns, "seeds": max(64 // clients, 2)})
        for each in LENGTHS
        for clients in (4, 32, 96)
        for turns in (3, 10)
    ]
    assert_within([*cases, ((1024, 256, 64), {"requests_per_client": 10, "max_running": 16})], 5, 10)


def test_random_arrivals_up_to_nine_tenths_of_saturation():
    cases = [
        ((*each, slots), {"arrival_rate": load * most_per_s(*each, slots), "seeds": 3 if load > 0.8 else 1})
        for each in ((1024, 64), (8192, 32))
        for slots in (1, 8, 64)
        for load in (0.3, 0.7, 0.9)
    ]
    assert_within(cases, 10, 25)


def served(chip=CHIP, **arguments):
    return pm.predict(chip, pm.workload("llm-serving", **MODEL | arguments))


@pytest.mark.parametrize("load", [0.2, 0.6, 0.95])
def test_one_slot_is_m_d_1(load):
    idle = served(arrival_rate=1e-5, concurrency=1)
    held_s = float(idle.running_requests / idle.requests_per_s)
    waited_s = (served(arrival_rate=load / held_s, concurrency=1).ttft_ms - idle.ttft_ms) / 1e3
    assert waited_s == pytest.approx(held_s * load / (2 * (1 - load)), rel=0.01)


def test_a_prefill_pool_near_saturation_makes_prompts_wait():
    pools = {"model": "qwen3-32b", "dtype": "fp8", "input_tokens": 4000, "output_tokens": 500, "tp": 2, "workers": 2}
    few, many = (served(**pools, prefill_workers=2, prefill_tp=1, concurrency=each) for each in (1, 280))
    assert many.ttft_ms > 10 * few.ttft_ms and many.ttft_p99_ms > many.ttft_ms


def test_no_prefill_workers_is_one_pool():
    shared, zero = served(concurrency=32), served(concurrency=32, prefill_workers=0)
    assert [zero.metrics[name] for name in METRICS] == pytest.approx(
        [float(shared.metrics[name]) for name in METRICS], rel=1e-5
    )


def test_vllm_runs_256_requests_on_an_a100():
    found = served(pm.load_chip("a100", software="vllm"), concurrency=1024, input_tokens=128, output_tokens=256)
    assert found.running_requests == pytest.approx(256, abs=1)
