"""A GGUF file as a model: a config from its settings, and each part's format from its tensors' sizes."""

import dataclasses
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from perfmodel.core.dtypes import nearest_gguf_type
from perfmodel.core.errors import InputError, quoted
from perfmodel.formats.models.gguf_header import Header, Tensor
from perfmodel.workloads.llm.decoder import Checkpoint, Decoder
from perfmodel.workloads.llm.layers import Format

_SAME_NAME = "llama qwen2 qwen3 gemma gemma2 gemma3 phi3 granite granitemoe olmo2 olmoe glm4 starcoder2 smollm3"
_MODEL_TYPES = {name: name for name in _SAME_NAME.split()} | {
    "qwen2moe": "qwen2_moe", "qwen3moe": "qwen3_moe", "gpt-oss": "gpt_oss", "mistral3": "mistral",
    "command-r": "cohere",
}  # fmt: skip
_FIELDS = {
    "embedding_length": "hidden_size",
    "block_count": "num_hidden_layers",
    "context_length": "max_position_embeddings",
    "feed_forward_length": "intermediate_size",
    "attention.head_count": "num_attention_heads",
    "attention.head_count_kv": "num_key_value_heads",
    "attention.key_length": "head_dim",
    "attention.sliding_window": "sliding_window",
    "expert_count": "num_local_experts",
    "expert_used_count": "num_experts_per_tok",
    "expert_feed_forward_length": "moe_intermediate_size",
    "expert_shared_feed_forward_length": "shared_expert_intermediate_size",
}
_PARTS = {
    "embedding": r"token_embd\.",
    "lm_head": r"output\.",
    "router": r"blk\.\d+\.ffn_gate_inp",
    "experts": r"blk\.\d+\.ffn_\w+_exps\.weight",
    "ffn": r"blk\.\d+\.ffn_\w+\.weight",
    "attention": r"blk\.\d+\.attn_\w+\.weight",
}
_TYPES = {0: "fp32", 1: "fp16", 30: "bf16", 2: "q4_0", 8: "q8_0", 39: "mxfp4"}
"""By ggml's numbers. Any other type is timed as the nearest of ours, with its own bytes."""
_ADVICE = "Give the config.json or the Hugging Face id of the model that it was made from, and weight_dtype."


def config_of(header: Header) -> dict[str, Any]:
    architecture, shapes = str(header.settings.get("general.architecture")), {e.name: e.shape for e in header.tensors}
    if architecture not in _MODEL_TYPES or not shapes.get("token_embd.weight"):
        raise InputError(f"has the architecture {quoted(architecture)}, whose settings we do not read. {_ADVICE}")
    stated = {ours: header.settings.get(f"{architecture}.{theirs}") for theirs, ours in _FIELDS.items()}
    return {name: value for name, value in stated.items() if value} | {
        "model_type": _MODEL_TYPES[architecture],
        "vocab_size": shapes["token_embd.weight"][-1],
        "tie_word_embeddings": "output.weight" not in shapes,
    }


def with_stored_formats(model: Decoder, header: Header) -> Decoder:
    """Each part has its mean bytes in the file, as mixes such as Q4_K_M differ from layer to layer."""
    if abs((held := sum(each.elements for each in header.tensors)) / model.parameters - 1) > 0.01:
        raise InputError(f"holds {held:,} parameters, but its settings describe {model.parameters:,}. {_ADVICE}")
    by_part = defaultdict[str, list[Tensor]](list)
    for each in (tensor for tensor in header.tensors if len(tensor.shape) > 1):
        by_part[next((part for part, name in _PARTS.items() if re.match(name, each.name)), "")].append(each)
    formats = {part: _format(own) for part, own in by_part.items()}
    layers = {
        layer: layer._replace(stored=tuple(formats.get(each.part) for each in layer.matrices(model.hidden)))
        for layer, _, _ in model.layer_kinds
    }
    main = formats[max(by_part, key=lambda part: (part in ("ffn", "experts"), sum(e.elements for e in by_part[part])))]
    checkpoint = Checkpoint(main, None, formats.get("lm_head", formats.get("embedding")), formats.get("embedding"))
    return dataclasses.replace(model, layers=tuple(layers[each] for each in model.layers), checkpoint=checkpoint)


def _format(tensors: Sequence[Tensor]) -> Format:
    elements = Counter[int]()
    for each in tensors:
        elements[each.type_number] += each.elements
    weight_bytes = sum(each.size_bytes for each in tensors) / max(elements.total(), 1)
    weights = _TYPES.get(elements.most_common(1)[0][0]) or nearest_gguf_type(weight_bytes)
    return Format(weights, "fp16" if weights == "fp16" else "bf16", weight_bytes)
