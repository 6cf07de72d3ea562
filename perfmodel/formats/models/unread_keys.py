"""Refuses a config that is no decoder's, or that has a key which may shape its layers and which no reader took."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from perfmodel.core.errors import InputError, quoted
from perfmodel.formats.models.config_fields import Config

EXPORT_ADVICE = "Export the model, with torch.export or as ONNX, and predict it with the workload graph."
_ENCODER_TYPES = re.compile(
    r".*bert.*|electra|mpnet|esm|new|gte|longformer|big_bird|roformer|xlm.*|xmod|xlnet|ernie|funnel|luke|rembert|data2vec.*"
    r"|clip.*|siglip.*|vit.*|dinov.*|wav2vec2.*|.*bidirec.*"
)
_ENCODER_CLASSES = re.compile(r".*(ForMaskedLM|EncoderModel)")
_SHAPING = re.compile(
    r"(^|[._])(dims?|sizes?|heads?|layers?|experts?|rank|width|window|ratios?|state|kernel|groups?|topk|hidden|ffn|mlp|moe"
    r"|kv|channels|mult|multiple|multipliers|pattern|interval|period|shared?|lora|blocks?|cycles|steps|loops?|streams"
    r"|experts|latent|expand|expansion|repeats?|n|num|d)($|[._])"
)
_SHAPING_FLAGS = re.compile(r"(^|_)(gated?|glu|shared?|latent|mla|moe|linear|sparse|lora|recurrent|mamba|ssm|cla)($|_)")
_HARMLESS = re.compile(
    r"""token_(id|index)|dropout|pdrop|_eps|epsilon|loss|rope|rotary|yarn|mtp|nextn|beam|return_sequences|ngram_size
    |vision|image|img_|video|audio|mm_|projector|pixel|patch|labels|logit|init|^ep_size|^tp_|_tp_|parallel|pad_vocab|unpadded
    |^n_ctx|chunk_size_feed|^(mamba_)?chunk_size|^(n_|topk_|num_expert_)group$|max_window_layers|num_hash_layers|sinkhorn
    |divisible|multiple_of|time_step|scale|_multiplier|cache_|_cache$|prefill|norm|router_|capacity|sparsity|active_idx
    |layer_id|^num_codebooks$|block_dim|block_ff_dim|^conv_dim|compress_rates|attn_res_block_size|kda_layers|attention_types
    |sparse_(disable|init|local|score)|jitter|mup_|dim_model_base|summary|^ratio|pruned|_bias|mlp_expansion_factor|swiglu
    |2label|2id|act_fn|ffn_config.hidden_size|fp32|neg_eigval""",
    re.VERBOSE,
)
_OF_ABSENT_PARTS = re.compile(
    r"intermediate_size\w*|\w*experts?(_\w+)?|moe_\w+|\w*sliding_window\w*|attention_chunk_size|\w*global_\w+|swa_\w+"
    r"|vocab_size_per_layer_input|first_k_dense_replace|decoder_sparse_step|mlp_(only_layers|layer_types)|\w*layer_types"
    r"|full_attention_interval|full_attn_idxs|attn_layer_(period|offset|indices)|hybrid_\w+_pattern|expert_layer_\w+"
    r"|num_(key_value|attention)_heads|attention_other_setting\.\w+|q_lora_rank|qk_\w*head_dim"
)
"""Keys that the readers take only where the model has such layers, or where no list of layers overrides them."""


def refuse_encoders(fields: Mapping[str, Any]) -> None:
    classes = fields.get("architectures")
    names = [str(each) for each in classes] if isinstance(classes, list) else []
    crossing = (
        "is_encoder_decoder",
        "add_cross_attention",
        "cross_attention_layers",
        "encoder_layers",
        "num_decoder_layers",
    )
    if key := next((key for key in crossing if fields.get(key)), None):
        raise InputError(f"this model attends to an encoder ({key}), so it is no plain decoder. {EXPORT_ADVICE}")
    is_bidirectional = fields.get("use_bidirectional_attention") in (True, "all") or fields.get("is_causal") is False
    is_encoder = _ENCODER_TYPES.fullmatch(str(fields.get("model_type"))) or any(map(_ENCODER_CLASSES.fullmatch, names))
    if is_bidirectional or is_encoder:
        raise InputError(
            f"model_type {quoted(fields.get('model_type'))} is an encoder, and has no cache. {EXPORT_ADVICE}"
        )


def refuse_unread(config: Config, keys: Iterable[str], *, is_known: bool) -> None:
    """`keys` are the language model's own. In a family that we know, a flag changes nothing that we have not read."""
    own, unread = set(keys), []
    if any(each != 1 for each in config.places("attn_type_list")):
        raise InputError(f"attn_type_list has layers of lightning attention, which we do not model. {EXPORT_ADVICE}")
    for key, value in config.fields.items():
        if key in config.read or key.partition(".")[0] not in own or _HARMLESS.search(key) or not value:
            continue
        name = key.rpartition(".")[2]
        if isinstance(value, bool):
            unread += [key] * bool(not is_known and _SHAPING_FLAGS.search(name))
        elif (
            _SHAPING.search(name)
            and not _OF_ABSENT_PARTS.fullmatch(key)
            and (not isinstance(value, str) or "pattern" in key)
        ):
            unread.append(key)
    if unread:
        listed = ", ".join(f"{quoted(key)[1:-1]} ({quoted(config.fields[key])[:40]})" for key in unread[:8])
        raise InputError(f"we do not understand {listed}, which may shape the model's layers. {EXPORT_ADVICE}")
