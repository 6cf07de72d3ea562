"""Number formats: how much room each takes, and which matrix units can multiply it."""

from typing import NamedTuple


class DataType(NamedTuple):
    size_bytes: float
    units: tuple[str, ...]
    """Matrix units that can take it, best first. A chip with none of them uses its vector unit."""


DATA_TYPES = {
    "fp32": DataType(4, ("fp32",)),
    "tf32": DataType(4, ("tf32", "fp32")),  # stored as fp32, and multiplied with 10 bits of mantissa
    "bf16": DataType(2, ("fp16", "fp32")),
    "fp16": DataType(2, ("fp16", "fp32")),
    "fp8": DataType(1, ("fp8", "fp16", "fp32")),
    "bfp8": DataType(1 + 1 / 16, ("int8", "fp8", "fp16", "fp32")),  # integers with an exponent for every 16
    "bfp4": DataType(0.5 + 1 / 16, ("fp4", "fp8", "fp16", "fp32")),
    "int8": DataType(1, ("int8", "fp16", "fp32")),
    "fp4": DataType(0.5, ("fp4", "fp8", "fp16", "fp32")),
    "nvfp4": DataType(0.5 + 1 / 16, ("fp4", "fp8", "fp16", "fp32")),  # with an 8-bit scale for every 16 values
    "mxfp8": DataType(1 + 1 / 32, ("fp8", "fp16", "fp32")),  # with an 8-bit scale for every 32 values
    "mxfp4": DataType(0.5 + 1 / 32, ("fp4", "fp8", "fp16", "fp32")),
    "int4": DataType(0.5, ("int4", "int8", "fp16", "fp32")),
    "q4_0": DataType(4.5 / 8, ("int8", "fp16", "fp32")),  # with a 16-bit scale for every 32 values
    "q4_k_m": DataType(4.9 / 8, ("int8", "fp16", "fp32")),  # the mean of its mix of Q4_K and Q6_K in a Llama
    "q8_0": DataType(8.5 / 8, ("int8", "fp16", "fp32")),
}
GGUF_TYPES = ("q4_0", "q4_k_m", "q8_0")
DTYPE_NAMES = tuple(DATA_TYPES)


def nearest_gguf_type(size_bytes: float) -> str:
    return min(GGUF_TYPES, key=lambda each: abs(element_bytes(each) - size_bytes))


def element_bytes(dtype: str) -> float:
    return DATA_TYPES[dtype].size_bytes


def result_bytes(dtype: str) -> float:
    """Size of one element of a product: narrow inputs give 16-bit results."""
    return max(element_bytes(dtype), 2)


def wider(first: str, second: str) -> str:
    return max(first, second, key=element_bytes)
