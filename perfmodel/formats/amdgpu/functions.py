"""Divides a listing into its kernels and other functions."""

import re
from typing import NamedTuple

from perfmodel.core.errors import InputError, quoted
from perfmodel.formats.amdgpu.assembly_lines import Listing
from perfmodel.formats.amdgpu.branches import named_in_branches

_LOCAL_LABEL = re.compile(r"\.L.*|BB\d+(?:_\d+)?|_?L[0-9a-fA-F]+|label_\w+|\d+")
_LAST_LINE = 2**62


class Function(NamedTuple):
    places: range
    """Of its statements. A kernel that the compiler found unreachable has none."""
    lines: range
    """Up to the next function, so that it includes the comments that describe this one."""


def functions_of(listing: Listing, unnamed: str) -> dict[str, Function]:
    """A function starts at a symbol, whatever stands before it, or at a label that nothing falls or branches into."""
    statements, targets, ended = listing.statements, named_in_branches(listing.statements), False
    starts: dict[str, int] = {}
    for place, labels in enumerate([*(each.labels for each in statements), listing.last_labels]):
        unused = [each for each in labels if not (each in targets or _LOCAL_LABEL.fullmatch(each))]
        names = [each for each in labels if each in listing.declared or (each in listing.symbols and each in unused)]
        if not names and place < len(statements) and (ended or place == 0):
            names = unused[:1] or [unnamed] * (place == 0)
        for name in names:
            if name in starts:
                raise InputError(f"line {listing.label_lines.get(name)}: {quoted(name)} is defined twice. Rename one.")
            starts[name] = place
        opcode = statements[place].text.split()[0].lower() if place < len(statements) else ""
        padding = ended and opcode in ("s_nop", "s_code_end")
        ended = padding or opcode.startswith(("s_endpgm", "s_setpc", "s_set_pc", "s_branch"))
    places = [*starts.values(), len(statements)]
    lines = [0, *(listing.label_lines[name] for name in list(starts)[1:]), _LAST_LINE]
    return {name: Function(range(*places[at : at + 2]), range(*lines[at : at + 2])) for at, name in enumerate(starts)}
