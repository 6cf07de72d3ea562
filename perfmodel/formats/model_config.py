"""Reads a Hugging Face `config.json`. What the model would time wrongly is refused by name."""

from pathlib import Path
from typing import Any

from perfmodel.components.fields import Quantity
from perfmodel.errors import InputError, located, quoted
from perfmodel.formats.documents import as_table, as_text, find, read_json
from perfmodel.formats.values import read_value
from perfmodel.workloads.common import LARGEST_COUNT
from perfmodel.workloads.decoder import MODELS, Decoder

_UNMODELLED = {
    "a mixture of experts": ("num_local_experts", "num_experts", "n_routed_experts", "moe_num_experts"),
    "latent attention": ("kv_lora_rank",),
    "chunked attention": ("attention_chunk_size",),
    "an encoder": ("is_encoder_decoder", "cross_attention_layers"),
    "state-space layers": ("mamba_d_state", "ssm_state_size", "state_size"),
    "layers of differing shapes": ("block_configs",),
    "GPT-2's layout": ("n_embd",),
}
# Config files don't state these two; they are fixed in each family's code.
_QKV_BIAS_FAMILIES = ("qwen2",)
_QK_NORM_FAMILIES = ("qwen3",)
_KNOWN_FAMILIES = ("llama", "mistral", "phi3", *_QKV_BIAS_FAMILIES, *_QK_NORM_FAMILIES)


def load_model(model: object, beside: Path = Path()) -> Decoder:
    """A preset by name, a `config.json`, or the folder that holds one."""
    if isinstance(model, str) and model.lower() in MODELS:
        return MODELS[model.lower()]
    path = find("model", model, dict.fromkeys(MODELS, Path()), beside)
    if path.is_dir():
        path /= "config.json"
    document = read_json(path)
    with located(path):
        config = as_table("a model's config", document)
        if "text_config" in config:
            config |= as_table("text_config", config["text_config"])
        name = path.resolve().parent.name if path.name == "config.json" else path.stem
        return _decoder(
            as_text("the file's name", name), {key: value for key, value in config.items() if value is not None}
        )


def _decoder(name: str, config: dict[str, Any]) -> Decoder:
    _refuse_unmodelled(config)
    hidden, q_heads = _count(config, "hidden_size"), _count(config, "num_attention_heads")
    kv_heads = _count(config, "num_key_value_heads", q_heads)
    if q_heads % kv_heads:
        raise InputError(f"num_attention_heads ({q_heads}) must be a multiple of num_key_value_heads ({kv_heads}).")
    if "head_dim" not in config and hidden % q_heads:
        raise InputError(f"hidden_size ({hidden}) is no multiple of num_attention_heads ({q_heads}). Add head_dim.")
    head_dim, ffn_width = _count(config, "head_dim", hidden // q_heads), _count(config, "intermediate_size")
    family = str(config.get("model_type", "")).split("_")[0]
    extras = 2 * head_dim if family in _QK_NORM_FAMILIES else 0
    if _flag(config, "attention_bias") or family in _QKV_BIAS_FAMILIES:
        extras += (q_heads + 2 * kv_heads) * head_dim + (0 if family in _QKV_BIAS_FAMILIES else hidden)
    if _flag(config, "mlp_bias"):
        extras += 2 * ffn_width + hidden
    return Decoder(
        name, _count(config, "num_hidden_layers"), hidden, q_heads, kv_heads, head_dim, ffn_width,
        vocab=_count(config, "vocab_size"),
        tied_embeddings=_flag(config, "tie_word_embeddings"),
        max_tokens=_count(config, "max_position_embeddings") if "max_position_embeddings" in config else None,
        layer_extras=extras,
        notes=_notes(config, family),
    )  # fmt: skip


def _refuse_unmodelled(config: dict[str, Any]) -> None:
    found = [f"{feature} ({key})" for feature, keys in _UNMODELLED.items() for key in keys if config.get(key)]
    layer_types = config.get("layer_types", [])
    if not isinstance(layer_types, list) or any(kind != "full_attention" for kind in layer_types):
        found.append("layers other than full attention (layer_types)")
    elif config.get("sliding_window") and not layer_types and _flag(config, "use_sliding_window", True):
        window = _count(config, "sliding_window")
        if window < _count(config, "max_position_embeddings", window + 1):
            found.append("a sliding window (sliding_window)")
    for key in ("hidden_act", "hidden_activation"):
        if str(config.get(key, "silu")).strip().lower() not in ("silu", "swish", "swiglu"):
            found.append(f"a feed-forward network other than SwiGLU ({key} is {quoted(config[key])})")
    if found:
        raise InputError(
            f"this model has {' and '.join(found)}, which llm-step does not model: it takes dense decoders "
            "with full attention. Describe the work with the operators workload instead."
        )


def _notes(config: dict[str, Any], family: str) -> tuple[str, ...]:
    notes = []
    if family not in _KNOWN_FAMILIES:
        notes.append(f"model_type {quoted(config.get('model_type'))} is read as having Llama's layout.")
    if "quantization_config" in config:
        notes.append("The config's quantization_config is not read: weight_dtype alone sets the type of the weights.")
    if "vision_config" in config:
        notes.append("Only the language model is counted, not the vision tower.")
    return tuple(notes)


def _count(config: dict[str, Any], key: str, default: int | None = None) -> int:
    if key not in config:
        _refuse_other_spelling(config, key)
        if default is None:
            raise InputError(f"{key} is missing. Is this a decoder's config.json?")
        return default
    spec = Quantity("count", "parts of the model", 1, LARGEST_COUNT)
    return int(read_value(key, config[key], spec))


def _flag(config: dict[str, Any], key: str, default: bool = False) -> bool:
    _refuse_other_spelling(config, key)
    value = config.get(key, default)
    if not isinstance(value, bool):
        raise InputError(f"{key} must be true or false, not {quoted(value)}.")
    return value


def _refuse_other_spelling(config: dict[str, Any], key: str) -> None:
    """Configs hold many keys that don't matter here, so a near miss would otherwise fall back on a default."""
    for other in config:
        if other != key and "".join(filter(str.isalnum, other.lower())) == key.replace("_", ""):
            raise InputError(f"{quoted(other)} must be spelt {key}.")
