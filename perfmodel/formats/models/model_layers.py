"""The layers that a model's config describes: which mixer and which feed-forward network each has."""

from typing import Any

from perfmodel.core.errors import InputError, quoted
from perfmodel.formats.documents import as_table
from perfmodel.formats.models.config_fields import Config
from perfmodel.formats.models.model_attention import read_heads
from perfmodel.formats.models.model_families import Family
from perfmodel.formats.models.model_ffn import dense_ffn, routed_ffn, routed_layers
from perfmodel.formats.models.model_recurrence import read_recurrence
from perfmodel.workloads.llm.layers import Ffn, Heads, Layer

MOST_LAYERS = 4096
_KINDS_BY_NAME = {
    "full": "full_attention attention global * deepseek_sparse_attention indexed_attention minimax_m3_sparse",
    "local": "sliding_attention chunked_attention local compressed_sparse_attention heavily_compressed_attention",
    "recurrent": "linear_attention mamba conv M",
    "both": "hybrid",
    "dense": "mlp -",
    "routed": "moe E",
}
_KINDS = {name: kind for kind, names in _KINDS_BY_NAME.items() for name in names.split()}


def read_layers(config: Config, family: Family, hidden: int) -> tuple[Layer, ...]:
    listed = config.get("layers_block_type") or config.get("hybrid_override_pattern")
    layers = config.count("num_hidden_layers", len(listed) if isinstance(listed, list | str) else None)
    if layers > MOST_LAYERS:
        raise InputError(f"num_hidden_layers is {layers:,}, and the limit is {MOST_LAYERS:,}.")
    if (blocks := config.for_each_layer("block_configs", layers)) is not None:
        return tuple(_searched_layer(config, hidden, as_table("block_configs", block)) for block in blocks)
    kinds, routed, found = _kinds(config, family, layers), routed_layers(config, family, layers), []
    is_single = not {"one part a layer", "recurrence alone"}.isdisjoint(family.quirks)
    for place, kind in enumerate(kinds):
        attends, recurs = kind in ("full", "local", "both"), kind in ("recurrent", "both")
        own = config.of_layer(place)
        heads = read_heads(own, family, hidden, place, layers, local=kind == "local") if attends else None
        ffn = None
        if kind == "routed" or (routed[place] and not is_single):
            ffn = routed_ffn(own, family, place)
        elif kind == "dense" or not is_single:
            ffn = dense_ffn(own, family, hidden, place, layers)
        recurrent = read_recurrence(config, family, hidden)[0] if recurs else None
        found.append(Layer(heads, ffn, recurrent, config.count("hidden_size_per_layer_input", 0, least=0)))
    return tuple(found)


def _kinds(config: Config, family: Family, layers: int) -> list[str]:
    """For each layer, a key of `_KINDS_BY_NAME`."""
    if "recurrence alone" in family.quirks or "recurrence beside attention" in family.quirks:
        return ["recurrent" if "recurrence alone" in family.quirks else "both"] * layers
    if isinstance(pattern := config.get("hybrid_override_pattern"), str) and not config.has("layers_block_type"):
        if len(pattern) != layers:
            raise InputError(f"hybrid_override_pattern must have a letter for each of the {layers} layers.")
        return [_kind("hybrid_override_pattern", letter) for letter in pattern]
    for key in ("layers_block_type", "layer_types", "attention_layers"):
        if (names := config.for_each_layer(key, layers)) is not None:
            kinds = [_kind(key, name) for name in names]
            if "local" in kinds and not (config.get("sliding_window") or config.get("attention_chunk_size")):
                raise InputError(
                    f"{key} has {names[kinds.index('local')]}, but sliding_window is missing. Give its size."
                )
            return kinds
    if (full := _attention_among_recurrences(config, family, layers)) is not None:
        return ["full" if place in full else "recurrent" for place in range(layers)]
    return ["local" if each else "full" for each in _windowed(config, family, layers)]


def _kind(key: str, name: Any) -> str:
    if str(name) not in _KINDS:
        raise InputError(f"{key} has layers of type {quoted(name)}, which we do not model.")
    return _KINDS[name]


def _attention_among_recurrences(config: Config, family: Family, layers: int) -> list[int] | range | None:
    if config.has("linear_attn_config.full_attn_layers"):
        return [place for place in range(layers) if place + 1 in config.places("linear_attn_config.full_attn_layers")]
    if config.has("full_attention_interval"):
        return range(config.count("full_attention_interval") - 1, layers, config.count("full_attention_interval"))
    if config.has("attn_layer_period"):
        return range(config.count("attn_layer_offset", 0, least=0), layers, config.count("attn_layer_period"))
    if config.has("full_attn_idxs"):
        return config.places("full_attn_idxs")
    return config.places("attn_layer_indices") if family.recurrence else None


def _windowed(config: Config, family: Family, layers: int) -> list[bool]:
    if (pattern := config.for_each_layer("hybrid_layer_pattern", layers)) is not None:
        return list(map(bool, pattern))
    if config.get("attention_chunk_size") and config.get("no_rope_layers"):
        return list(map(bool, config.for_each_layer("no_rope_layers", layers) or ()))
    has_window = config.get("sliding_window") and config.flag("use_sliding_window", True)
    if not (has_window or config.get("attention_chunk_size")):
        return [False] * layers
    if isinstance(letters := config.get("sliding_window_pattern"), str) and letters and set(letters) <= set("LG"):
        return [letters[place % len(letters)] == "L" for place in range(layers)]
    if period := config.count("sliding_window_pattern", family.window_period or 0):
        first = int("first layer has no window" in family.quirks)
        return [place >= first and (place + 1) % period != 0 for place in range(layers)]
    return [place >= config.count("max_window_layers", 0, least=0) for place in range(layers)]


def _searched_layer(config: Config, hidden: int, block: dict[str, Any]) -> Layer:
    """Nemotron-NAS gives each layer its own heads and width, and leaves some parts out."""
    attention, ffn = (Config(as_table(f"block_configs' {key}", block.get(key))) for key in ("attention", "ffn"))
    if attention.flag("replace_with_linear") or ffn.flag("replace_with_linear"):
        raise InputError("block_configs has layers with replace_with_linear, which we do not model.")
    queries, heads, width = config.count("num_attention_heads"), None, 0
    if not attention.flag("no_op"):
        kv = max(queries // attention.count("n_heads_in_group"), 1)
        heads = Heads(
            queries, kv, config.count("head_dim", hidden // queries), attention.count("window_length", 0) or None
        )
    if not ffn.flag("no_op"):
        width = int(2 * ffn.ratio("ffn_mult", 4) * hidden / 3)
    return Layer(heads, Ffn(width + -width % 256) if width else None)
