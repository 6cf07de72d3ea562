"""The recurrent mixers of a model's config, each with its parameters that are in no matrix."""

import math

from perfmodel.core.errors import InputError, quoted
from perfmodel.formats.models.config_fields import Config
from perfmodel.formats.models.model_families import Family
from perfmodel.workloads.llm.layers import Recurrent

DELTA_OPS, MAMBA_OPS = 7, 5
"""For each element of the state and each token: decay it, correct or add to it, and read it out."""
_IS_FP32 = {"float32": True, "bfloat16": False, "float16": False}


def read_recurrence(config: Config, family: Family, hidden: int) -> tuple[Recurrent, int]:
    if config.has("linear_attn_config.head_dim"):
        return _kimi_delta(config)
    if family.recurrence == "delta" or config.has("linear_num_value_heads"):
        return _gated_delta(config)
    if config.has("conv_L_cache"):
        taps = config.count("conv_L_cache")
        return Recurrent(3 * hidden, hidden, (taps - 1) * hidden, 2 * (taps + 1) * hidden), taps * hidden
    if family.recurrence is None:
        raise InputError("has layers without attention, whose mixer we know only for other values of model_type.")
    return _mamba(config, hidden) if family.recurrence == "mamba" else _mamba2(config, family, hidden)


def _fp32_elements(config: Config, state: int, *, by_default: bool = False) -> int:
    """Return how many of the `state` elements a server keeps in 32 bits.

    As in vLLM, a state has the model's type unless the config names another. Nemotron-H and Kimi's delta
    attention default to 32 bits. A convolution's state always has the model's type.
    """
    stated = str(config.get("mamba_ssm_dtype", "auto"))
    if stated != "auto" and stated not in _IS_FP32:
        raise InputError(f"the recurrent state's type must be one of {', '.join(_IS_FP32)}, not {quoted(stated)}.")
    return state * _IS_FP32.get(stated, by_default)


def _gated_delta(config: Config) -> tuple[Recurrent, int]:
    """Yang et al., 2024, as in Qwen3-Next: a matrix of state for each value head."""
    key_heads, heads = (config.count(f"linear_num_{side}_heads") for side in ("key", "value"))
    key_dim, value_dim = (config.count(f"linear_{side}_head_dim") for side in ("key", "value"))
    taps, inner = config.count("linear_conv_kernel_dim", 4), heads * value_dim
    convolved, state = 2 * key_heads * key_dim + inner, inner * key_dim
    mixer = Recurrent(convolved + inner + 2 * heads, inner, state + (taps - 1) * convolved, DELTA_OPS * state)
    return mixer._replace(fp32_elements=_fp32_elements(config, state)), taps * convolved + 2 * heads + value_dim


def _kimi_delta(config: Config) -> tuple[Recurrent, int]:
    """Kimi Linear's, whose decay and gate come through a rank of one head."""
    heads, dim, taps = (
        config.count(f"linear_attn_config.{key}") for key in ("num_heads", "head_dim", "short_conv_kernel_size")
    )
    inner, is_full = heads * dim, config.flag("linear_attn_config.use_full_rank_gate")
    projected, ranks = 3 * inner + heads + dim + (inner if is_full else dim), ((dim, inner),) * (2 - is_full)
    fp32_elements = _fp32_elements(config, inner * dim, by_default=True)
    mixer = Recurrent(projected, inner, inner * (dim + 3 * (taps - 1)), DELTA_OPS * inner * dim, ranks, fp32_elements)
    return mixer, (3 * taps + 1) * inner + heads + dim


def _mamba(config: Config, hidden: int) -> tuple[Recurrent, int]:
    """Gu and Dao, 2023."""
    inner, size, taps = (
        round(config.ratio("expand", 2) * hidden),
        config.count("ssm_state_size"),
        config.count("conv_kernel", 4),
    )
    rank = math.ceil(hidden / 16) if config.get("time_step_rank", "auto") == "auto" else config.count("time_step_rank")
    ranks, fp32_elements = ((inner, rank + 2 * size), (rank, inner)), _fp32_elements(config, inner * size)
    mixer = Recurrent(2 * inner, inner, inner * (size + taps - 1), MAMBA_OPS * inner * size, ranks, fp32_elements)
    return mixer, inner * (size + taps + 3)


def _mamba2(config: Config, family: Family, hidden: int) -> tuple[Recurrent, int]:
    """Dao and Gu, 2024. A model with nothing else gives its heads under attention's names."""
    heads = config.count("num_attention_heads" if "recurrence alone" in family.quirks else "mamba_num_heads")
    inner = config.count("mamba_d_ssm", round(config.ratio("expand", 2) * hidden))
    if "one part a layer" in family.quirks:
        inner = heads * config.count("mamba_head_dim")
    size, taps = config.count("ssm_state_size"), config.count("conv_kernel", 4)
    convolved = inner + 2 * config.count("n_groups", 1) * size
    config.read |= {"head_dim", "mamba_head_dim", "mamba_d_head", "time_step_rank"}  # they follow from the others
    mixer = Recurrent(inner + convolved + heads, inner, inner * size + (taps - 1) * convolved, MAMBA_OPS * inner * size)
    mixer = mixer._replace(fp32_elements=_fp32_elements(config, inner * size))
    return mixer, (taps + config.flag("use_conv_bias", True)) * convolved + 3 * heads + inner
