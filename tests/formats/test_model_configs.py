"""The parameter counts are those of transformers 5.27.1's own classes, built without weights."""

import json
from pathlib import Path

import jax
import pytest

import perfmodel as pm
from perfmodel.formats.models.model_config import load_model

CONFIGS = Path(__file__).with_name("configs")
LLAMA = json.loads((CONFIGS / "sidecar/config.json").read_text())
# Its attention and its network in each layer, all four layers, and the embedding, head and norms.
A, F = 2_621_440, 6_291_456
M, R = 4 * (A + F), 16_393_216
# The elements of one layer's recurrent state: heads x their two sizes, and 3 past inputs of each convolved channel.
DELTA_STATE, DELTA_CONVOLUTION = 8 * 128 * 128, 3 * (2 * 4 + 8) * 128
MAMBA_STATE, MAMBA_CONVOLUTION = 32 * 64 * 128, 3 * (32 * 64 + 2 * 8 * 128)


def counts(model, **arguments):
    return pm.workload("llm-step", model=model, **arguments).exact_counts()


@pytest.mark.parametrize(
    ("name", "parameters", "token_bytes", "state_bytes"),
    [
        ("falcon", 52_250_624, 4096, 0),
        ("llama4-unchunked", 67_781_632, 4096, 0),
        ("gemma3-with-vocab", 83_718_144, 24_576, 0),
        ("gemma3-defaults", 344_027_136, 24_576, 0),
        ("num_kv_heads", M + R, 4096, 0),
        ("all-full-attention", 52_082_688, 4096, 0),
        ("deltanet", 57_886_384, 1024, 3 * 2 * (DELTA_STATE + DELTA_CONVOLUTION)),
        ("mamba2-hybrid", 35_843_168, 1024, 4 * MAMBA_STATE + 2 * MAMBA_CONVOLUTION),
        ("indexer", 55_997_440, 4 * (2 * 576 + 132), 0),
        ("global-heads", 45_697_280, 4096, 0),
    ],
)
def test_families_have_their_own_parameters_caches_and_states(name, parameters, token_bytes, state_bytes):
    found = counts(CONFIGS / f"{name}.json")
    assert (found["model_parameters"], found["kv_bytes_per_token"]) == (parameters, token_bytes)
    assert found["state_bytes"] == state_bytes


KIMI_DELTA = {"head_dim": 128, "num_heads": 8, "short_conv_kernel_size": 4, "full_attn_layers": [4]}


@pytest.mark.parametrize(
    ("name", "changes", "arguments", "state_bytes"),
    [
        ("deltanet", {"mamba_ssm_dtype": "float32"}, {}, 3 * (4 * DELTA_STATE + 2 * DELTA_CONVOLUTION)),
        ("deltanet", {}, {"weight_dtype": "fp8"}, 3 * 2 * (DELTA_STATE + DELTA_CONVOLUTION)),
        ("deltanet", {}, {"weight_dtype": "fp32"}, 3 * 4 * (DELTA_STATE + DELTA_CONVOLUTION)),
        ("mamba2-hybrid", {"mamba_ssm_cache_dtype": "bfloat16"}, {}, 2 * (MAMBA_STATE + MAMBA_CONVOLUTION)),
        ("num_kv_heads", {"linear_attn_config": KIMI_DELTA}, {}, 3 * (4 * DELTA_STATE + 2 * 3 * 3 * 1024)),
    ],
)
def test_a_recurrent_state_has_the_type_that_vllm_gives_it(name, changes, arguments, state_bytes):
    model = json.loads((CONFIGS / f"{name}.json").read_text()) | changes
    assert counts(model, **arguments)["state_bytes"] == state_bytes


@pytest.mark.parametrize(
    ("model", "arguments", "weight_bytes"),
    [
        ("llama-3.1-8b", {"weight_dtype": "fp8"}, 9_081_200_640),  # vLLM measured 8.49 GiB
        ("llama-3.1-8b", {"weight_dtype": "int4"}, 5_700_591_616),  # and 5.38 GiB
        (CONFIGS / "awq.json", {}, M * (1 / 2 + 2.5 / 128) + 2 * R),
        (CONFIGS / "awq.json", {"weight_dtype": "bf16"}, 2 * (M + R)),
        (CONFIGS / "ignore-list.json", {}, 78_989_312),
        (CONFIGS / "ignore-list.json", {"weight_dtype": "fp8"}, 78_989_312),
        (CONFIGS / "sidecar", {}, M + 2 * R),
        (CONFIGS / "one-layer-kept.json", {}, M + A + 2 * R),
    ],
)
def test_weights_are_as_a_server_holds_them(model, arguments, weight_bytes):
    assert counts(model, **arguments)["weight_bytes"] == weight_bytes


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"num_memory_heads": 4}, r"do not understand num_memory_heads \(4\)"),
        ({"mlp_rank": [8, 8, 4, 4]}, "do not understand mlp_rank"),
        ({"model_type": "novel", "use_shared_mlp": True}, "do not understand use_shared_mlp"),
        ({"attn_type_list": [0, 0, 0, 1]}, "lightning attention"),
        ({"is_encoder_decoder": True}, "attends to an encoder .* graph"),
        (json.loads((CONFIGS / "encoder.json").read_text()), "is an encoder.* graph"),
        ({"quantization_config": {"quant_method": "fp8", "ignore": ["re:(.*)*x"]}}, "too many repeats"),
    ],
)
def test_what_we_cannot_read_is_refused_for_its_real_reason(changes, message):
    with pytest.raises(pm.InputError, match=message):
        load_model(LLAMA | changes)


UNGROUPED = {key: each for key, each in LLAMA.items() if key not in ("num_key_value_heads", "head_dim")}


@pytest.mark.parametrize(
    ("changes", "kv_heads", "head_dim", "windows", "tied"),
    [
        ({"model_type": "llama"}, 8, 128, [None] * 4, False),
        ({"model_type": "mistral", "num_attention_heads": 16}, 8, 64, [4096] * 4, False),
        ({"model_type": "mistral", "sliding_window": None, "num_attention_heads": 4}, 4, 256, [None] * 4, False),
        ({"model_type": "gemma2"}, 4, 256, [4096, None] * 2, True),
        ({"model_type": "gpt_oss"}, 8, 64, [128, None] * 2, False),
        ({"model_type": "glm4", "num_attention_heads": 16}, 2, 128, [None] * 4, False),
        ({"model_type": "smollm3"}, 4, 128, [None] * 4, True),
        ({"model_type": "olmo3"}, 8, 128, [4096] * 3 + [None], False),
        ({"model_type": "mimo_v2_flash"}, 4, 192, [None] + [129] * 3, False),
        ({"model_type": "qwen2", "sliding_window": 512}, 8, 128, [None] * 4, False),
    ],
)
def test_a_field_that_is_left_out_has_transformers_default(changes, kv_heads, head_dim, windows, tied):
    model = load_model({key: each for key, each in UNGROUPED.items() if key != "tie_word_embeddings"} | changes)
    heads = [layer.heads for layer in model.layers]
    assert (heads[0].kv, heads[0].dim, model.tied_embeddings) == (kv_heads, head_dim, tied)
    assert [each.window for each in heads] == windows


def test_other_names_of_mpt_give_its_published_size():
    mpt_7b = {"model_type": "mpt", "d_model": 4096, "n_heads": 32, "n_layers": 32, "vocab_size": 50432}
    assert load_model(mpt_7b | {"expansion_ratio": 4, "attn_config": {"alibi": True}}).parameters == 6_649_286_656


def test_chunks_shared_caches_and_compression_cap_the_cache():
    def cache_elements(changes):
        return counts(LLAMA | changes, context_tokens=4095)["kv_cache_bytes"] / 2

    entry = 2 * 2 * 128
    chunked = {"model_type": "llama4_text", "attention_chunk_size": 256}
    assert cache_elements(chunked) == (3 * 256 + 4096) * entry
    assert cache_elements({"num_kv_shared_layers": 3}) == 4096 * entry
    compressed = {"model_type": "deepseek_v4", "num_key_value_heads": 1, "head_dim": 512, "sliding_window": 128}
    compressed |= {"q_lora_rank": 64, "o_lora_rank": 64, "o_groups": 2, "compress_ratios": [0, 4, 128, 0]}
    compressed |= {"index_n_heads": 4, "index_head_dim": 128, "index_topk": 512}
    assert cache_elements(compressed) == 512 * (4 * 128 + 4096 / 4 + 4096 / 128) + 132 / 2 * 4096 / 4


def test_layers_that_all_differ_in_width_add_nothing_to_compile():
    def step(layers):
        widths = [2048 + 64 * place for place in range(layers)]
        return pm.workload("llm-step", model=LLAMA | {"num_hidden_layers": layers, "intermediate_size": widths})

    chip = pm.load_chip("h200")
    few, many = (str(jax.make_jaxpr(pm.predict)(chip, step(layers))).count(" = ") for layers in (8, 800))
    assert many < 1.01 * few
    in_matrices = 800 * A + 3 * 1024 * (800 * 2048 + 64 * 799 * 400) + 1024 * 8000
    found = pm.predict(chip, step(800))
    attention_operations = 800 * 4 * 1024 * 1025
    assert found.metrics["tflops"] * found.time_s == pytest.approx(
        (2 * in_matrices + attention_operations) / 1e12, 1e-3
    )
    assert step(800).exact_counts()["weight_bytes"] == 2 * (in_matrices + 1024 * 8000 + 1601 * 1024)
