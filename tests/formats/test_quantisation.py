"""Quantised checkpoints, as each library describes them. The bytes are worked out by hand."""

import pytest

import perfmodel as pm
from perfmodel.formats.models.model_config import load_model
from tests.formats.test_model_configs import CONFIGS, LLAMA, A, F, M, R, counts

INT4 = {"num_bits": 4, "type": "int", "group_size": 32}


@pytest.mark.parametrize(
    ("stated", "layer_bytes"),
    [
        ({"quant_method": "gptq", "bits": 8, "group_size": -1}, M),
        ({"quant_method": "gptq", "bits": 3, "group_size": 64, "sym": False}, M * (3 / 8 + (2 + 3 / 8) / 64)),
        ({"quant_method": "bitsandbytes", "load_in_4bit": True}, M * (1 / 2 + 4 / 64)),
        ({"config_groups": {"g": {"targets": ["re:.*mlp.*"], "weights": INT4}}}, 4 * (2 * A + F * (1 / 2 + 2 / 32))),
        ({"quant_algo": "NVFP4", "ignore": ["model.layers.1*", "*.self_attn"]}, 3 * F * 9 / 16 + 2 * F + 8 * A),
        ({"quant_method": "fp8", "modules_to_not_convert": ["visual.layers.0.mlp", "gate", "layers.30"]}, M),
        ({"quantized_layers": {"model.layers.2.self_attn.o_proj": {"quant_algo": "FP8"}}}, 2 * M - 1024**2),
    ],
)
def test_each_way_of_stating_a_quantisation_is_read(stated, layer_bytes):
    assert counts(LLAMA | {"quantization_config": stated})["weight_bytes"] == layer_bytes + 2 * R


def test_a_checkpoint_sets_the_types_of_every_workload():
    assert pm.workload("llm-step", model=CONFIGS / "sidecar").types[:3] == ("fp8", "fp8", "fp8")
    assert pm.workload("llm-serving", model=CONFIGS / "awq.json").types[:3] == ("int4", "bf16", "bf16")
    assert pm.workload("llm-batch", model=CONFIGS / "awq.json", dtype="fp8").types[:3] == ("fp8", "fp8", "fp8")


def test_an_unknown_quantisation_asks_for_the_type():
    model = LLAMA | {"quantization_config": {"quant_method": "novel"}}
    with pytest.raises(pm.InputError, match=r"'novel'\. Give the type"):
        counts(model)
    assert counts(model, weight_dtype="fp8")["weight_bytes"] == M + 2 * R


GPTQ, ROUND = {"quant_method": "gptq", "bits": 4, "group_size": 128}, {"quant_method": "auto-round", "bits": 4}
# Bytes of a weight of 4 and of 8 bits in groups of 128, and the weights of the four layers' k_proj, or v_proj.
B4, B8, K = 1 / 2 + 2 / 128, 1 + 2 / 128, 4 * 1024 * 256
FP8, MXFP4 = {"dtype": "fp8_e4m3", "qscheme": "per_tensor"}, {"dtype": "fp4", "group_size": 32}
QUARK = {"quant_method": "quark", "global_quant_config": {"weight": FP8, "input_tensors": FP8}, "exclude": ["lm_head"]}


def torchao(name, **settings):
    return {"_type": name, "_version": 1, "_data": settings}


def by_torchao(name, **settings):
    return {"quant_method": "torchao", "quant_type": {"default": torchao(name, **settings)}}


@pytest.mark.parametrize(
    ("stated", "layer_bytes"),
    [
        (GPTQ | {"dynamic": {"-:.*attn.*": {}, "-:.*visual.*": {}}}, 4 * (2 * A + B4 * F)),
        (GPTQ | {"dynamic": {r"+:.*\.0\..*": {"bits": 8}, "-:.*mlp.*": {}}}, B8 * (A + F) + 3 * (B4 * A + 2 * F)),
        (GPTQ | {"dynamic": {".*down_proj": {"group_size": 32}}}, B4 * M + 4 * F / 3 * (2 / 32 - 2 / 128)),
        (GPTQ | {"modules_in_block_to_quantize": [["self_attn.k_proj", "self_attn.v_proj"]]}, 2 * M - 2 * K * (2 - B4)),
        (ROUND | {"extra_config": {"model.layers.1.mlp.gate_proj": {"bits": 16}}}, B4 * M + F / 3 * (2 - B4)),
        (ROUND | {"extra_config": {".*self_attn.*": {"bits": 8}}}, 4 * (B8 * A + B4 * F)),
        (ROUND | {"block_name_to_quantize": "model.layers.0,model.layers.1"}, M / 2 * (B4 + 2)),
        (ROUND | {"data_type": "mx_fp", "group_size": 32}, M * 17 / 32),
        (QUARK | {"layer_quant_config": {"*mlp*": {"weight": MXFP4}}}, 4 * (A + F * 17 / 32)),
        (QUARK | {"global_quant_config": {"weight": [MXFP4 | {"group_size": 16}, FP8]}}, M * 9 / 16),
        (QUARK | {"global_quant_config": {"weight": {"dtype": "int4", "group_size": 128}}}, B4 * M),
        (GPTQ | {"quant_method": "auto_gptq"}, B4 * M),
        (GPTQ | {"quant_method": "moe_wna16", "sym": True}, B4 * M),
        (GPTQ | {"quant_method": "auto_awq"}, (B4 + 0.5 / 128) * M),
        ({"quant_method": "modelopt", "quant_algo": "INT8_PB_WO", "group_size": 32}, M * (1 + 2 / 32)),
        (by_torchao("Int4WeightOnlyConfig", group_size=64), M * (1 / 2 + 4 / 64)),
        ({"quant_method": "torchao", "quant_type": "int8_weight_only"}, M),
        (
            by_torchao(
                "ModuleFqnToConfig",
                module_fqn_to_config={"_default": torchao("Float8WeightOnlyConfig"), r"re:.*\.v_proj": None},
            ),
            M + K,
        ),
    ],
)
def test_modules_have_the_formats_that_their_entries_give(stated, layer_bytes):
    found = counts(LLAMA | {"quantization_config": stated})["weight_bytes"]
    assert found == pytest.approx(layer_bytes + 2 * R, abs=1)


@pytest.mark.parametrize(
    ("stated", "types"),
    [
        (QUARK, ("fp8", "fp8", "bf16")),
        (QUARK | {"global_quant_config": {"weight": FP8, "input_tensors": None}}, ("fp8", "bf16", "bf16")),
        (QUARK | {"global_quant_config": {"weight": MXFP4, "input_tensors": FP8}}, ("mxfp4", "fp8", "bf16")),
        (QUARK | {"export": {"kv_cache_group": ["*k_proj", "*v_proj"]}}, ("fp8", "fp8", "fp8")),
        (QUARK | {"export": {"kv_cache_group": []}}, ("fp8", "fp8", "bf16")),
        ({"quant_method": "modelopt", "quant_algo": "W8A16_FP8"}, ("fp8", "bf16", "bf16")),
        (by_torchao("Float8DynamicActivationFloat8WeightConfig"), ("fp8", "fp8", "bf16")),
    ],
)
def test_inputs_and_the_cache_are_narrow_only_where_the_checkpoint_says_so(stated, types):
    assert pm.workload("llm-step", model=LLAMA | {"quantization_config": stated}).types[:3] == types


def test_mlx_quantises_both_ends_and_has_entries_for_single_modules():
    end, usual = 8000 * 1024, {"group_size": 64, "bits": 4}
    all_bytes = (M + 2 * end) * (1 / 2 + 4 / 64) + 2 * (R - 2 * end)
    assert counts(LLAMA | {"quantization": usual})["weight_bytes"] == all_bytes
    own = {"model.layers.0.self_attn.v_proj": usual | {"bits": 6}, "lm_head": False, "model.embed_tokens": True}
    found = counts(LLAMA | {"quantization": usual | own})["weight_bytes"]
    assert found == pytest.approx(all_bytes + K / 4 * 2 / 8 + end * (2 - 1 / 2 - 4 / 64), abs=1)


def test_w4afp8_has_experts_of_four_bits_in_a_model_of_fp8():
    routed = LLAMA | {"model_type": "mixtral", "num_local_experts": 8, "num_experts_per_tok": 2}
    model = routed | {"quantization_config": {"quant_method": "w4afp8"}}
    assert counts(model)["weight_bytes"] == 4 * (A + 8 * F * B4 + 2 * 8 * 1024) + 2 * R
    assert pm.workload("llm-step", model=model).types[:3] == ("int4", "fp8", "bf16")


def test_qwen35s_gptq_table_keeps_all_of_its_attention_wide():
    qwen_27b = {
        "model_type": "qwen3_5_text", "hidden_size": 5120, "intermediate_size": 17408, "num_hidden_layers": 64,
        "num_attention_heads": 24, "num_key_value_heads": 4, "vocab_size": 248320, "linear_num_key_heads": 16,
        "linear_num_value_heads": 48, "linear_key_head_dim": 128, "linear_value_head_dim": 128,
        "quantization_config": GPTQ | {"dynamic": {"-:.*attn.*": {}, "-:.*shared_expert.*": {}}},
    }  # fmt: skip
    found, in_networks = counts(qwen_27b), 64 * 3 * 5120 * 17408
    assert found["weight_bytes"] == 2 * found["model_parameters"] - (2 - B4) * in_networks
    assert found["weight_bytes"] == pytest.approx(28.39e9, abs=0.01e9)


@pytest.mark.parametrize(
    ("stated", "message"),
    [
        (GPTQ | {"dynamic": ["-:.*attn.*"]}, "dynamic must be a table"),
        (GPTQ | {"dynamic": {"-:(": {}}}, "no regular expression"),
        (QUARK | {"layer_quant_config": {"*mlp*": 4}}, "must be a table"),
    ],
)
def test_a_damaged_table_of_modules_is_refused(stated, message):
    with pytest.raises(pm.InputError, match=message):
        load_model(LLAMA | {"quantization_config": stated})
