"""A model's parameters that are in none of its matrices: norms, biases, convolutions and further tables."""

from collections import Counter
from collections.abc import Sequence

from perfmodel.formats.models.config_fields import Config
from perfmodel.formats.models.model_families import Family
from perfmodel.formats.models.model_recurrence import read_recurrence
from perfmodel.workloads.llm.layers import Ffn, Heads, Layer


def small_parameters(config: Config, family: Family, hidden: int, vocab: int, layers: Sequence[Layer]) -> int:
    """Like the makers' own counts, it leaves out DeepSeek's routing corrections."""
    biases = {*family.biases, *family.stated_biases * config.flag("attention_bias"), *["ffn"] * config.flag("mlp_bias")}
    norm = hidden * (1 + family.norm_biases)
    total = norm + vocab * ("lm_head" in biases)
    if family.learned_positions:
        total += config.count("max_position_embeddings") * hidden
    for layer, copies in Counter(layers).items():
        parts = bool(layer.heads or layer.recurrent) + bool(layer.ffn)
        own = norm * (family.layer_norms if parts == 2 else parts)
        own += _of_attention(config, family, hidden, layer.heads, biases) if layer.heads else 0
        own += _of_ffn(config, family, hidden, layer.ffn, biases) if layer.ffn else 0
        own += read_recurrence(config, family, hidden)[1] if layer.recurrent else 0
        own += layer.input_width and layer.input_width * config.count("vocab_size_per_layer_input", vocab) + hidden
        total += copies * own
    # Gemma 3n and DeepSeek-V4 carry several copies of the residual stream, and mix them with small matrices.
    streams, mixed = config.count("altup_num_inputs", 1), config.count("hc_mult", 0, least=0)
    total += 2 * (streams - 1) * hidden**2 + len(layers) * 2 * config.count("laurel_rank", 0, least=0) * hidden
    return total + (2 * len(layers) * (2 + mixed) + 1) * mixed**2 * hidden


def _of_attention(config: Config, family: Family, hidden: int, heads: Heads, biases: set[str]) -> int:
    qk_norm = family.qk_norm
    if config.flag("use_qk_norm") and "norms have no weights" not in family.quirks:
        qk_norm = "layer" if config.get("qk_norm_type") == "per_layer" else "head"
    total = {None: 0, "head": 2 * heads.dim, "layer": (heads.queries + heads.kv) * heads.dim}[qk_norm]
    total += heads.queries * family.sinks + (2 * heads.indexer.dim if heads.indexer and heads.indexer.heads else 0)
    if heads.latent is not None:
        total += (heads.latent.q_rank or 0) + heads.latent.kv_rank
    return total + ("qkv" in biases) * heads.matrices(hidden)[0].outputs + ("out" in biases) * hidden


def _of_ffn(config: Config, family: Family, hidden: int, ffn: Ffn, biases: set[str]) -> int:
    ups = 1 + ffn.gated
    if ffn.experts is None:
        return ("ffn" in biases) * (ups * ffn.width + hidden)
    each_expert = ("ffn" in biases) * (ups * ffn.experts.width + hidden)
    each_expert += config.flag("use_routing_bias") or ("router" in biases and "ffn" in biases)
    return ffn.experts.number * each_expert + hidden * bool(ffn.width and "gated shared expert" in family.quirks)
