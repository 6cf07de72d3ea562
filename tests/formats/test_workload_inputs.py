import dataclasses
import json
import sys
import types

import jax.numpy as jnp
import pytest

import perfmodel as pm
from perfmodel.formats.models.model_config import load_model
from perfmodel.workloads.llm.presets import MODELS

TINY = {
    "model_type": "llama", "hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4,
    "num_key_value_heads": 2, "intermediate_size": 100, "vocab_size": 1000,
}  # fmt: skip
# Two embeddings; for each layer q and o, k and v, three feed-forward matrices and two norms; a last norm.
TINY_PARAMETERS = 2 * 1000 * 64 + 2 * (2 * 64 * 64 + 2 * 64 * 32 + 3 * 64 * 100 + 2 * 64) + 64
EXPERTS = {"n_routed_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 10}
LATENT = {"kv_lora_rank": 20, "qk_rope_head_dim": 4, "qk_nope_head_dim": 8, "v_head_dim": 6}


@pytest.mark.parametrize(
    ("changes", "more"),
    [
        ({}, 0),
        ({"head_dim": None, "sliding_window": None, "rope_theta": float("nan")}, 0),
        ({"sliding_window": 16, "use_sliding_window": False}, 0),
        ({"tie_word_embeddings": True}, -1000 * 64),
        ({"num_key_value_heads": None}, 2 * 2 * 64 * 32),
        ({"head_dim": 32}, 2 * (2 * 64 * 64 + 2 * 64 * 32)),
        ({"attention_bias": True, "mlp_bias": True}, 2 * (128 + 64 + 200 + 64)),
        ({"model_type": "qwen2"}, 2 * 128),
        # One of the two layers trades its network for a router, four experts and two shared ones.
        (EXPERTS | {"n_shared_experts": 2, "first_k_dense_replace": 1}, 64 * 4 + 6 * 3 * 64 * 10 - 3 * 64 * 100),
        (EXPERTS | {"mlp_only_layers": [0, 1]}, 0),
        # Queries, the latent with its norm, keys and values from it, and the output, for q, k, v and o.
        (LATENT, 2 * (64 * 4 * 12 + 64 * 24 + 20 + 20 * 4 * 14 + 4 * 6 * 64 - 2 * 64 * 64 - 2 * 64 * 32)),
    ],
)
def test_a_configs_fields_decide_the_count(write, changes, more):
    path = write("tiny/config.json", json.dumps(TINY | changes))
    assert load_model(path).parameters == load_model(path.parent).parameters == TINY_PARAMETERS + more


def test_reference_configs_are_counted_exactly_and_equal_their_presets(reference, reference_rows):
    for row in reference_rows("workloads/configs/parameter_counts.csv"):
        model = dataclasses.replace(load_model(reference / "workloads/configs" / row["file"]), notes=())
        assert model.parameters == int(row["total_params"])
        shapes = tuple(layer._replace(stored=()) for layer in model.layers)
        preset = dataclasses.replace(MODELS.get(model.name, model), unquantised=())
        assert model.name not in MODELS or preset == dataclasses.replace(model, layers=shapes, checkpoint=None)


@pytest.mark.parametrize(
    ("changes", "windows"),
    [
        ({"sliding_window": 16}, [16, 16, 16, 16]),
        ({"sliding_window": 16, "use_sliding_window": True, "max_window_layers": 3}, [None, None, None, 16]),
        ({"sliding_window": 16, "sliding_window_pattern": 4}, [16, 16, 16, None]),
        ({"sliding_window": 16, "model_type": "gemma2"}, [16, None, 16, None]),
        ({"sliding_window": 16, "layer_types": ["full_attention", *["sliding_attention"] * 3]}, [None, 16, 16, 16]),
    ],
)
def test_which_layers_have_a_window(write, changes, windows):
    model = load_model(write("config.json", json.dumps(TINY | {"num_hidden_layers": 4} | changes)))
    assert [layer.heads.window for layer in model.layers] == windows


def test_a_hub_id_is_fetched_only_where_no_folder_has_its_name(write, monkeypatch, tmp_path):
    asked, path = [], write("cache/config.json", json.dumps(TINY))

    def download(model_id, file):
        asked.append((model_id, file))
        if model_id != "maker/tiny":
            raise OSError("401: gated")
        return str(path)

    monkeypatch.setitem(sys.modules, "huggingface_hub", types.SimpleNamespace(hf_hub_download=download))
    assert load_model("maker/tiny", tmp_path).name == "maker/tiny"
    assert asked == [("maker/tiny", "config.json"), ("maker/tiny", "hf_quant_config.json")]
    for name, message in (("maker/secret", "401: gated"), ("cache/other", "no model at")):
        with pytest.raises(pm.InputError, match=message):
            load_model(name, tmp_path)
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(pm.InputError, match=r"\.\[hub\]"):
        load_model("maker/tiny", tmp_path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"hidden_size": None}, "hidden_size is missing"),
        ({"num_hidden_layers": 0}, "num_hidden_layers must be greater than zero"),
        ({"vocab_size": 10.5}, "vocab_size .* whole number"),
        ({"num_key_value_heads": 3}, "multiple of num_key_value_heads"),
        ({"hidden_size": 66}, "Add head_dim"),
        ({"tie_word_embeddings": "false"}, "true or false"),
        ({"Head_Dim": 32}, "must be spelt head_dim"),
        ({"num_local_experts": 8}, "num_experts_per_tok is missing"),
        (EXPERTS | {"num_experts_per_tok": 5}, r"\(5\) exceeds the number of experts"),
        (EXPERTS | {"num_experts": 8}, "contradict each other"),
        ({"n_embd": 128}, r"hidden_size \(64\) and n_embd \(128\) contradict"),
        ({"kv_lora_rank": 512}, "qk_rope_head_dim is missing"),
        ({"layer_types": ["full_attention"]}, "one entry for each of the 2 layers"),
        ({"layer_types": ["sliding_attention"] * 2}, "sliding_window is missing"),
        ({"layer_types": ["linear_attention"] * 2}, "layers without attention"),
        ({"mamba_d_state": 16}, "do not understand mamba_d_state"),
        ({"index_topk": 2048}, "index_n_heads is missing"),
        ({"layer_types": ["novel"] * 2}, "layers of type 'novel'"),
        ({"hidden_act": "gelu", "model_type": "novel"}, "other than SwiGLU"),
    ],
)
def test_a_config_that_would_be_misread_is_refused(write, changes, message):
    with pytest.raises(pm.InputError, match=rf"config\.json: .*{message}"):
        load_model(write("config.json", json.dumps(TINY | changes)))


@pytest.mark.parametrize(
    "content", ["", "[1]", '{"a": 1', "[" * 100_000, '{"hidden_size": 1, "hidden_size": 2}'], ids=range(5)
)
def test_a_broken_config_is_refused(write, content):
    with pytest.raises(pm.InputError, match=r"config\.json"):
        load_model(write("config.json", content))


def test_operators_read_alike_from_toml_json_and_python_and_are_put_in_order(write):
    listed = [{"name": "b", "bytes": "2MiB", "dependencies": ["a"]}, {"name": "a", "operations": 1e9}]
    toml = '[[operators]]\nname = "b"\nbytes = 2097152\ndependencies = "a"\n[[operators]]\nname = "a"\noperations = 1e9'
    operators = pm.workload("operators", operators=listed).operators
    assert [(each.name, each.bytes, each.dependencies) for each in operators] == [("a", 0, ()), ("b", 2**21, (0,))]
    for path in (write("list.toml", toml), write("list.json", json.dumps(listed))):
        assert pm.workload("operators", file=path).operators == operators


@pytest.mark.parametrize(
    ("operators", "message"),
    [
        ([], "one or more"),
        ([{"name": "a"}], "does no work"),
        ([{"bytes": -1}], "operator 1: bytes must not be negative"),
        ([{"bytes": 1}, {"operation": 1}], "operator 2: .*Did you mean 'operations'"),
        ([{"name": "a", "bytes": 1}] * 2, "already the name"),
        ([{"name": "load", "bytes": 1}, {"bytes": 1, "dependencies": ["lod"]}], "Did you mean 'load'"),
        (
            [{"name": "a", "bytes": 1, "dependencies": "b"}, {"name": "b", "bytes": 1, "dependencies": "a"}],
            "a -> b -> a",
        ),
    ],
)
def test_bad_operators_are_refused(operators, message):
    with pytest.raises(pm.InputError, match=message):
        pm.workload("operators", operators=operators)


@pytest.mark.parametrize(("text", "size"), [("1GB", 10**9), ("1 GiB", 2**30), ("1.5KiB", 1536), ("1e3", 1000)])
def test_byte_arguments_take_units(text, size):
    assert pm.workload("d2d-transfer", size_bytes=text).size_bytes == size


def test_token_counts_default_by_phase():
    decode, prefill = (pm.workload("llm-step", model="llama-3.2-1b", phase=phase) for phase in ("decode", "prefill"))
    assert (decode.new_tokens, decode.context_tokens, prefill.new_tokens, prefill.context_tokens) == (1, 1024, 512, 0)


def test_predict_says_how_to_pass_many_designs(chip):
    work = pm.workload("gemm", m=8, n=8, k=8)
    with pytest.raises(pm.InputError, match=r"chip\.dies is an array.*vmap"):
        pm.predict(chip.replace({"dies": jnp.array([1.0, 2.0])}), work)
    with pytest.raises(pm.InputError, match="a chip is a name or a path"):
        pm.predict(work, chip)
