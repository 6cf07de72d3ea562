"""Which modules of a checkpoint have which format, as each library lists them and as vLLM reads those lists."""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from perfmodel.formats.documents import as_table
from perfmodel.formats.models import weight_formats as formats
from perfmodel.formats.models.config_fields import Config
from perfmodel.formats.models.module_names import Modules
from perfmodel.workloads.llm.layers import Format, Part

_EXCLUSIONS = (
    "modules_to_not_convert",
    "ignore",
    "ignored_layers",
    "exclude_modules",
    "exclude",
    "llm_int8_skip_modules",
)
USUALLY_WIDE: tuple[Part, ...] = ("router", "lm_head", "embedding")
_IF_NAMED: tuple[Part, ...] = ("router", "lm_head")


class Rule(NamedTuple):
    modules: Modules | None
    """None for all."""
    stored: Format | None
    """None for 16 bits."""
    reaches: tuple[Part, ...] = ()
    """Those of `USUALLY_WIDE` that it may quantise."""
    inverted: bool = False
    """Whether it applies to the modules that it does not name."""


def read_rules(config: Config, expert_type: Any) -> list[Rule]:
    """Return the rules in order. The first that applies to a module decides."""
    method = str(config.get("quant_method", config.get("quant_algo", "mlx"))).lower().replace("-", "_")
    wide = Rule(Modules([each for key in _EXCLUSIONS for each in config.places(key)]), None)
    if config.has("quantized_layers"):
        return [*_modelopt_rules(config), Rule(None, formats.plain("fp8") if method == "fp8" else None)]
    if config.has("config_groups"):
        return [wide, *sorted(_compressed_tensors_rules(config), key=lambda rule: rule.modules is None)]
    if own_rules := {"mlx": _mlx_rules, "quark": _quark_rules, "torchao": _torchao_rules}.get(method):
        return [wide, *own_rules(config)]
    rules, method = [wide], str(config.get("quant_algo", method)).lower()
    if expert_type == "fp4":
        rules.append(Rule(Modules(["experts"]), formats.plain("mxfp4", "fp8")))
    if method == "w4afp8":
        experts = formats.grouped(4, formats.group_size(config, 128), inputs="fp8")
        return [*rules, Rule(Modules(["experts"]), experts), Rule(None, formats.plain("fp8"))]
    head: tuple[Part, ...] = ("lm_head",) if config.get("lm_head") is True else ()
    if method in formats.PACKED_METHODS:
        rules += [*_auto_round_rules(config, method), *_gptq_rules(config, method, head)]
    return [*rules, Rule(None, formats.method_format(config, method), head)]


def _table(config: Config, key: str) -> dict[str, Any]:
    return {str(name): entry for name, entry in as_table(key, config.get(key, {})).items()}


def _in_order(entries: Iterable[tuple[str, Format | None]], reaches: tuple[Part, ...] = ()) -> Iterator[Rule]:
    """Neighbours of one format share a rule, as a table may have an entry for every module."""
    for stored, neighbours in itertools.groupby(entries, key=lambda entry: entry[1]):
        yield Rule(Modules([name for name, _ in neighbours]), stored, reaches)


def _by_name(entries: Iterable[tuple[str, Format | None]], reaches: tuple[Part, ...] = _IF_NAMED) -> Iterator[Rule]:
    """For entries that each name one module, so that their order does not matter."""
    return _in_order(sorted(entries, key=lambda entry: str(entry[1])), reaches)


def _overridden(config: Config, method: str, name: str, entry: Any) -> Format | None:
    own = {key: each for key, each in as_table(name, entry).items() if each is not None}
    usual = {key: config.get(key) for key in "bits group_size sym zero_point data_type act_bits act_data_type".split()}
    return formats.method_format(Config(usual | own), method)


def _modelopt_rules(config: Config) -> Iterator[Rule]:
    entries = {name: Config(as_table(name, each)) for name, each in _table(config, "quantized_layers").items()}
    return _by_name(
        (name, formats.method_format(each, str(each.get("quant_algo")).lower())) for name, each in entries.items()
    )


def _compressed_tensors_rules(config: Config) -> Iterator[Rule]:
    for group in (Config(as_table(name, each)) for name, each in _table(config, "config_groups").items()):
        targets, stored = list(map(str, group.places("targets"))), formats.compressed_tensors_format(group)
        yield Rule(None, stored) if not targets or "Linear" in targets else Rule(Modules(targets), stored, _IF_NAMED)


def _gptq_rules(config: Config, method: str, head: tuple[Part, ...]) -> Iterator[Rule]:
    """`dynamic` has regular expressions: one after `-:` keeps its modules wide, and any other changes their settings.

    A list of the modules to quantise that has no expert in it says nothing of the experts.
    """
    groups = config.places("modules_in_block_to_quantize")
    if listed := [str(name) for group in groups for name in (group if isinstance(group, list) else [group])]:
        listed += [] if any("experts" in name.split(".") for name in listed) else ["experts"]
        yield Rule(Modules([*listed, *head]), None, inverted=True)
    entries = (
        (f"re:{key[2:]}", None)
        if key.startswith("-:")
        else (f"re:{key.removeprefix('+:')}", _overridden(config, method, key, entry))
        for key, entry in _table(config, "dynamic").items()
    )
    yield from _in_order(entries, head)


def _auto_round_rules(config: Config, method: str) -> Iterator[Rule]:
    """A key of `extra_config` is a module's name or, if it has such characters, a regular expression for any part."""
    entries = {key: _overridden(config, method, key, each) for key, each in _table(config, "extra_config").items()}
    patterns = {key: each for key, each in entries.items() if re.search(r"[*+?^$()[\]{}|\\]", key)}
    yield from _by_name((key, each) for key, each in entries.items() if key not in patterns)
    yield from _in_order((f"re:.*(?:{key})", each) for key, each in patterns.items())
    key = "block_name_to_quantize"
    if blocks := stated.split(",") if isinstance(stated := config.get(key), str) else config.places(key):
        yield Rule(Modules(blocks), None, inverted=True)


def _quark_rules(config: Config) -> Iterator[Rule]:
    schemes = _table(config, "layer_quant_config").items()
    yield from _in_order((name, formats.quark_format(Config(as_table(name, each)))) for name, each in schemes)
    usual = _table(config, "layer_type_quant_config").get("Linear") or _table(config, "global_quant_config")
    yield Rule(None, formats.quark_format(Config(as_table("layer_type_quant_config", usual))))


def _mlx_rules(config: Config) -> Iterator[Rule]:
    """MLX quantises every matrix. A module's own entry has other settings, or is false for one that stays wide."""
    entries = (
        (name.replace("switch_mlp", "experts"), formats.mlx_format(Config(each)) if each else None)
        for name, each in config.fields.items()
        if isinstance(each, dict) or each is False
    )
    yield from _by_name(entries, USUALLY_WIDE)
    yield Rule(None, formats.mlx_format(config), USUALLY_WIDE)


def _torchao_rules(config: Config) -> Iterator[Rule]:
    """The method is a class with its settings, or a table of such by module, where `re:` must match a whole name."""

    def stored(entry: Any) -> Format | None:
        own = Config(as_table("quant_type", entry or {}))
        return formats.torchao_format(own.get("_type"), Config(_table(own, "_data"))) if entry else None

    if isinstance(name := config.get("quant_type"), str):
        yield Rule(None, formats.torchao_format(name, Config(_table(config, "quant_type_kwargs"))))
        return
    default = as_table("quant_type", _table(config, "quant_type").get("default", {}))
    settings = Config(as_table("_data", default.get("_data", {})))
    table = _table(settings, "fqn_to_config") or _table(settings, "module_fqn_to_config") or {"_default": default}
    usual = stored(table.pop("_default", None))
    yield from _by_name(((key, stored(each)) for key, each in table.items() if key[:3] != "re:"), USUALLY_WIDE)
    yield from _in_order((f"re:(?:{key[3:]})$", stored(each)) for key, each in table.items() if key[:3] == "re:")
    yield Rule(None, usual)
