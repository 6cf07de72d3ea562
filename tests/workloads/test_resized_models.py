"""A model's size that is given as an argument is the same as one that its config states."""

import jax
import jax.numpy as jnp
import pytest

import perfmodel as pm
from perfmodel.studies.designs.study_file import load_study
from perfmodel.tape.function import Taped
from perfmodel.workloads.llm.presets import MODELS

DENSE = {
    "model_type": "llama", "hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32,
    "num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 128, "vocab_size": 32000,
}  # fmt: skip
ROUTED = DENSE | {"model_type": "mixtral", "num_local_experts": 8, "num_experts_per_tok": 2}
KEYS = {
    "hidden": "hidden_size", "intermediate": "intermediate_size", "layers": "num_hidden_layers",
    "kv_heads": "num_key_value_heads", "experts": "num_local_experts",
}  # fmt: skip
SIZES = {"hidden": 3072, "intermediate": 4096, "layers": 20, "kv_heads": 4}
WORK = {
    "llm-step": {"batch": 16, "tp": 8, "pp": 2},
    "llm-batch": {"batch": 4, "draft_tokens": 2},
    "llm-serving": {"concurrency": 32},
    "llm-training": {"devices": 8, "tp": 2, "cp": 2, "sharding": "zero3"},
}


def results(work):
    chip = pm.load_chip("h200")
    found = Taped(lambda each: pm.predict(chip, each))(work)
    return float(found.time_s), float(found.memory_needed_bytes), float(found.energy_j)


@pytest.mark.parametrize("name", WORK)
@pytest.mark.parametrize(("config", "sizes"), [(DENSE, SIZES), (ROUTED, SIZES | {"experts": 16})])
def test_given_sizes_cost_what_the_config_with_those_sizes_does(name, config, sizes):
    given = pm.workload(name, model=config, **sizes, **WORK[name])
    stated = pm.workload(name, model=config | {KEYS[key]: each for key, each in sizes.items()}, **WORK[name])
    assert results(given) == pytest.approx(results(stated), rel=1e-4)
    assert given.exact_counts() == stated.exact_counts()


@pytest.mark.parametrize("model", ["deepseek-v3", "gpt-oss-120b", "qwen3.5-397b-a17b", "glm-5"])
def test_a_models_own_sizes_change_nothing(model):
    work = pm.workload("llm-step", model=model, batch=8, tp=8)
    assert results(work.replace(work.sizes())) == pytest.approx(results(work), rel=1e-4)
    assert work.replace(work.sizes()).exact_counts()["model_parameters"] == MODELS[model].parameters


@pytest.mark.parametrize("name", WORK)
@pytest.mark.parametrize("size", ["layers", "experts", "intermediate"])
def test_one_size_alone_can_be_traced_beside_a_large_models_other_sizes(name, size):
    work = pm.workload(name, model="kimi-k2.5")
    given = work.replace({size: work.sizes()[size]})
    counted = Taped(lambda each: each.size_metrics())(given)["model_parameters"]
    assert counted == pytest.approx(MODELS["kimi-k2.5"].parameters, rel=1e-5)
    assert "model_parameters" in jax.eval_shape(pm.predict, pm.load_chip("h200"), given).metrics


def test_a_range_of_widths_takes_multiples_of_128():
    study = {"chip": "h200", "workload": {"name": "llm-step", "model": "llama-3-8b"}}
    axes = load_study(study | {"vary": {"workload.hidden": {"from": 2000, "to": 2400}}}).axes
    assert axes == {"workload.hidden": (2048, 2176, 2304)}


def test_leading_dense_layers_keep_their_number():
    kinds = [pm.workload("llm-step", model="deepseek-v3", layers=each).exact_decoder.layer_kinds for each in (2, 100)]
    assert [[kind.number for kind in each] for each in kinds] == [[2, 0], [3, 97]]


def test_gradients_in_sizes_follow_real_steps():
    chip, work = pm.load_chip("rebel100"), pm.workload("llm-step", model="mixtral-8x7b", batch=32, context_tokens=8192)
    sizes = {name: jnp.float32(work.sizes()[name]) for name in KEYS}

    def log_time(values):
        return jnp.log(pm.predict(chip, work.replace(values)).time_s)

    both = jax.jit(jax.value_and_grad(log_time))
    slopes = both(sizes)[1]
    for name, value in sizes.items():
        up, down = (both(sizes | {name: value * factor})[0] for factor in (1.25, 0.75))
        assert 0 < slopes[name] * value == pytest.approx(float(up - down) / 0.5, rel=0.2)


@pytest.mark.parametrize(
    ("model", "sizes", "message"),
    [
        ("llama-3-8b", {"experts": 4}, "this model is dense"),
        ("llama-3-8b", {"kv_heads": 5}, "must divide the model's 32 query heads"),
        ("llama-3-8b", {"layers": 2, "pp": 4}, "must not exceed the model's 2 layers"),
        ("deepseek-v3", {"kv_heads": 8}, "latent cache"),
        ("mixtral-8x7b", {"experts": 1}, "at least the 2 that each token picks"),
        ("mixtral-8x7b", {"experts": 4, "moe_ep": 8}, "must not exceed the 4 experts"),
    ],
)
def test_a_size_that_the_model_cannot_have_is_refused(model, sizes, message):
    with pytest.raises(pm.InputError, match=message):
        pm.workload("llm-step", model=model, **sizes)


def test_a_study_varies_the_shape_under_a_limit_on_parameters():
    study = {
        "chip": "h200",
        "workload": {"name": "llm-step", "model": "llama-3-8b"},
        "vary": {"workload.layers": [16, 32, 64], "workload.kv_heads": [5, 8]},
        "goal": {"minimize": "time_s", "limits": {"model_parameters": {"at_least": 8e9}}, "allow_unbuildable": True},
    }
    best = pm.sweep(study).best[0]
    assert (best["workload.layers"], best["workload.kv_heads"]) == (32, 8)
    assert best["model_parameters"] == pytest.approx(8_030_261_248)  # Meta's count for Llama 3 8B


def test_a_parameter_map_takes_a_workloads_arguments():
    work = pm.workload("llm-step", model="llama-3-8b", batch=4)
    space = pm.ParameterMap("h200", {"workload.layers": (8, 72), "workload.batch": None, "compute.cores": None}, work)
    start = space.to_workload(space.to_vector(), whole=True)
    assert (start.layers, start.batch, space.to_chip(space.to_vector(), whole=True).compute.cores) == (32, 4, 132)
    assert space.to_workload(jnp.zeros(3)).layers == pytest.approx(24)  # the geometric mean of its bounds
    with pytest.raises(pm.InputError, match="give one: workload="):
        pm.ParameterMap("h200", ["workload.batch"])
