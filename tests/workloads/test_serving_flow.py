"""Requests are conserved, speculation takes whole steps, and a server fits only beside its runtime."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import perfmodel as pm
from tests.approximately import approx

H200 = pm.load_chip("h200")
CONFIGS = Path(__file__).with_name("configs")
GIB = 2**30
H200_PEAK_OPS = 989e12
LAYER_WEIGHTS_8B = 32 * 4096 * (6144 + 4096 + 3 * 14336)


def serving(**arguments):
    return pm.workload("llm-serving", **{"model": "llama-3.1-8b"} | arguments)


CLOSED, ARRIVING = serving(concurrency=1, workers=1), serving(arrival_rate=1, concurrency=1, workers=1)
APART = serving(concurrency=1, workers=1, prefill_workers=1)


def powers(least, most):
    return st.floats(least, most).map(lambda exponent: round(2**exponent))


SIZES = st.fixed_dictionaries(
    {
        "input_tokens": powers(0, 15),
        "output_tokens": powers(0, 12),
        "concurrency": powers(0, 12),
        "workers": powers(0, 2),
    }
)
HABITS = st.fixed_dictionaries(
    {
        "software.serving_prefill_factor": st.floats(0.8, 2),
        "software.serving_mixed_share": st.sampled_from([0, 1]),
        "software.serving_request_us": st.floats(0, 1e5),
    }
)


def latency_s(found, output_tokens):
    return (found.ttft_ms + (output_tokens - 1) * found.tpot_ms) / 1e3


def assert_within_the_peak(found, sizes, devices):
    """Each token, but a request's last, passes every layer's weights."""
    tokens = sizes["input_tokens"] + sizes["output_tokens"] - 1
    assert float(found.requests_per_s) * tokens * 2 * LAYER_WEIGHTS_8B <= devices * H200_PEAK_OPS
    assert found.tokens_per_s == approx(found.requests_per_s * sizes["output_tokens"], rel=1e-5)


@pytest.mark.parametrize("work", [CLOSED, APART], ids=["one pool", "two pools"])
@given(SIZES, HABITS)
def test_clients_obey_littles_law(work, sizes, habits):
    found = pm.predict(H200.replace(habits), work.replace(sizes))
    assert found.requests_per_s * latency_s(found, sizes["output_tokens"]) == approx(sizes["concurrency"], rel=1e-3)
    assert found.running_requests <= sizes["concurrency"] * 1.0001
    assert_within_the_peak(found, sizes, sizes["workers"] + (work is APART))


@given(SIZES, HABITS, st.floats(-6, 8).map(lambda exponent: 2**exponent))
def test_what_arrives_leaves_and_nothing_else_does(sizes, habits, rate):
    found = pm.predict(H200.replace(habits), ARRIVING.replace(sizes | {"arrival_rate": rate}))
    assert found.requests_per_s <= rate * 1.0001 and found.running_requests <= max(sizes["concurrency"], 1) * 1.0001
    if found.fits:
        assert found.requests_per_s == approx(rate, rel=0.01)
        decoding_s = (sizes["output_tokens"] - 1) * found.tpot_ms / 1e3
        assert decoding_s <= found.running_requests / found.requests_per_s <= latency_s(found, sizes["output_tokens"])
        assert_within_the_peak(found, sizes, sizes["workers"])


def test_a_long_prompt_with_a_short_answer():
    sizes = {"input_tokens": 8192, "output_tokens": 16}
    alone = pm.predict(H200, CLOSED.replace(sizes))
    assert alone.tokens_per_s == approx(16 / latency_s(alone, 16), rel=1e-4)
    arriving = pm.predict(H200, ARRIVING.replace(sizes | {"concurrency": 64}))
    assert arriving.fits and arriving.tokens_per_s == approx(16, rel=1e-5)


def exact_steps(tokens, drafts, chance):
    """A step yields j tokens if the first j - 1 proposals stand and the next does not, or was the last."""
    yields = [chance ** (j - 1) * (1 - chance if j <= drafts else 1) for j in range(1, drafts + 2)]
    steps = [0.0] * (drafts + 1)
    for _ in range(tokens):
        steps.append(1 + sum(share * steps[-j] for j, share in enumerate(yields, 1)))
    return steps[-1]


@pytest.mark.parametrize(("drafts", "chance"), [(0, 0.7), (1, 0.8), (3, 0.5), (8, 0.9)])
def test_speculation_takes_the_steps_of_a_renewal_process(drafts, chance):
    work = pm.workload("llm-batch", model="llama-3.1-8b", draft_tokens=drafts, draft_acceptance=chance)
    for tokens in range(drafts + 2):
        assert work.decode_steps(float(tokens)) == approx(exact_steps(tokens, drafts, chance), rel=1e-4)
    assert work.decode_steps(1000.0) == approx(exact_steps(1000, drafts, chance), rel=5e-3)


def test_a_second_token_takes_a_whole_step_however_many_are_proposed():
    short = {"model": "llama-3.1-8b", "input_tokens": 16, "output_tokens": 2}
    plain, drafted = (
        pm.predict(H200, pm.workload("llm-batch", **short, **more)).time_s
        for more in ({}, {"draft_tokens": 8, "draft_acceptance": 0.9})
    )
    assert drafted >= plain


@pytest.mark.parametrize("name", ["llm-step", "llm-batch", "llm-serving"])
def test_a_checkpoint_without_a_cache_scheme_keeps_a_16_bit_cache(name):
    work = pm.workload(name, model=CONFIGS / "fp8-weights-only.json")
    assert work.types[:3] == ("fp8", "fp8", "bf16")
    assert work.exact_counts()["kv_bytes_per_token"] == 4 * 2 * 2 * 128 * 2
    assert pm.workload(name, model="llama-3.1-8b", weight_dtype="fp8").types[:3] == ("fp8", "fp8", "bf16")


def test_a_dtype_that_is_given_sets_the_cache():
    config = CONFIGS / "fp8-weights-only.json"
    assert serving(model=config, dtype="fp8").types.cache == "fp8"
    assert serving(model=config).replace({"dtype": "fp8"}).types.cache == "fp8"


@pytest.mark.parametrize(("kv_dtype", "layer_bytes"), [("fp8", 788), ("bf16", 1284)])
def test_sparse_latent_attention_caches_what_vllm_does(kv_dtype, layer_bytes):
    work = pm.workload("llm-step", model=CONFIGS / "sparse.json", kv_dtype=kv_dtype)
    assert work.exact_counts()["kv_bytes_per_token"] == 4 * layer_bytes


def test_a_step_that_fills_the_memory_leaves_the_runtime_no_room(cli):
    step = "predict", "h200", "llm-step", "model=llama-3.1-70b", "context_tokens=4096"
    full = cli.json(*step, "batch=6")
    assert full["memory_available_bytes"] < full["memory_needed_bytes"] < full["memory_capacity_bytes"]
    assert not full["fits"] and "the runtime leaves" in cli.text(*step, "batch=6")
    fewer = next(way for way in full["would_fit_with"] if way.startswith("batch="))
    assert cli.json(*step, fewer.split()[0])["fits"]
    for more in (way for way in full["would_fit_with"] if way.startswith("--set")):
        assert cli.json(*step, "batch=6", *more.split())["fits"]
    unreserved = cli.json(*step, "batch=6", "reserve_bytes=0")
    assert unreserved["fits"] and unreserved["memory_needed_bytes"] == full["memory_needed_bytes"]


def test_vllms_share_is_of_all_memory():
    """Its issue 21348 logs a cache of 178,880 tokens. The runtime's terms were set with that figure in view."""
    h100 = pm.load_chip("h100", software="vllm")
    qwen = serving(
        model="qwen3-235b-a22b", weight_dtype="fp8", kv_dtype="bf16", tp=4, concurrency=1000, input_tokens=1000,
        output_tokens=8, step_tokens=10**6,
    )  # fmt: skip
    assert pm.predict(h100, qwen).running_requests * 1008 == approx(178_880, rel=0.15)
    llama = serving(model="llama-3.1-70b", dtype="fp8", concurrency=128)
    room_bytes = 0.9 * 81_559 * 2**20 - llama.exact_counts()["weight_bytes"]
    found = pm.predict(h100, llama)
    assert found.fits and found.kv_cache_bytes < room_bytes - GIB


def test_more_memory_never_leaves_less_available():
    for work in (CLOSED, pm.workload("llm-batch", model="llama-3.1-8b", batch=64)):
        chips = (H200.replace({"dram.stack_capacity_gb": size}) for size in np.geomspace(0.1, 30, 25))
        assert (np.diff([work.available_bytes(chip) for chip in chips]) > 0).all()
