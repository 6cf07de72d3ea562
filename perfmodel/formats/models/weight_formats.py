"""The formats of quantised weights, as each library describes one in a checkpoint's config."""

from typing import Any

from perfmodel.core.dtypes import element_bytes
from perfmodel.core.errors import quoted
from perfmodel.formats.documents import as_table
from perfmodel.formats.models.config_fields import Config
from perfmodel.workloads.llm.layers import Format

SCALE_BYTES = 2
PACKED_METHODS = ("awq", "auto_awq", "awq_marlin", "gptq", "auto_gptq", "gptq_marlin", "moe_wna16", "auto_round", "inc")


class UnknownFormatError(Exception):
    """The checkpoint is well formed, but of a kind that we do not know."""


def plain(weights: str, inputs: str | None = None) -> Format:
    return Format(weights, inputs or weights, element_bytes(weights))


def grouped(bits: int, group: int, *, zero_bits: int = 0, inputs: str = "bf16") -> Format:
    """Integers with a 16-bit scale for each group, and a zero point of `zero_bits`. A group of 0 is a whole channel."""
    extra_bytes = (SCALE_BYTES + zero_bits / 8) / group if group > 0 else 0.0
    return Format("int4" if bits <= 4 else "int8", inputs, bits / 8 + extra_bytes)


_NAMED = {
    **dict.fromkeys(("fp8", "fbgemm_fp8", "fp8_per_channel_per_token", "fp8_pb_wo", "fp8_e4m3"), plain("fp8")),
    **dict.fromkeys(("int8_sq", "w8a8_int8", "w8a8_sq_per_channel"), plain("int8")),
    **dict.fromkeys(("nvfp4", "nvfp4_awq"), plain("nvfp4")),
    **dict.fromkeys(("w4a16_awq", "int4_awq"), grouped(4, 128)),
    **dict.fromkeys(("mxfp4", "gpt_oss_mxfp4"), plain("mxfp4", "bf16")),
    "w4a8_awq": grouped(4, 128, inputs="fp8"),
    "w4a16_nvfp4": plain("nvfp4", "bf16"),
    "deepseek_v4_fp8": plain("fp8"),
    "w8a16_fp8": plain("fp8", "bf16"),
    "fp4": plain("mxfp4"),
    "mxfp8": plain("mxfp8"),
    "eetq": plain("int8", "bf16"),
}
_TORCHAO = {
    "int8weightonly": plain("int8", "bf16"),
    "int8dynamicactivationint8weight": plain("int8"),
    "int8staticactivationint8weight": plain("int8"),
    "float8weightonly": plain("fp8", "bf16"),
    "float8dynamicactivationfloat8weight": plain("fp8"),
    "float8dynamicactivationint4weight": grouped(4, 128, inputs="fp8"),
    "nvfp4weightonly": plain("nvfp4", "bf16"),
    "nvfp4dynamicactivationnvfp4weight": plain("nvfp4"),
}


def group_size(config: Config, default: int) -> int:
    """Return 0 where each channel has one scale."""
    key = "q_group_size" if config.has("q_group_size") else "group_size"
    return 0 if config.get(key) == -1 else config.count(key, default, least=0)


def method_format(config: Config, method: str) -> Format | None:
    """Return the format of a method's name and its settings, or None for one that leaves the weights in 16 bits."""
    if method in PACKED_METHODS:
        return _packed_format(config, method)
    if method == "bitsandbytes":  # blocks of 64 with a 32-bit scale, or with an 8-bit one that has a scale itself
        if not config.flag("load_in_4bit"):
            return plain("int8", "bf16")
        return Format("int4", "bf16", 0.5 + (1 + 4 / 256 if config.flag("bnb_4bit_use_double_quant") else 4) / 64)
    if method == "int8_pb_wo":
        return grouped(8, group_size(config, 128))
    if method not in _NAMED:
        raise UnknownFormatError(f"we do not know its method, {quoted(method)}")
    return _NAMED[method]


def _packed_format(config: Config, method: str) -> Format | None:
    """Of GPTQ, AWQ and AutoRound. The last also has floating-point types, and narrow inputs."""
    if not (config.has("bits") or config.has("w_bit")):
        raise UnknownFormatError("it gives no number of bits")
    if (bits := config.count("w_bit" if config.has("w_bit") else "bits")) >= 16:
        return None
    if "fp" in (data_type := str(config.get("data_type", "int"))):
        found = _floating(bits, 32 if "mx" in data_type else 0)
    else:
        is_awq = "awq" in method or (method == "moe_wna16" and config.has("zero_point"))
        zero_points = config.flag("zero_point", True) if is_awq else not config.flag("sym", True)
        found = grouped(bits, group_size(config, 128), zero_bits=zero_points * bits)
    return _with_inputs(found, bits, config.count("act_bits", 16), are_floats="fp" in str(config.get("act_data_type")))


def _floating(bits: int, group: int) -> Format:
    if bits not in (4, 8):
        raise UnknownFormatError(f"we have no floating-point type of {bits} bits")
    return plain({4: "mxfp4", 8: "mxfp8"}[bits] if group == 32 else {4: "nvfp4", 8: "fp8"}[bits], "bf16")


def _with_inputs(found: Format, bits: int, input_bits: int, *, are_floats: bool) -> Format:
    narrow = found.weights if input_bits == bits else "fp8" if are_floats else "int8"
    return found._replace(inputs=narrow) if input_bits < 16 else found


def compressed_tensors_format(group: Config) -> Format | None:
    """Of one of its `config_groups`, whose form ModelOpt also writes."""
    weights, inputs = (Config(as_table(key, group.get(key, {}))) for key in ("weights", "input_activations"))
    bits, size = weights.count("num_bits", 16), group_size(weights, 0)
    if bits >= 16:
        return None
    if weights.get("type", "int") == "int":
        found = grouped(bits, size, zero_bits=0 if weights.flag("symmetric", True) else bits)
    else:
        found = _floating(bits, size)
    return _with_inputs(found, bits, inputs.count("num_bits", 16), are_floats=inputs.get("type") == "float")


def quark_format(scheme: Config) -> Format | None:
    """Quark describes the weights and the inputs apart, and the inputs stay in 16 bits unless it describes them."""
    weights, bits, is_float = _quark_tensor("weight", scheme.get("weight", {}))
    if bits >= 16:
        return None
    if is_float:
        found = _floating(bits, group_size(weights, 32 if bits == 4 else 0))
    else:
        found = grouped(bits, group_size(weights, 0), zero_bits=0 if weights.flag("symmetric", True) else bits)
    _, input_bits, are_floats = _quark_tensor("input_tensors", scheme.get("input_tensors", {}))
    return _with_inputs(found, bits, input_bits, are_floats=are_floats)


def _quark_tensor(name: str, stated: Any) -> tuple[Config, int, bool]:
    """Return the description, its bits, and whether it is of floats. Of several stages, the narrowest is stored."""
    stages = []
    for stage in (Config(as_table(name, each)) for each in (stated if isinstance(stated, list) else [stated]) or [{}]):
        dtype = str(stage.get("dtype", "bfloat16")).partition("_")[0]
        kind = dtype.rstrip("0123456789")
        if kind not in ("fp", "float", "bfloat", "int", "uint") or not 0 < len(dtype) - len(kind) <= 2:
            raise UnknownFormatError(f"we do not know its type {quoted(stage.get('dtype'))}")
        stages.append((stage, int(dtype.removeprefix(kind)), "int" not in kind))
    return min(stages, key=lambda each: each[1])


def mlx_format(config: Config) -> Format:
    """Its usual mode, affine, has a 16-bit scale and a 16-bit offset for each group. It never narrows the inputs."""
    if (mode := str(config.get("mode", "affine"))) in ("mxfp4", "nvfp4", "mxfp8"):
        return plain(mode, "bf16")
    if mode != "affine" or not config.has("bits"):
        raise UnknownFormatError("it gives neither a method that we know nor a number of bits")
    return grouped(config.count("bits"), group_size(config, 64), zero_bits=16)


def torchao_format(name: object, settings: Config) -> Format:
    """`name` is a class, such as Int4WeightOnlyConfig, or its older spelling, int4_weight_only."""
    if (kind := str(name).lower().replace("_", "").removesuffix("config")) == "int4weightonly":
        return grouped(4, group_size(settings, 128), zero_bits=16)
    if kind not in _TORCHAO:
        raise UnknownFormatError(f"we do not know its method, torchao's {quoted(name)}")
    return _TORCHAO[kind]
