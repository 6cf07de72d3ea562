"""Finds where a kernel's branches go, including those that are too long for one instruction."""

import re
from collections.abc import Iterable, Sequence

from perfmodel.core.errors import InputError, quoted
from perfmodel.formats.amdgpu.assembly_lines import Statement

WORD_BYTES = 4
_NAME = re.compile(r"[\w.$@]+")
_LONGEST_SEQUENCE = 16
"""Instructions from `s_getpc` to `s_setpc`."""
_ARITHMETIC = re.compile(r"s_(add|sub|abs)(?:_co|_nc)?_[iu](?:32|64) (.*)")
_FIRST_REGISTER = re.compile(r"\S+ (?:s\[?(\d+)|(vcc))")


def named_in_branches(statements: Iterable[Statement]) -> set[str]:
    """Return the operands of branches, and of the additions with which a long branch forms its address."""
    branching = (each.text for each in statements if re.match("s_(?:c?branch|add|sub)", each.text, re.IGNORECASE))
    return {name for text in branching for name in _NAME.findall(text)}


class Branches:
    """The places of one kernel's labels and addresses. `labels_after` stand below its last instruction."""

    def __init__(self, statements: Sequence[Statement], labels_after: Sequence[str]) -> None:
        self._statements = statements
        self._places: dict[str | int | None, int] = dict.fromkeys(labels_after, len(statements))
        self._places |= {key: place for place, each in enumerate(statements) for key in (*each.labels, each.address)}

    def target(self, place: int) -> int:
        """The operand is a label or, from a disassembler, the signed number of words after the branch."""
        statement = self._statements[place]
        operand = statement.text.split()[-1]
        key: str | int = operand
        if statement.address is not None and re.fullmatch("-?[0-9]{1,5}|0x[0-9a-fA-F]{1,4}", operand):
            key = statement.address + WORD_BYTES * (1 + (_literal(operand) + 2**15) % 2**16 - 2**15)
        if key not in self._places:
            raise InputError(f"the branch goes to {quoted(operand)}, which is no label or address in this kernel.")
        return self._places[key]

    def long_target(self, place: int) -> int | None:
        """Follow `s_getpc`, an addition and the `s_setpc` at `place`. Return None for a return or a tail call.

        A compiler writes the distance as a difference of two labels, one of which marks the `s_getpc`. A disassembler
        writes it as a number.
        """
        register = _first_register(self._statements[place])
        for first in range(place - 1, max(place - _LONGEST_SEQUENCE, -1), -1):
            getpc = self._statements[first]
            if re.match("s_get_?pc", getpc.text, re.IGNORECASE) and _first_register(getpc) == register:
                break
        else:
            return None
        between = self._statements[first + 1 : place]
        own = {*getpc.labels, *self._statements[first + 1].labels}
        names = [name for each in between for name in _NAME.findall(each.text) if name in self._places]
        if labels := [name for name in names if name not in own and not name.isdigit()]:
            return self._places[labels[0]]
        if getpc.address is None or (distance := _added(between, register)) is None:
            return None
        return self._places.get(getpc.address + WORD_BYTES + distance)


def _first_register(statement: Statement) -> str:
    """Name the lower half of an instruction's first operand."""
    found = _FIRST_REGISTER.match(statement.text.lower())
    return "" if found is None else found[2] or f"s{found[1]}"


def _added(statements: Sequence[Statement], register: str) -> int | None:
    """Return what these instructions add to `register`, as a signed 32-bit number, or None if that is not constant."""
    values = {register: 0}
    for statement in statements:
        if found := _ARITHMETIC.fullmatch(statement.text.lower()):
            result, *operands = (re.sub(r"s\[(\d+):\d+]|_lo$", _lower_half, each) for each in found[2].split(", "))
            known = [value for each in operands if (value := values.get(each, _number(each))) is not None]
            if not known or len(known) < len(operands):
                values.pop(result, None)
                continue
            value = {"add": sum(known), "sub": known[0] - known[-1], "abs": abs(known[0])}[found[1]]
            values[result] = (value + 2**31) % 2**32 - 2**31
    return values.get(register) or None


def _lower_half(pair: re.Match[str]) -> str:
    return f"s{pair[1]}" if pair[1] else ""


def _number(operand: str) -> int | None:
    found = re.fullmatch(r"(?:lit\()?(-?[0-9]{1,10}|0x[0-9a-f]{1,16})\)?", operand)
    return None if found is None else _literal(found[1])


def _literal(text: str) -> int:
    return int(text, 16 if "x" in text else 10)
