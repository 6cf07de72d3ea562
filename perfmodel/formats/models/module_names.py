"""The names under which checkpoints store our matrices, and the lists in which they pick some out."""

import fnmatch
import re
from collections.abc import Sequence

from perfmodel.errors import InputError, quoted
from perfmodel.workloads.llm.layers import Matrix

HEAD_PATHS = ("lm_head", "head", "output_layer", "embed_out")
_ROOTS = (
    "",
    "model.",
    "model.language_model.",
    "language_model.model.",
    "language_model.",
    "backbone.",
    "transformer.",
)
_ROOT = re.compile(r"^((language_model|model|backbone|transformer)\.)+")
_NESTED_REPEAT = re.compile(r"\([^)]*[*+|][^)]*\)[*+{]")
_MOST_REPEATS = 5

_ATTENTION, _FFN = "self_attn attn self_attention attention mixer", "mlp feed_forward ffn block_sparse_moe moe mixer"
_PLACES = {
    "qkv": (_ATTENTION, "q_proj qkv_proj query_key_value"),
    "latent_down": (_ATTENTION, "kv_a_proj_with_mqa wq_a"),
    "q_up": (_ATTENTION, "q_b_proj q_proj wq_b"),
    "kv_up": (_ATTENTION, "kv_b_proj"),
    "attention_gate": (_ATTENTION, "g_proj"),
    "compressor": (_ATTENTION, "compressor.wkv"),
    "index_queries": (_ATTENTION, "indexer.wq_b"),
    "index_keys": (_ATTENTION, "indexer.wk"),
    "attention_down": (_ATTENTION, "wo_a"),
    "attention_out": (_ATTENTION, "o_proj wo_b"),
    "mixer_out": ("linear_attn mixer mamba self_attn conv", "out_proj o_proj"),
    "mixer": ("linear_attn mixer mamba self_attn conv", "in_proj in_proj_qkv in_proj_qkvz q_proj"),
    "router": (_FFN, "gate router"),
    "experts": (_FFN, "experts.0.up_proj experts.0.w3 experts.gate_up_proj"),
    "experts_in": (_FFN, "fc1_latent_proj"),
    "experts_out": (_FFN, "fc2_latent_proj"),
    "ffn": (_FFN, "up_proj gate_up_proj w3 fc1"),
    "ffn_down": (_FFN, "down_proj w2 fc2"),
    "shared": (_FFN, "shared_experts.up_proj shared_expert.up_proj shared_experts.w3"),
    "shared_down": (_FFN, "shared_experts.down_proj shared_expert.down_proj shared_experts.w2"),
    "layer": ("per_layer_projection", "weight"),
}


def paths_of(matrix: Matrix, place: int, experts_beside: bool) -> list[str]:
    """All that it may be called, without the model's own prefix. A fused matrix goes by its first part.

    Where experts lie beside a whole dense network, as in Gemma 4, that has the name which others give to both.
    """
    name = matrix.name.replace("shared", "ffn") if experts_beside else matrix.name
    if experts_beside and matrix.part == "experts":
        return [f"layers.{place}.{each}" for each in ("experts.0.up_proj", "experts.gate_up_proj", "moe.experts")]
    parents, children = (each.split() for each in _PLACES.get(name) or _PLACES[name.partition("_")[0]])
    return [f"layers.{place}.{parent}.{child}" for parent in parents for child in children]


class Modules:
    """Paths or their parts, globs, and regular expressions after `re:`."""

    def __init__(self, entries: Sequence[object]) -> None:
        self._names, self._beginnings, globs, expressions = set[str](), list[str](), [], []
        for entry in map(str, entries):
            own = _ROOT.sub("", entry).removesuffix(".weight")
            if entry.startswith("re:"):
                expressions.append(_checked(entry[3:]))
            elif "*" in own[:-1]:
                globs += [fnmatch.translate(own), fnmatch.translate(f"{own}.*")]
            elif own.endswith("*"):
                self._beginnings.append(own[:-1])
            else:
                self._names.add(own.rstrip("."))
        self._globs = re.compile("|".join(globs)) if globs else None
        self._expressions = expressions

    def has_any(self, paths: Sequence[str]) -> bool:
        return any(map(self._has, paths))

    def _has(self, path: str) -> bool:
        parts = path.split(".")
        runs = (".".join(parts[first:last]) for last in range(len(parts) + 1) for first in range(last))
        if (self._names and not self._names.isdisjoint(runs)) or path.startswith(tuple(self._beginnings)):
            return True
        if self._globs is not None and (self._globs.match(path) or self._globs.match(f"model.{path}")):
            return True
        return any(each.match(root + path) for each in self._expressions for root in _ROOTS)


def _checked(expression: str) -> re.Pattern[str]:
    """One with repeats inside repeats could take years to match."""
    if _NESTED_REPEAT.search(expression) or len(re.findall("[*+]", expression)) > _MOST_REPEATS:
        raise InputError(f"the pattern {quoted(expression)} has too many repeats. Write it more plainly.")
    try:
        return re.compile(expression)
    except re.error as error:
        raise InputError(f"{quoted(expression)} is no regular expression: {error}.") from None
