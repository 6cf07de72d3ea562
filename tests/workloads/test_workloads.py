import jax
import jax.numpy as jnp
import numpy as np
import pytest

import perfmodel as pm
from perfmodel.workloads.llm.presets import MODELS

HEADS = {"q_heads": 64, "kv_heads": 8, "head_dim": 128}
EMBEDDING_BYTES = 2 * 128256 * 8192
WEIGHT_BYTES = 70_553_706_496 + EMBEDDING_BYTES + (2 * 80 + 1) * 8192
"""Of Llama-3.1-70B in fp8, whose embedding, head and norms take a second byte."""


@pytest.fixture(scope="module")
def ideal():
    return pm.load_chip("rebel100", software="ideal").replace({"power.limit_w": 1e5})


@pytest.fixture(scope="module")
def step():
    return pm.workload(
        "llm-step", model="llama-3.1-70b", phase="decode", batch=8, context_tokens=4096, weight_dtype="fp8"
    )


def test_published_parameter_counts_and_cache_size():
    assert MODELS["llama-3.1-70b"].parameters == 70_553_706_496
    assert MODELS["llama-3.1-8b"].parameters == 8_030_261_248
    counts = pm.workload("llm-step", model="llama-3.1-8b", batch=3, context_tokens=1000).exact_counts()
    assert counts["kv_bytes_per_token"] == 131_072
    assert counts["kv_cache_bytes"] == 131_072 * 3 * 1001


def test_presets_have_the_reference_shapes(reference_rows):
    for row in reference_rows("workloads/models.csv"):
        model = MODELS[row["model"]]
        heads, ffn, *_ = model.layers[-1]
        experts, top_k, width, *_ = ffn.experts or (1, 1, ffn.width)
        shape = [len(model.layers), model.hidden, *heads[:3], width, experts, top_k, model.vocab, model.tied_embeddings]
        assert shape == [int(value) for value in list(row.values())[1:-1]]


def test_decode_reads_once_each_weight_and_cached_token_that_sram_does_not_hold(chip, step):
    result = pm.predict(chip, step)
    weights_without_embedding, cache = WEIGHT_BYTES - EMBEDDING_BYTES, 8 * 4097 * 327_680
    all_sram, shared_sram = 512 * 2**20, 256 * 2**20
    assert 0.9 * shared_sram < weights_without_embedding + cache - float(result.dram_bytes) < all_sram
    assert result.kv_cache_bytes == pytest.approx(cache)
    assert result.tokens_per_s == pytest.approx(8 / result.time_s)
    assert (result.bottleneck, result.fits) == ("dram", True)


def test_interleaved_weights_are_held_back_by_the_links(chip, step):
    result = pm.predict(chip, step.replace({"placement": "interleaved"}))
    # On a 2 x 2 grid, each link carries two of the sixteen equal flows between stacks and dies.
    link_bytes_per_s = 512e9 * (250 / 256) * 12 / (14 + 3 / 16)
    link_s = result.dram_bytes * 2 / 16 / link_bytes_per_s
    assert result.bottleneck == "d2d"
    assert result.utilization["d2d"] * result.time_s == pytest.approx(float(link_s), rel=0.01)
    assert link_s < result.time_s < 1.1 * link_s


def test_one_die_pays_for_no_exchange_and_placement_makes_no_difference(chip, step):
    one = chip.replace({"dies": 1})
    local = pm.predict(one, step)
    assert local.utilization["d2d"] == local.time_by_operator_s["attention_reduce"] == 0
    assert pm.predict(one, step.replace({"placement": "interleaved"})).time_s == pytest.approx(
        float(local.time_s), rel=1e-6
    )


def test_an_all_reduce_sends_the_activations_twice(chip, step):
    result = pm.predict(chip, step.replace({"batch": 4096}))
    link_s = 2 * (4096 * 8192 * 2) / 2 / (512e9 * (250 / 256) * 12 / (14 + 4 / 16))
    assert result.time_by_operator_s["attention_reduce"] == pytest.approx(80 * link_s, rel=0.02)


def test_prefill_is_bound_by_compute(ideal, step):
    result = pm.predict(ideal, step.replace({"phase": "prefill", "batch": 1, "new_tokens": 4096, "context_tokens": 0}))
    ffn_down_s = 80 * 2 * 4096 * 8192 * 28672 / 2048e12
    assert result.bottleneck == "compute"
    assert result.time_by_operator_s["ffn_down"] == pytest.approx(ffn_down_s, rel=0.02)


def test_work_that_does_not_fit_is_a_value_with_remedies(chip, step):
    step = step.replace({"reserve_bytes": 0})
    large = step.replace({"batch": 64})
    assert not pm.predict(chip, large).fits
    spare_tokens = (140 * 2**30 - WEIGHT_BYTES) / 327_680
    most_batch, most_context = int(spare_tokens / 4097), int(spare_tokens / 64) - 1
    assert large.ways_to_fit(chip) == [
        "weight_dtype=int4", "kv_dtype=fp8", "tp=2", "pp=2", f"batch={most_batch} or less",
        f"context_tokens={most_context} or less",
    ]  # fmt: skip
    fits = jax.vmap(lambda batch: pm.predict(chip, step.replace({"batch": batch})).fits)
    assert fits(jnp.array([most_batch, most_batch + 1.0])).tolist() == [True, False]


def test_a_large_gemm_nears_the_data_sheet_rate_of_its_type(ideal):
    for dtype, peak in (("bf16", 1024), ("fp8", 2048)):
        assert (
            0.98 * peak < pm.predict(ideal, pm.workload("gemm", m=16384, n=16384, k=16384, dtype=dtype)).tflops < peak
        )


def test_one_row_past_a_full_wave_costs_another(ideal):
    full, over = (pm.predict(ideal, pm.workload("gemm", m=m, n=1024, k=65536)) for m in (256, 257))
    assert over.utilization["compute"] * over.time_s == pytest.approx(2 * full.utilization["compute"] * full.time_s)


def test_sram_decides_dram_traffic(chip):
    work, operand = pm.workload("gemm", m=4096, n=4096, k=4096), 2 * 4096**2
    one = chip.replace({"dies": 1})
    assert pm.predict(one, work).dram_bytes == 3 * operand
    # 4 MiB hold a block of 1,024 x 1,024 results, so each operand is read four times, or five where
    # the last block is partly empty.
    small = one.replace({"sram.shared_mib": 2, "sram.scratchpad_mib": 0.25})
    assert 9 * operand <= pm.predict(small, work).dram_bytes < 10 * operand


def test_dies_share_the_larger_operand_of_a_gemm(chip):
    tall, wide = (pm.predict(chip, pm.workload("gemm", m=m, n=n, k=1024)) for m, n in ((65536, 64), (64, 65536)))
    assert tall.dram_bytes == wide.dram_bytes == 2 * (65536 * 1024 + 4 * 64 * 1024 + 65536 * 64)


def test_decode_attention_reads_the_kv_heads_not_the_query_heads(chip):
    result = pm.predict(chip, pm.workload("attention-decode", batch=32, kv_len=8192, **HEADS))
    assert result.dram_bytes == pytest.approx(32 * 8192 * 2 * 8 * 128 * 2, rel=2e-3)
    assert result.bottleneck == "dram"


def test_causal_attention_skips_half_the_scores(ideal):
    result = pm.predict(
        ideal.replace({"compute.tile_fill_cycles": 0}), pm.workload("attention-prefill", seq_len=32768, **HEADS)
    )
    assert result.utilization["compute"] * result.time_s == pytest.approx(
        4 * 64 * 128 * 32768**2 / 2 / 1024e12, rel=0.01
    )


def test_operators_run_at_their_types_rate_and_overlap_only_if_independent(ideal):
    ideal = ideal.replace({"power.limit_w": 1e9, "noc.flit_bytes": 1024})

    def time_s(*dependencies):
        operators = [
            {"name": "multiply", "operations": 2.048e11, "dtype": "fp8"},
            {"name": "read", "bytes": "100MB", "dependencies": dependencies},
        ]
        return pm.predict(ideal, pm.workload("operators", operators=operators)).time_s

    assert time_s() == pytest.approx(100e-6 + 100e6 / (4 * 8192e9), rel=0.02)
    assert time_s("multiply") == pytest.approx(100e-6 + 100e6 / 4.8e12, rel=0.03)


def test_a_chip_of_one_die_needs_no_mesh_or_links(chip, step):
    bare = pm.Chip(chip.software, 1, chip.compute, chip.sram, chip.dma, chip.dram)
    result = pm.predict(bare, pm.workload("operators", operators=[{"bytes": 1.2e9}]))
    assert 1e-3 < result.time_s < 1.3e-3
    assert result.utilization.keys().isdisjoint({"noc", "d2d"})
    assert not pm.predict(bare.replace({"dies": jnp.array(2.0)}), pm.workload("gemm", m=8, n=8, k=8)).fits
    with pytest.raises(pm.InputError, match=r"needs the component \[d2d\]"):
        pm.predict(bare, pm.workload("d2d-transfer", size_bytes=64))


def test_float32_agrees_with_float64(chip, step):
    single = float(pm.predict(chip, step).time_s)
    with jax.enable_x64(True):
        double = pm.predict(pm.load_chip("rebel100", software="tuned"), step).time_s
        assert double.dtype == np.float64
        assert single == pytest.approx(float(double), rel=1e-5)
