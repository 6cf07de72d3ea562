"""The names under which checkpoints store our matrices, and the lists in which they pick some out."""

import fnmatch
import re
from collections.abc import Iterator, Sequence

from perfmodel.core.errors import InputError, quoted
from perfmodel.workloads.llm.layers import Layer, Matrix

HEAD_PATHS = ("lm_head", "head", "output_layer", "embed_out")
EMBEDDING_PATHS = ("embed_tokens", "tok_embeddings", "word_embeddings", "embeddings", "wte")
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
_RECURRENCE = "linear_attn mixer mamba self_attn conv"
_PLACES = {
    "latent_down": (_ATTENTION, "kv_a_proj_with_mqa wq_a"),
    "q_up": (_ATTENTION, "q_b_proj q_proj wq_b"),
    "kv_up": (_ATTENTION, "kv_b_proj"),
    "attention_gate": (_ATTENTION, "g_proj"),
    "compressor": (_ATTENTION, "compressor.wkv"),
    "index_queries": (_ATTENTION, "indexer.wq_b"),
    "index_keys": (_ATTENTION, "indexer.wk"),
    "attention_down": (_ATTENTION, "wo_a"),
    "attention_out": (_ATTENTION, "o_proj wo_b"),
    "mixer_out": (_RECURRENCE, "out_proj o_proj"),
    "mixer": (_RECURRENCE, "in_proj in_proj_qkv in_proj_qkvz q_proj"),
    "router": (_FFN, "gate router"),
    "experts_in": (_FFN, "fc1_latent_proj"),
    "experts_out": (_FFN, "fc2_latent_proj"),
    "layer": ("per_layer_projection", "weight"),
}
_FFN_NAMES = {"gate": "gate_proj gate_up_proj w1", "up": "up_proj gate_up_proj w3 fc1", "down": "down_proj w2 fc2"}
_FFN_OWNERS = {
    "ffn": ("",),
    "shared": ("shared_experts.", "shared_expert."),
    "experts": ("experts.0.", "experts."),
}


def modules_of(matrix: Matrix, layer: Layer, place: int, experts_beside: bool) -> Iterator[tuple[int, list[str]]]:
    """Yield each module that the matrix fuses: its relative size, and all that it may be called without the model's
    own prefix.

    Where experts lie beside a whole dense network, as in Gemma 4, that has the name which others give to both.
    """

    def paths(parents: str, children: str) -> list[str]:
        return [f"layers.{place}.{parent}.{child}" for parent in parents.split() for child in children.split()]

    owner, *projections = (matrix.name.replace("shared", "ffn") if experts_beside else matrix.name).split("_")
    if matrix.name == "qkv" and layer.heads is not None:
        key_width = min(layer.heads.kv * layer.heads.dim, matrix.kv_outputs)
        widths = {"q": matrix.outputs - matrix.kv_outputs, "k": key_width, "v": matrix.kv_outputs - key_width}
        for letter in filter(widths.get, widths):
            yield widths[letter], paths(_ATTENTION, f"{letter}_proj qkv_proj query_key_value")
    elif matrix.name not in _PLACES and owner in _FFN_OWNERS and layer.ffn is not None:
        for projection in projections or ["gate"] * layer.ffn.gated + ["up", "down"]:
            children = [prefix + name for prefix in _FFN_OWNERS[owner] for name in _FFN_NAMES[projection].split()]
            if experts_beside and owner == "experts":
                yield 1, [f"layers.{place}.{each}" for each in (*children, "moe.experts")]
            else:
                yield 1, paths(_FFN, " ".join(children))
    else:
        yield 1, paths(*_PLACES.get(matrix.name) or _PLACES[owner])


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
