"""Laws that hold between workloads, and between sizes of one workload."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import perfmodel as pm
from perfmodel.engine.prediction import TAPED
from tests.engine.test_one_physics import KINDS, MIB, ideal
from tests.graphs.models import shaped

each_kind = pytest.mark.parametrize("kind", KINDS)
STEP = pm.workload("llm-step", model="llama-3.1-70b", weight_dtype="fp8", context_tokens=4096)


def along(chip, work, name, values):
    """Return the predictions for these values of one of the workload's arguments."""
    traced, leaves = TAPED.traced(chip, work := work.as_if_given())
    place = next(at for at, leaf in enumerate(leaves) if leaf is getattr(work, name))
    return traced(leaves, {place: np.asarray(values, np.float32)})


def missed_shares(chip, sizes_mib):
    """Of a stream, and of a product of one row, that read the same bytes again and again."""
    columns = np.round(np.asarray(sizes_mib) * MIB / 8192)
    size_bytes = 2 * (4096 * columns + 4096 + columns)
    stream = along(chip, pm.workload("stream", write_streams=0), "working_set_kib", size_bytes / 1024)
    gemm = pm.workload("gemm", m=1, n=1, k=4096, dtype="fp16", warm_copies=1)
    return stream.dram_bytes / size_bytes, along(chip, gemm, "n", columns).dram_bytes / size_bytes


@pytest.mark.parametrize("name", ["h200", "l40s", "b200", "mi300x", "rx6900xt", "rx5700xt"])
def test_the_same_bytes_miss_a_cache_equally_in_a_stream_and_in_a_product(name):
    streamed, multiplied = missed_shares(pm.load_chip(name, software="ideal"), np.geomspace(2, 4096, 300))
    assert streamed[0] < 0.02 and streamed[-1] > 0.95
    np.testing.assert_allclose(multiplied, streamed, atol=0.02)


def test_what_a_cache_keeps_has_no_cliff_where_its_far_latency_passes_its_near_one():
    near = float(ideal("h200").sram.shared_latency_cycles)
    below, above = (
        missed_shares(ideal("h200").replace({"sram.shared_far_latency_cycles": near + each}), [30, 45])[1]
        for each in (-0.5, 0.5)
    )
    np.testing.assert_allclose(below, above, atol=1e-3)


@given(sizes=st.lists(st.floats(1, 2**16), min_size=8, max_size=8), width=st.floats(0, 1))
def test_no_cache_keeps_more_than_its_size(sizes, width):
    chip = ideal("h200").replace({"sram.shared_edge_width": width, "sram.shared_distinct_share": 1})
    kept_mib = (1 - missed_shares(chip, sizes)[0]) * sizes
    assert (kept_mib <= float(chip.sram.shared_mib) + 1e-3 * np.array(sizes)).all()


@each_kind
@pytest.mark.parametrize(("batch", "tokens", "kv_heads"), [(1, 8192, 32), (4, 4096, 8)])
def test_attention_costs_the_same_in_a_graph_as_in_a_model(kind, batch, tokens, kv_heads):
    """A model's also rotates its inputs and writes its cache, which is little beside so many scores."""
    chip = pm.load_chip(kind).replace({"software.prefill_passes": 0, "software.prefill_us": 500})
    queries, keys = (shaped(batch, tokens, each, 128, dtype=jnp.bfloat16) for each in (32, kv_heads))
    with jax.numpy_rank_promotion("allow"):
        graph = pm.workload(
            "graph",
            function=lambda x, k, v: jax.nn.dot_product_attention(x, k, v, is_causal=True),
            inputs=(queries, keys, keys),
        )
    layer = pm.workload("attention-prefill", batch=batch, seq_len=tokens, q_heads=32, kv_heads=kv_heads, head_dim=128)
    assert pm.predict(chip, graph).time_s == pytest.approx(float(pm.predict(chip, layer).time_s), rel=0.02)


@pytest.mark.parametrize("name", ["rx6900xt", "rx7900xtx", "vega64"])
def test_a_product_on_simds_feels_wave_slots_and_cache_latency(name):
    """One wave alone hides nothing: it takes its arithmetic plus a hit's latency for each of its widest loads."""
    chip, work = ideal(name), pm.workload("gemm", m=4096, n=4096, k=4096, dtype="fp16")
    alone, latency = chip.replace({"occupancy.wave_slots": 1}), "l2.latency_cycles"
    usual, slow, slower = (pm.predict(each, work) for each in (chip, alone, alone.replace({latency: 10_000})))
    assert usual.time_s < 0.9 * slow.time_s < 0.2 * slower.time_s and slower.bottleneck == "latency"
    assert pm.predict(chip.replace({latency: 2 * chip.parameters()[latency]}), work).time_s > usual.time_s


def two_layers(x, up, down):
    return jax.nn.relu(x @ up) @ down


GROWING = {
    "gemm": (lambda: pm.workload("gemm", m=1, n=3072, k=768), "m"),
    "warm gemm": (lambda: pm.workload("gemm", m=1, n=1000, k=4096, warm_copies=1), "m"),
    "graph": (
        lambda: pm.workload(
            "graph", function=two_layers, inputs=(shaped(8, 768), shaped(768, 3072), shaped(3072, 768)), dtype="fp16"
        ),
        "batch",
    ),
    "decode": (lambda: pm.workload("llm-step", model="llama-3.2-1b", context_tokens=300), "batch"),
}


@each_kind
@pytest.mark.parametrize("name", GROWING)
def test_more_rows_never_take_less_time(kind, name):
    (build, argument), chip = GROWING[name], pm.load_chip(kind)
    work, rows = build(), np.arange(1, 8000)

    @settings(max_examples=6 if chip.d2d else 1)
    @given(dies=st.integers(1, 8 if chip.d2d else 1))
    def holds(dies):
        times_s = along(chip.replace({"dies": dies}), work, argument, rows).time_s
        assert rows[times_s < np.maximum.accumulate(times_s) * (1 - 1e-5)].tolist() == []

    holds()


@pytest.mark.parametrize("dies", range(2, 10))
def test_dies_share_out_attention_and_its_cache_evenly(unthrottled, dies):
    """Each die reads its share of the cache from its own DRAM, which is what `fits` takes it to hold."""
    four, found = (pm.predict(unthrottled.replace({"dies": each}), STEP.replace({"batch": 32})) for each in (4, dies))
    assert found.time_by_operator_s["attention"] == pytest.approx(
        float(four.time_by_operator_s["attention"]) * 4 / dies, rel=0.04
    )


@given(m=st.integers(1, 2**14), n=st.integers(1, 2**14))
def test_a_products_memory_follows_the_split_that_is_timed(chip, m, n):
    """With SRAM for all, the dies read from DRAM just what they hold: every copy once."""
    found = pm.predict(chip.replace({"sram.shared_mib": 1e5}), pm.workload("gemm", m=4 * m, n=4 * n, k=512))
    assert found.memory_needed_bytes == pytest.approx(float(found.dram_bytes), rel=1e-5)


def test_a_graph_copies_its_weights_to_every_die_only_where_that_is_faster_and_they_fit(chip):
    work, weight_bytes = GROWING["graph"][0](), 2 * 2 * 768 * 3072
    cold = chip.replace({"sram.shared_mib": 0.5, "sram.scratchpad_mib": 0.25, "software.runtime_gib": 0})
    few, many = (pm.predict(cold, work.replace({"batch": rows})) for rows in (1, 1024))
    assert few.memory_needed_bytes < 1.1 * weight_bytes < 0.5 * many.memory_needed_bytes
    small = cold.replace({"dram.stack_capacity_gb": 0.9 * weight_bytes / 1e9})
    tight = pm.predict(small, work.replace({"batch": 1024}))
    assert tight.fits and tight.time_s > many.time_s
