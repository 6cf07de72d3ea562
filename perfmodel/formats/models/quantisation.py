"""Reads how a checkpoint is quantised: its formats, and the matrices that each applies to."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from perfmodel.components.dtypes import element_bytes
from perfmodel.errors import quoted
from perfmodel.formats.documents import as_table
from perfmodel.formats.models.config_fields import Config
from perfmodel.formats.models.module_names import HEAD_PATHS, Modules, paths_of
from perfmodel.workloads.llm.decoder import Checkpoint
from perfmodel.workloads.llm.layers import Format, Layer

SCALE_BYTES = 2
_EXCLUSIONS = (
    "modules_to_not_convert",
    "ignore",
    "ignored_layers",
    "exclude_modules",
    "exclude",
    "llm_int8_skip_modules",
)


class UnknownFormatError(Exception):
    """The checkpoint is well formed, but of a kind that we do not know."""


def _plain(weights: str, inputs: str | None = None) -> Format:
    return Format(weights, inputs or weights, element_bytes(weights))


def _grouped(bits: int, group: int, *, zero_points: bool, inputs: str = "bf16") -> Format:
    """Integers with a 16-bit scale for each group, and perhaps a zero point of their own width."""
    extra_bytes = (SCALE_BYTES + zero_points * bits / 8) / group if group > 0 else 0.0
    return Format("int4" if bits <= 4 else "int8", inputs, bits / 8 + extra_bytes)


_NAMED = {
    **dict.fromkeys(("fp8", "fbgemm_fp8", "fp8_per_channel_per_token", "fp8_pb_wo", "fp8_e4m3"), _plain("fp8")),
    **dict.fromkeys(("int8_sq", "w8a8_int8", "w8a8_sq_per_channel"), _plain("int8")),
    **dict.fromkeys(("nvfp4", "nvfp4_awq"), _plain("nvfp4")),
    **dict.fromkeys(("w4a16_awq", "int4_awq"), _grouped(4, 128, zero_points=False)),
    "w4a8_awq": _grouped(4, 128, zero_points=False, inputs="fp8"),
    "w4a16_nvfp4": _plain("nvfp4", "bf16"),
    "mxfp4": _plain("mxfp4", "bf16"),
    "fp4": _plain("mxfp4"),
    "mxfp8": _plain("mxfp8"),
    "eetq": _plain("int8", "bf16"),
}


class _Rule(NamedTuple):
    modules: Modules | None
    """None for all."""
    stored: Format | None


def quantised(
    stated: Mapping[str, Any], expert_type: Any, layers: Sequence[Layer], hidden: int, *, experts_beside: bool
) -> tuple[tuple[Layer, ...], Checkpoint | None]:
    """The layers with each matrix's format. Routers and the head stay in 16 bits unless a rule names them."""
    config = Config(stated)
    rules = _rules(config, expert_type)

    def stored(paths: Sequence[str], *, if_named: bool) -> Format | None:
        matching = (rule for rule in rules if (not if_named if rule.modules is None else rule.modules.has_any(paths)))
        return next(matching, _Rule(None, None)).stored

    found, weights = [], Counter[Format]()
    for place, layer in enumerate(layers):
        matrices = layer.matrices(hidden)
        own = [stored(paths_of(each, place, experts_beside), if_named=each.part == "router") for each in matrices]
        found.append(layer._replace(stored=tuple(own)))
        for matrix, each in zip(matrices, own, strict=True):
            weights.update({each: matrix.inputs * matrix.outputs * matrix.copies} if each else {})
    if not weights:
        raise UnknownFormatError("its lists of modules name none of the matrices that we know")
    main, cache = weights.most_common(1)[0][0], config.get("kv_cache_quant_algo") or config.get("kv_cache_scheme")
    cache_type = (
        ("nvfp4" if "4" in str(cache.get("num_bits") if isinstance(cache, dict) else cache)[-1] else "fp8")
        if cache
        else None
    )
    head = main if config.get("lm_head") is True else stored(HEAD_PATHS, if_named=True)
    return tuple(found), Checkpoint(main, cache_type, head)


def _rules(config: Config, expert_type: Any) -> list[_Rule]:
    """The first that names a matrix decides."""
    method = str(config.get("quant_method", config.get("quant_algo", "mlx"))).lower().replace("-", "_")
    algorithm = str(config.get("quant_algo", method)).lower()
    wide = _Rule(Modules([each for key in _EXCLUSIONS for each in config.places(key)]), None)
    if config.has("quantized_layers"):
        by_name = dict[str, list[str]]()
        for module, entry in as_table("quantized_layers", config.get("quantized_layers")).items():
            by_name.setdefault(str(as_table(module, entry).get("quant_algo")).lower(), []).append(module)
        rest = _NAMED["fp8"] if method == "fp8" else None  # the checkpoint from which it was made
        return [*(_Rule(Modules(modules), _named(name)) for name, modules in by_name.items()), _Rule(None, rest)]
    if config.has("config_groups"):
        groups = (
            Config(as_table(name, each))
            for name, each in as_table("config_groups", config.get("config_groups")).items()
        )
        return [wide, *sorted(map(_group_rule, groups), key=lambda rule: rule.modules is None)]
    experts = [_Rule(Modules(["experts"]), _plain("mxfp4", "fp8"))] * (expert_type == "fp4")
    return [wide, *experts, _Rule(None, _method_format(config, algorithm))]


def _named(name: str) -> Format:
    if name not in _NAMED:
        raise UnknownFormatError(f"we do not know its method, {quoted(name)}")
    return _NAMED[name]


def _group_size(config: Config, default: int) -> int:
    """Below 1, each channel has one scale."""
    key = "q_group_size" if config.has("q_group_size") else "group_size"
    return 0 if config.get(key) == -1 else config.count(key, default, least=0)


def _method_format(config: Config, method: str) -> Format:
    if method in ("awq", "gptq", "auto_round", "gptq_marlin", "awq_marlin", "mlx") and not config.has("mode"):
        if not (config.has("bits") or config.has("w_bit")):
            raise UnknownFormatError("it gives neither a method that we know nor a number of bits")
        bits, group = config.count("w_bit" if config.has("w_bit") else "bits"), _group_size(config, 128)
        zero_points = config.flag("zero_point", True) if "awq" in method else not config.flag("sym", True)
        found = _grouped(bits, group, zero_points=zero_points)
        return (
            found._replace(weight_bytes=found.weight_bytes + SCALE_BYTES / max(group, 1)) if method == "mlx" else found
        )
    if method == "bitsandbytes":  # blocks of 64 with a 32-bit scale, or with an 8-bit one that has a scale itself
        if not config.flag("load_in_4bit"):
            return _plain("int8", "bf16")
        return Format("int4", "bf16", 0.5 + (1 + 4 / 256 if config.flag("bnb_4bit_use_double_quant") else 4) / 64)
    if method == "quark":
        weight = as_table("global_quant_config", config.get("global_quant_config", {})).get("weight", {})
        return _named(str(as_table("weight", weight).get("dtype")))
    if config.get("mode") == "affine":
        return _method_format(Config({key: each for key, each in config.fields.items() if key != "mode"}), method)
    return _named(str(config.get("mode", method)))


def _group_rule(group: Config) -> _Rule:
    """Of compressed-tensors, whose form ModelOpt also writes."""
    weights, inputs = (Config(as_table(key, group.get(key, {}))) for key in ("weights", "input_activations"))
    targets = [str(each) for each in group.places("targets")]
    modules = None if not targets or "Linear" in targets else Modules(targets)
    bits, size = weights.count("num_bits", 16), _group_size(weights, 0)
    if bits >= 16:
        return _Rule(modules, None)
    if weights.get("type", "int") == "int":
        found = _grouped(bits, size, zero_points=not weights.flag("symmetric", True))
    elif bits in (4, 8):
        found = _plain({4: "mxfp4", 8: "mxfp8"}[bits] if size == 32 else {4: "nvfp4", 8: "fp8"}[bits], "bf16")
    else:
        raise UnknownFormatError(f"we have no floating-point type of {bits} bits")
    input_bits = inputs.count("num_bits", 16)
    narrow = found.weights if input_bits == bits else "fp8" if inputs.get("type") == "float" else "int8"
    return _Rule(modules, found._replace(inputs=narrow) if input_bits < 16 else found)
