import dataclasses
import json

import jax.numpy as jnp
import pytest

import perfmodel as pm
from perfmodel.formats.model_config import load_model
from perfmodel.workloads.decoder import MODELS

TINY = {
    "model_type": "llama", "hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4,
    "num_key_value_heads": 2, "intermediate_size": 100, "vocab_size": 1000,
}  # fmt: skip
# Two embeddings; for each layer q and o, k and v, three feed-forward matrices and two norms; a last norm.
TINY_PARAMETERS = 2 * 1000 * 64 + 2 * (2 * 64 * 64 + 2 * 64 * 32 + 3 * 64 * 100 + 2 * 64) + 64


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
    ],
)
def test_a_configs_fields_decide_the_count(write, changes, more):
    path = write("tiny/config.json", json.dumps(TINY | changes))
    assert load_model(path).parameters == load_model(path.parent).parameters == TINY_PARAMETERS + more


def test_reference_configs_are_counted_exactly_or_refused_by_name(reference, reference_rows):
    dense = {"llama-3.1-8b.json", "llama-3.1-70b.json", "qwen3-vl-8b.json"}
    for row in reference_rows("workloads/configs/parameter_counts.csv"):
        path = reference / "workloads/configs" / row["file"]
        if row["file"] in dense:
            assert load_model(path).parameters == int(row["total_params"])
        else:
            with pytest.raises(pm.InputError, match=r"mixture of experts|GPT-2"):
                load_model(path)
    assert dataclasses.asdict(load_model(reference / "workloads/configs/llama-3.1-70b.json")) == vars(
        MODELS["llama-3.1-70b"]
    )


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
        ({"num_local_experts": 8}, "mixture of experts"),
        ({"kv_lora_rank": 512}, "latent attention"),
        ({"sliding_window": 128}, "sliding window"),
        ({"hidden_act": "gelu"}, "other than SwiGLU"),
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
    with pytest.raises(pm.InputError, match="load_chip"):
        pm.predict("rebel100", work)
