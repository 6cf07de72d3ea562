"""Splits AMDGPU assembly into labels, instructions and what it states about each kernel."""

import itertools
import re
from collections import defaultdict
from typing import NamedTuple

from perfmodel.core.errors import InputError, quoted
from perfmodel.formats.amdgpu.dialects import in_llvms_terms, target_in

LONGEST_LINE = 4096
_LABEL = re.compile(r'(?:[0-9a-fA-F]{8,16} )?<([^<>]+)>:|([\w.$@]+|"[^"]+"):(?!:)')
_ADDRESS = re.compile(r"// ?([0-9A-Fa-f]{8,16}):")
_FUNCTION = re.compile(r'\.type "?([^",]+?)"? ?, ?@function')
_OBJDUMP_HEADING = re.compile(r"Disassembly of section .*|\w+: R_AMDGPU_.*|\.\.\.|.*:\s+file format (\S+)")
_DATA_BLOCK = re.compile(r"\.(amdgpu_metadata|amdgpu_pal_metadata|amd_amdgpu_hsa_metadata|amd_kernel_code_t)\b")
_COMMENTS = {
    "NumVgprs": "vgprs", "NumSgprs": "sgprs", "TotalNumSgprs": "sgprs", "LDSByteSize": "lds_bytes",
    "ScratchSize": "scratch_bytes", "codeLenInByte": "code_bytes", "TotalNumVgprs": "vgprs",
    "NumVGPRsForWavesPerEU": "vgprs", "NumSGPRsForWavesPerEU": "sgprs", "WaveSize": "wave_size",
}  # fmt: skip
"""Of several for one figure the last holds. It includes accumulation registers, and any added to limit occupancy."""
_DESCRIPTOR = {
    "next_free_vgpr": "vgprs", "next_free_sgpr": "sgprs", "group_segment_fixed_size": "lds_bytes",
    "private_segment_fixed_size": "scratch_bytes", "wavefront_size32": "wave32", "workgroup_processor_mode": "wgp",
}  # fmt: skip
_METADATA = {
    "vgpr_count": "vgprs", "sgpr_count": "sgprs", "group_segment_fixed_size": "lds_bytes",
    "private_segment_fixed_size": "scratch_bytes", "wavefront_size": "wave_size",
    "max_flat_workgroup_size": "workgroup_size", "workgroup_processor_mode": "wgp",
}  # fmt: skip


class Statement(NamedTuple):
    line: int
    text: str
    labels: tuple[str, ...]
    address: int | None
    """From a disassembler's comment."""


class Listing(NamedTuple):
    statements: list[Statement]
    last_labels: tuple[str, ...]
    """Those that no instruction follows."""
    commented: list[tuple[int, str, int]]
    """Figures in comments, each with its line. They belong to the function above them."""
    declared: dict[str, dict[str, int]]
    """Figures in directives and metadata, by kernel."""
    target: str | None
    symbols: set[str]
    """Labels that the file marks as functions."""
    label_lines: dict[str, int]
    undecoded_lines: list[int]
    """Where a disassembler wrote a word that it did not know as an instruction."""


def read_listing(text: str) -> Listing:
    text = re.sub(r"(?m)^[ \t]*/\*.*?(?:\*/|\Z)", lambda match: "\n" * match[0].count("\n"), text, flags=re.DOTALL)
    labels, target, described = list[str](), None, ""
    listing = Listing([], (), [], defaultdict(dict), None, set(), {}, [])
    lines = enumerate(in_llvms_terms([line[:LONGEST_LINE] for line in text.split("\n")]), 1)
    for line, whole in lines:
        whole = " ".join(whole.split())
        code, address = re.split(r";|//|/\*|^#", whole, maxsplit=1)[0].strip(), _ADDRESS.search(whole)
        if not code.isprintable():
            raise InputError(f"line {line}: {quoted(code)} holds a control character. Remove it.")
        if heading := _OBJDUMP_HEADING.fullmatch(code):
            if heading[1] and "amdgpu" not in heading[1].lower():
                raise InputError(f"line {line}: this is code for {quoted(heading[1])}, not AMDGPU assembly.")
            continue
        while label := _LABEL.match(code):
            labels.append(label[1] or label[2].strip('"'))
            listing.label_lines[labels[-1]] = line
            listing.symbols.update([label[1]] if label[1] else [])
            code = code[label.end() :].strip()
        if (figure := re.match(r"; ?(\w+) ?[:=] ?(\d{1,9})\b", whole)) and figure[1] in _COMMENTS:
            listing.commented.append((line, _COMMENTS[figure[1]], int(figure[2])))
        elif block := _DATA_BLOCK.match(code):
            inside = itertools.takewhile(lambda each: f".end_{block[1]}" not in each[1], lines)
            for name, figures in _kernels_in_metadata([each for _, each in inside]).items():
                listing.declared[name] |= figures
        elif code.startswith((".macro", ".rept", ".irp", ".if", ".include")):
            raise InputError(f"line {line}: {code.split()[0]} is not expanded. Assemble the file, and disassemble it.")
        elif code.startswith((".amdgcn_target", ".amd_amdgpu_isa")):
            target = target_in(code)
        elif function := _FUNCTION.fullmatch(code):
            listing.symbols.add(function[1])
        elif code.startswith(".amdhsa_kernel "):
            listing.declared[described := code.split(maxsplit=1)[1].strip('"')] |= {}
        elif (figure := re.fullmatch(r"\.amdhsa_(\w+) (\d{1,9})", code)) and figure[1] in _DESCRIPTOR:
            listing.declared[described][_DESCRIPTOR[figure[1]]] = int(figure[2])
        elif address and code.startswith((".long", "<unknown>")):
            listing.undecoded_lines.append(line)
        elif code and not code.startswith(".") and not re.fullmatch(r"[\w.$]+ ?=.*", code):
            listing.statements.append(Statement(line, code, tuple(labels), int(address[1], 16) if address else None))
            labels = []
    return listing._replace(last_labels=tuple(labels), declared=dict(listing.declared), target=target)


def _kernels_in_metadata(lines: list[str]) -> dict[str, dict[str, int]]:
    """A kernel is an entry of the outermost list, and its own keys are those at the depth of its first."""
    entries: list[dict[str, str]] = []
    depth = None
    for line in lines:
        if not (match := re.match(r"(\s{0,64}(- {1,8})?)\.(\w+):\s*(\S*)", line)):
            continue
        depth = len(match[1]) if depth is None else depth
        if len(match[1]) == depth:
            entries += [{}] if match[2] or not entries else []
            entries[-1][match[3]] = {"true": "1", "false": "0"}.get(match[4], match[4].strip("'\""))
    return {
        entry["name"]: {
            name: int(entry[key]) for key, name in _METADATA.items() if re.fullmatch("[0-9]{1,9}", entry.get(key, ""))
        }
        for entry in entries
        if "name" in entry
    }
