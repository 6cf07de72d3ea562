"""Works out a matrix instruction's shape and type from its name, such as `v_mfma_f32_32x32x8_f16`."""

import re

from perfmodel.components.matrix_core import MatrixStep
from perfmodel.core.errors import InputError, quoted

MATRIX = re.compile(r"v_(?:mfma|smfmac|wmma|swmmac)_(?!ld_scale)\w+")
_NAME = re.compile(
    r"v_(?P<family>[a-z]+)_(?:scale\d*_)?(?P<result>[a-z\d]+)_(?P<m>\d{1,3})x(?P<n>\d{1,3})x(?P<k>\d{1,4})"
    r"(?:_\d+b)?(?P<gap>_?)(?P<input>[a-z][a-z\d]*)(?P<suffix>\w*)"
)
_DTYPES = {
    "f64": "fp64", "f32": "fp32", "xf32": "tf32", "f16": "fp16", "bf16": "fp16", "fp8": "fp8", "bf8": "fp8",
    "f8f6f4": "fp8", "f4": "fp4", "i8": "int8", "iu8": "int8", "iu4": "int4",
}  # fmt: skip
_NARROW_FORMAT = re.compile(r"\b(?:cbsz|blgp):[234]\b|_fmt:matrix_fmt_[bf][fp][46]\b")
"""Marks one input of an `f8f6f4` instruction as having six or four bits."""
_MFMA_WAVE_SIZE = 64
_MFMA_LEAST_CYCLES = 8


def matrix_step(opcode: str, modifiers: str, result_registers: int) -> MatrixStep:
    """An MFMA may multiply several blocks at once, as many as its result registers hold.

    AMD's tables give it at least a cycle for each row, so CDNA 4 runs the shorter instructions of CDNA 3 no faster. The
    first bf16 instructions, without `_1k`, take the time of twice their depth.
    """
    name = _NAME.fullmatch(opcode)
    if name is None or name["input"] not in _DTYPES or not all(int(name[side]) for side in "mnk"):
        raise InputError(f"the shape or type of the matrix instruction {quoted(opcode)} is not clear from its name.")
    m, n, k = (int(name[side]) for side in "mnk")
    narrow = name["input"] == "f8f6f4" and len(_NARROW_FORMAT.findall(modifiers)) == 2
    dtype = "fp4" if narrow else _DTYPES[name["input"]]
    operations = m * n * k * (1 if name["family"] in ("smfmac", "swmmac") else 2)
    if "wmma" in name["family"]:
        return MatrixStep(dtype, operations)
    blocks = max(result_registers * _MFMA_WAVE_SIZE // (m * n * (2 if name["result"] == "f64" else 1)), 1)
    half_rate = name["input"] == "bf16" and not name["gap"] and not name["suffix"]
    return MatrixStep(dtype, operations * blocks * (2 if half_rate else 1), max(m, _MFMA_LEAST_CYCLES))
