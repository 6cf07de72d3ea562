"""Decodes one AMDGPU instruction: its class, and the registers and counters that it uses."""

import re
from typing import Literal, NamedTuple

from perfmodel.core.errors import InputError, quoted
from perfmodel.formats.amdgpu.matrix_opcodes import MATRIX, matrix_step
from perfmodel.formats.amdgpu.opcode_names import AMDGPU, CONTROL, KNOWN, TRANSCENDENTAL
from perfmodel.operators.shader.code import Instruction, Kind

_ENCODING = re.compile(r"(_e32|_e64|_sdwa|_dpp8|_dpp)+$")
_REGISTER = re.compile(
    r"\b(?:([vsa]|acc|ttmp)(?:(\d{1,4})\b|\[(\d{1,4})(?::(\d{1,4}))?\])|(vcc|exec|m0|scc)(?:_lo|_hi)?\b)"
)
_TWO_RESULTS = re.compile(
    r"v_(?:\w+_co(?:_ci)?_u32|(?:addc|subb|subbrev)_u32|mad(?:_co)?_[ui]64_[ui]32|div_scale_\w+|(?:\w+_)?swap_b\d+)"
)
_ACCUMULATES = re.compile(
    r"v_(?:pk_|dual_)?(?:mac|fmac|dot\dc|dot2acc|writelane|(?:permlane\d+_)?swap|smfmac|swmmac)_\w+"
    r"|s_(?:addk|mulk|fmac|cmovk?|bitset\d)_\w+"
)
_KEEPS_SCC = re.compile(
    r"s_(?:c?movk?|movrel\w*|cselect|mulk?|mul_hi|brev|bfm|sext|pack|ff\d|flbit|bitset\d|[gs]et\w+|cvt|\w+_nc)_\w+"
    r"|s_(?!cmp)\w+_f(?:16|32)"
)
_READS_SCC = re.compile(r"s_(?:addc|subb|(?:add|sub)_co_ci|cselect|cmovk?|cbranch_scc\d)(?:_\w+)?")
SPLIT_COUNTERS = {
    "load": "loadcnt", "sample": "samplecnt", "store": "storecnt", "atomic": "storecnt", "lds": "dscnt",
    "scalar_load": "kmcnt",
}  # fmt: skip
"""Those of gfx12, by class."""
_MOST_REGISTERS = 64


class Decoded(NamedTuple):
    instruction: Instruction
    unknown: str | None
    """Its opcode, if that is known by its class alone."""


def is_amdgpu(opcode: str) -> bool:
    return bool(AMDGPU.fullmatch(opcode.lower()))


def decode(line: int, text: str) -> Decoded:
    """`text` is one instruction without comments. Two that are joined by `::` issue as a pair."""
    halves = [_decode(line, half.strip()) for half in text.split("::", 1)]
    first, last = halves[0].instruction, halves[-1].instruction
    if len(halves) == 2:
        first = first._replace(kind=Kind("dual"), reads=first.reads + last.reads, writes=first.writes + last.writes)
    return Decoded(first._replace(text=text), halves[0].unknown or halves[-1].unknown)


def _decode(line: int, text: str) -> Decoded:
    written, _, rest = text.lower().partition(" ")
    opcode = _ENCODING.sub("", written)
    kind = _kind(opcode, rest) if is_amdgpu(opcode) else None
    if kind is None:
        raise InputError(f"unknown opcode {quoted(written)}, whose class is not clear. Remove it, or replace it.")
    operands = [_registers(operand) for operand in re.split(r",(?![^\[]*\])", rest)]
    if kind.name == "matrix":
        kind = kind._replace(matrix=matrix_step(opcode, rest, len(operands[0])))
    if kind.name == "sample" or (opcode.startswith("image_") and kind.name != "control"):
        kind = kind._replace(lane_bytes=4 * max(len(operands[0]), 1))
    returns = kind.name == "atomic" and bool(re.search(r"\b(?:glc|sc0)\b|return", rest))
    into_lds = kind.name == "load" and bool(re.search(r"_lds_|\blds\b", f"{opcode} {rest}"))
    results = 0 if into_lds else _results(opcode, kind, operands, returns)
    writes = [each for operand in operands[:results] for each in operand]
    reads = [each for operand in operands[0 if _ACCUMULATES.fullmatch(opcode) else results :] for each in operand]
    carries = [each for operand in operands[1:results] for each in operand if not re.fullmatch(r"[va]\d+", each)]
    more_reads, more_writes = _implicit(opcode, kind)
    counter = {"load": "vmcnt", "sample": "vmcnt", "store": "vscnt", "lds": "lgkmcnt", "scalar_load": "lgkmcnt"}
    counter["atomic"] = "vmcnt" if returns else "vscnt"
    instruction = Instruction(
        line, text, kind, (*reads, *more_reads), (*writes, *more_writes), counter.get(kind.name),
        _waits(opcode, rest), _flow(opcode), carries=tuple(carries),
    )  # fmt: skip
    return Decoded(instruction, None if kind.matrix or KNOWN.fullmatch(opcode) else written)


def _kind(opcode: str, rest: str) -> Kind | None:
    family, _, name = opcode.partition("_")
    if family == "v":
        return Kind("matrix" if MATRIX.fullmatch(opcode) else _vector_class(name))
    if family == "s":
        if re.match("(?:buffer_|scratch_)?(?:load|store|atomic)", name):
            return Kind("scalar_load", _width_bytes(name))
        if name in ("barrier", "barrier_wait"):
            return Kind("barrier")
        if name == "nop":
            return Kind("control", parts=1 + _count(rest or "0") % 16)
        return Kind("control" if CONTROL.fullmatch(name) else "scalar")
    if family in ("ds", "lds"):
        return Kind("lds", _width_bytes(name), 2 if re.match(r"\w*?(?:read2|write2|_2addr)", name) else 1)
    for access in ("atomic", "load", "store"):
        if access in name:
            return Kind(access, _width_bytes(name))
    if family == "image":
        return Kind("sample" if name.startswith(("sample", "gather")) else "load")
    return Kind("control") if KNOWN.fullmatch(opcode) else None


def _vector_class(name: str) -> str:
    if "f64" in name:
        return "fp64"
    if TRANSCENDENTAL.fullmatch(name.removeprefix("s_")):
        return "transcendental"
    if re.fullmatch(r"mul_(?:lo|hi)_[ui]32|mad(?:_co)?_[ui]64_[ui]32|m?qsad\w+", name):
        return "int_multiply"
    return "packed" if name.startswith("pk_") else "int64" if re.search("(?<!mov)_[biu]64$", name) else "vector"


def _width_bytes(name: str) -> int:
    if match := re.search(r"dwordx(\d{1,2})|_x(2)$", name):
        return 4 * int(match[1] or match[2])
    if match := re.search(r"format_(?:d16_)?(x(?:yz?w?)?)$", name):
        return len(match[1]) * (2 if "d16" in name else 4)
    if match := re.search(r"_pk_add_b?f16|_[biuf](\d{1,3})(?:_d16|_tr_|$)", name):
        return max(int(match[1] or 32) // 8, 1)
    return 1 if "byte" in name else 2 if "short" in name else 4


def _registers(operand: str) -> list[str]:
    found = []
    if re.search(r"\b(?:[vsa]|acc)\[(?!\d+(?::\d+)?])", operand):
        raise InputError(
            f"{quoted(operand.strip())} names registers by a formula. Assemble the file, and disassemble it."
        )
    for file, single, first, last, special in _REGISTER.findall(operand):
        low, high = int(single or first or 0), int(single or last or first or 0)
        if not 0 <= high - low < _MOST_REGISTERS:
            raise InputError(f"{quoted(operand.strip())} is not a range of registers.")
        found += [special] if special else [f"{file.replace('acc', 'a')}{number}" for number in range(low, high + 1)]
    return found


def _results(opcode: str, kind: Kind, operands: list[list[str]], returns: bool) -> int:
    """How many of the first operands it writes."""
    if kind.name == "lds":
        return int(bool(re.search("read|load|rtn|permute|swizzle|append|consume", opcode)))
    if kind.name in ("store", "atomic", "control", "barrier") or re.match(
        r"s_(?:cmp|bitcmp|c?branch|set|\w*store)", opcode
    ):
        return int(returns)
    if opcode.startswith("v_cmp"):
        return int(len(operands) > 2)
    older_carry = len(operands) == 4 and re.fullmatch("v_(?:add|sub|subrev)_[iu]32", opcode)
    return 2 if older_carry or _TWO_RESULTS.fullmatch(opcode) else 1


def _implicit(opcode: str, kind: Kind) -> tuple[list[str], list[str]]:
    """The registers that it reads and writes without naming them."""
    if kind.name in ("control", "barrier", "scalar_load"):
        return [], []
    if kind.name != "scalar":
        return ["exec", *["vcc"] * opcode.startswith("v_div_fmas")], ["exec"] * opcode.startswith("v_cmpx")
    if "branch" in opcode:
        return re.findall("scc|vcc|exec", opcode), []
    masks = ["exec"] * ("exec" in opcode)
    reads_scc, writes_scc = bool(_READS_SCC.fullmatch(opcode)), not _KEEPS_SCC.fullmatch(opcode)
    return masks + ["scc"] * reads_scc, masks + ["scc"] * writes_scc


def _waits(opcode: str, rest: str) -> tuple[tuple[str, int], ...]:
    if not opcode.startswith("s_wait"):
        return ()
    if named := re.findall(r"\b([a-z]+cnt)\s*[(:]([^),}]*)", rest):
        return tuple((counter, _count(allowed)) for counter, allowed in named)
    if opcode == "s_waitcnt":
        if _count(rest):
            raise InputError("s_waitcnt's bits differ between generations. Write it as vmcnt(N) lgkmcnt(N).")
        return ("vmcnt", 0), ("lgkmcnt", 0)
    counters = re.findall("[a-z]+cnt", opcode.removeprefix("s_waitcnt"))
    if len(counters) == 2:  # one number holds both, the first in its upper byte
        return tuple(zip(counters, divmod(_count(rest), 256), strict=True))
    return tuple((counter, _count(rest.rpartition(",")[2])) for counter in counters)


def _count(text: str) -> int:
    if not re.fullmatch(r"0x[0-9a-f]{1,8}|[0-9]{1,9}", text.strip()):
        raise InputError(f"expected a count, not {quoted(text.strip())}.")
    return int(text, 16 if "x" in text else 10)


def _flow(opcode: str) -> Literal["on", "branch", "jump", "end"]:
    if opcode.startswith(("s_endpgm", "s_setpc", "s_set_pc", "s_code_end")):
        return "end"
    return "jump" if opcode == "s_branch" else "branch" if opcode.startswith("s_cbranch") else "on"
