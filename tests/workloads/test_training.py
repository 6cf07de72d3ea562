"""Training's schedule, operations and memory, against derivations."""

import json
from pathlib import Path

import pytest

import perfmodel as pm
from tests.approximately import approx

H200 = pm.load_chip("h200")
CONFIGS = Path(__file__).with_name("configs")
PARAMETERS_8B, PARAMETERS_7B = 8_030_261_248, 6_738_415_616
MIXTRAL_EXPERTS, MIXTRAL_PARAMETERS = 32 * 8 * 3 * 4096 * 14336, 46_702_792_704


def training(model="llama-3.1-8b", **arguments):
    return pm.workload("llm-training", model=model, **arguments)


def operations_per_token(work):
    return float(work.lower(H200).rates["tflops"]) * 1e12 / float(work.seq_len)


@pytest.mark.parametrize(("batches", "virtual", "slots"), [(1, 1, 4), (1, 4, 16), (2, 4, 17), (4, 4, 19), (8, 2, 19)])
def test_a_micro_batch_passes_every_part_of_a_pipeline_in_turn(batches, virtual, slots):
    work = training(devices=4, pp=4, global_batch=batches, virtual_stages=virtual, seq_len=4096)
    assert pm.predict(H200, work).bubble_share == approx(1 - batches * virtual / slots)


def test_interleaving_cannot_speed_up_one_sequence():
    plain, interleaved = (
        pm.predict(H200, training(devices=4, pp=4, global_batch=1, virtual_stages=each, seq_len=4096))
        for each in (1, 4)
    )
    assert interleaved.time_s >= plain.time_s


def test_only_the_first_windows_queries_see_less_than_a_window():
    weights, keys = 4 * 1024 * (1536 + 1024 + 3 * 2048) + 1024 * 8000, 4096 * (1 - 4096 / (2 * 32768))
    found = operations_per_token(training(CONFIGS / "window.json", seq_len=32768))
    assert found == approx(6 * weights + 4 * 6 * 8 * 256 * keys, rel=1e-5) == approx(451_808_256, rel=1e-4)


def test_an_indexer_scores_every_earlier_token():
    short, long = (training(CONFIGS / "sparse.json", seq_len=each) for each in (32768, 131072))
    forward_growth = 4 * 2 * 32 * 128 * (131072 - 32768) / 2
    assert operations_per_token(long) >= 2.5e9
    assert operations_per_token(long) - operations_per_token(short) == approx(forward_growth, rel=0.02)
    assert pm.predict(H200, long).tokens_per_s < 0.6 * pm.predict(H200, short).tokens_per_s


def test_compressed_attention_grows_with_its_entries():
    config = json.loads((CONFIGS / "window.json").read_text()) | {
        "model_type": "deepseek_v4", "num_key_value_heads": 1, "head_dim": 512, "sliding_window": 128,
        "compress_ratios": [128] * 4, "q_lora_rank": 256, "o_groups": 2, "o_lora_rank": 256,
    }  # fmt: skip
    short, long = (operations_per_token(training(config, seq_len=each)) for each in (4096, 65536))
    keys = [128 * (1 - 64 / length) + length / 128 / 2 for length in (4096, 65536)]
    assert long - short == approx(4 * 6 * 8 * 1024 * (keys[1] - keys[0]), rel=1e-3)


@pytest.mark.parametrize(
    ("arguments", "parameter_bytes"),
    [
        ({}, 2 + 2 + 12),
        ({"sharding": "zero1"}, 2 + 2 + 12 / 4),
        ({"sharding": "zero1", "dtype": "fp32"}, 4 + 4 + 8 / 4),
        ({"options": "mixed_precision_default"}, 18),
        ({"sharding": "zero1", "options": "mixed_precision_default"}, 6 + 12 / 4),
        ({"sharding": "zero2", "dtype": "fp32"}, 4 + 12 / 4),
    ],
)
def test_the_state_has_the_types_that_are_kept(arguments, parameter_bytes):
    work = training("llama-2-7b", devices=4, seq_len=1, **arguments)
    assert work.memory_bytes(H200) == approx(parameter_bytes * PARAMETERS_7B, rel=1e-3)


def test_megatrons_32_bit_gradients_overflow_an_a100():
    work = training(devices=64, seq_len=8192, sharding="zero1")
    a100 = pm.load_chip("a100", software="megatron-lm")
    narrow, wide = (pm.predict(a100, work.replace({"options": each})) for each in ("", "mixed_precision_default"))
    assert wide.memory_needed_bytes - narrow.memory_needed_bytes == approx(2 * PARAMETERS_8B, rel=1e-3)
    assert narrow.fits and not wide.fits


@pytest.mark.parametrize(
    ("arguments", "dense_bytes", "expert_bytes"),
    [
        ({"devices": 8, "moe_ep": 8}, 16, 16 / 8),
        ({"devices": 16, "moe_ep": 8, "sharding": "zero1"}, 4 + 12 / 16, (4 + 12 / 2) / 8),
        ({"devices": 16, "moe_ep": 4, "sharding": "zero2"}, 2 + 14 / 16, (2 + 14 / 4) / 4),
    ],
)
def test_experts_are_shared_out_and_then_have_fewer_copies(arguments, dense_bytes, expert_bytes):
    expected = dense_bytes * (MIXTRAL_PARAMETERS - MIXTRAL_EXPERTS) + expert_bytes * MIXTRAL_EXPERTS
    assert training("mixtral-8x7b", seq_len=1, **arguments).memory_bytes(H200) == approx(expected, rel=1e-3)


def test_sharing_out_the_experts_moves_tokens_and_keeps_the_work():
    work = training("mixtral-8x7b", devices=8, moe_ep=1, seq_len=4096)
    whole, shared = (pm.predict(H200, work.replace({"moe_ep": each})) for each in (1, 8))
    assert shared.tflops * shared.time_s == approx(whole.tflops * whole.time_s, rel=1e-5)
    assert whole.time_by_operator_s["forward.expert_dispatch"] == 0
    assert shared.time_by_operator_s["forward.expert_dispatch"] > 32 * 4096 * 4096 * 2 * 7 / 8 / 450e9
    assert shared.time_by_operator_s["forward.experts"] == approx(whole.time_by_operator_s["forward.experts"], rel=0.2)


def test_sharing_out_a_sequence_divides_its_activations_and_passes_its_keys_round():
    work = training(devices=8, cp=1, seq_len=32768, global_batch=8, sharding="zero1")
    whole, shared = (pm.predict(H200, work.replace({"cp": each})) for each in (1, 8))
    state_bytes = (4 + 12 / 8) * PARAMETERS_8B
    assert shared.memory_needed_bytes - state_bytes == approx((whole.memory_needed_bytes - state_bytes) / 8, rel=1e-3)
    assert 1 < shared.time_s / whole.time_s < 1.25
    key_value_bytes = 8 * 32 * 32768 * 2 * 8 * 128 * 2
    further_s = shared.utilization["link"] * shared.time_s - whole.utilization["link"] * whole.time_s
    assert further_s > 3 * key_value_bytes * 7 / 8 / 450e9
    assert training(devices=8, cp=4).global_batch == 2


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"devices": 16, "global_batch": 17}, "global_batch must be a multiple"),
        ({"devices": 16, "global_batch": 8}, "global_batch must be a multiple"),
        ({"devices": 6, "cp": 4}, "multiple of tp x cp x pp"),
        ({"devices": 3, "cp": 3}, "cp must divide seq_len"),
        ({"devices": 8, "moe_ep": 8}, "no experts"),
        ({"model": "mixtral-8x7b", "devices": 6, "moe_ep": 3}, "must divide the 8 experts"),
        ({"model": "mixtral-8x7b", "devices": 4, "moe_ep": 8}, "multiple of moe_ep x pp"),
    ],
)
def test_a_layout_that_cannot_run_is_refused(arguments, words):
    with pytest.raises(pm.InputError, match=words):
        training(**arguments)


@pytest.mark.parametrize(("tp", "pp", "devices"), [(2, 1, 2), (8, 2, 64), (4, 2, 128), (1, 4, 16)])
def test_larger_nodes_are_never_slower_where_the_network_lies_behind_the_link(chip, tp, pp, devices):
    """Only the few microseconds of a ring's steps, which a tree between nodes saves, may differ."""
    work = pm.workload("llm-training", model="llama-3.1-8b", global_batch=384, tp=tp, pp=pp, devices=devices)
    times_s = [float(pm.predict(chip.replace({"network.devices_per_node": 2**n}), work).time_s) for n in range(7)]
    assert all(times_s[n + 1] <= 1.01 * times_s[n] for n in range(6))
