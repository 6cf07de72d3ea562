"""Gives each matrix of a model the format in which its checkpoint stores it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from perfmodel.formats.documents import as_table
from perfmodel.formats.models.config_fields import Config
from perfmodel.formats.models.module_names import EMBEDDING_PATHS, HEAD_PATHS, modules_of
from perfmodel.formats.models.quantisation_rules import USUALLY_WIDE, Rule, read_rules
from perfmodel.formats.models.weight_formats import UnknownFormatError
from perfmodel.workloads.llm.decoder import Checkpoint
from perfmodel.workloads.llm.layers import Format, Layer, Part

_WIDE_BYTES = 2


def quantised(
    stated: Mapping[str, Any], expert_type: Any, layers: Sequence[Layer], hidden: int, *, experts_beside: bool
) -> tuple[tuple[Layer, ...], Checkpoint | None]:
    """Return the layers with each matrix's format, and what holds for the checkpoint as a whole."""
    config = Config(stated)
    rules, found, weights = read_rules(config, expert_type), [], Counter[Format]()
    for place, layer in enumerate(layers):
        stored = []
        for matrix in layer.matrices(hidden):
            shares = Counter[Format | None]()
            for share, paths in modules_of(matrix, layer, place, experts_beside):
                shares[_format(rules, matrix.part, paths)] += share
            stored.append(_fused(shares))
            size = matrix.inputs * matrix.outputs * matrix.copies
            weights.update({each: size * share // shares.total() for each, share in shares.items() if each})
        found.append(layer._replace(stored=tuple(stored)))
    if not weights:
        raise UnknownFormatError("its lists of modules name none of the matrices that we know")
    head, embedding = _format(rules, "lm_head", HEAD_PATHS), _format(rules, "embedding", EMBEDDING_PATHS)
    return tuple(found), Checkpoint(weights.most_common(1)[0][0], _cache_type(config), head, embedding)


def _format(rules: Sequence[Rule], part: Part, paths: Sequence[str]) -> Format | None:
    for rule in rules:
        may_apply = rule.stored is None or part not in USUALLY_WIDE or part in rule.reaches
        if may_apply and (rule.modules is None or rule.modules.has_any(paths) != rule.inverted):
            return rule.stored
    return None


def _fused(shares: Counter[Format | None]) -> Format | None:
    """Modules that we multiply as one have the types of the largest quantised one, and the mean of their bytes."""
    largest = next((each for each, _ in shares.most_common() if each is not None), None)
    if largest is None or len(shares) == 1:
        return largest
    total_bytes = sum(share * (each.weight_bytes if each else _WIDE_BYTES) for each, share in shares.items())
    return largest._replace(weight_bytes=total_bytes / shares.total())


def _cache_type(config: Config) -> str | None:
    """Quark names the modules whose results are cached in fp8. The others state a type."""
    if as_table("export", config.get("export", {})).get("kv_cache_group") or config.get("kv_cache_group"):
        return "fp8"
    scheme = config.get("kv_cache_quant_algo") or config.get("kv_cache_scheme")
    if not scheme or str(scheme).lower() == "none":
        return None
    return "nvfp4" if str(scheme.get("num_bits") if isinstance(scheme, dict) else scheme).endswith("4") else "fp8"
