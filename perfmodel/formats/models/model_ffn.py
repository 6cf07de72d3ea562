"""The feed-forward network of one layer of a model's config."""

from perfmodel.core.errors import InputError
from perfmodel.formats.models.config_fields import Config
from perfmodel.formats.models.model_families import Family
from perfmodel.workloads.llm.layers import Experts, Ffn


def dense_ffn(config: Config, family: Family, hidden: int, place: int, layers: int) -> Ffn:
    ratio = config.ratio("expansion_ratio", 4)
    usual = round(ratio * hidden) if "four times as wide" in family.quirks else None
    own = (key for key in ("dense_intermediate_size", "block_ff_dim") if config.has(key))
    if config.has("mamba_n_heads") and config.get("shared_expert_intermediate_size"):  # Granite 4 has only that one
        own = (key for key in ["shared_expert_intermediate_size"])
    width = config.count(next(own, "intermediate_size"), usual, layer=place)
    if "width counts the gate" in family.quirks:
        width //= 2
    if config.flag("block_auto_adjust_ff_dim"):  # as in Llama's first code
        width = int(config.ratio("block_ffn_dim_multiplier", 1) * int(2 * width / 3))
        width += -width % config.count("block_multiple_of", 256)
    if config.flag("use_double_wide_mlp") and place >= layers - config.count("num_kv_shared_layers", 0, least=0):
        width *= 2
    return Ffn(width, family.gated)


def routed_ffn(config: Config, family: Family, place: int) -> Ffn:
    number, top_k = (config.count(key, layer=place) for key in ("num_local_experts", "num_experts_per_tok"))
    if top_k > number:
        raise InputError(f"num_experts_per_tok ({top_k}) exceeds the number of experts ({number}).")
    key = "moe_intermediate_size" if config.has("moe_intermediate_size") else "intermediate_size"
    width, shared = config.count(key, layer=place), int("one shared expert" in family.quirks)
    shared_width = config.count("n_shared_experts", shared, least=0, layer=place) * width
    shared_width = config.count("shared_expert_intermediate_size", shared_width, least=0)
    if "experts beside" in family.quirks:
        shared_width = config.count("intermediate_size")
    return Ffn(shared_width, family.gated, Experts(number, top_k, width, config.count("moe_latent_size", 0) or None))


def routed_layers(config: Config, family: Family, layers: int) -> list[bool]:
    """Whether each layer has experts."""
    if not config.flag("enable_moe_block", "experts beside" not in family.quirks):
        return [False] * layers
    if config.count("num_local_experts", 0, least=0, layer=0) <= 1:
        if config.count("num_experts_per_tok", 0, least=0) > 1 and not config.has("num_local_experts"):
            raise InputError("num_experts_per_tok is given, but not the number of experts (num_local_experts).")
        return [False] * layers
    first, dense = config.count("first_k_dense_replace", 0, least=0), config.places("mlp_only_layers")
    step, frequency = config.count("decoder_sparse_step", 1), config.get("moe_layer_freq")
    if (kinds := config.for_each_layer("mlp_layer_types", layers)) is not None:
        return [kind != "dense" for kind in kinds]
    if isinstance(frequency, list):
        return list(map(bool, config.for_each_layer("moe_layer_freq", layers) or ()))
    if key := next((key for key in ("moe_layers", "moe_layers_enum") if config.has(key)), None):
        return [place in config.places(key) for place in range(layers)]
    if first > layers:
        raise InputError(f"first_k_dense_replace ({first}) exceeds num_hidden_layers ({layers}).")
    every = config.count("expert_layer_period", config.count("moe_layer_freq", 1))
    offset, last = config.count("expert_layer_offset", 0, least=0), config.get("moe_layer_end_index", -1)
    last = layers if last == -1 else config.count("moe_layer_end_index", least=0)
    return [
        first <= at <= last and at % every == offset and (at + 1) % step == 0 and at not in dense
        for at in range(layers)
    ]
