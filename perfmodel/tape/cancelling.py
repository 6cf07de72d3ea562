"""Rewrites sums so that terms cancel, also through maxima. Bounds on `start + duration - start` are otherwise loose."""

import functools

from perfmodel.tape.operations import Row, Tape

Terms = dict[Row, int]
"""A sum of rows that are no sums themselves, each with its whole factor."""
_BRANCHING = {"larger": "smaller", "smaller": "larger", "max": "min", "min": "max", "select": "select"}
"""Each with what it becomes when it is negated."""
_DEEPEST = 4
_MOST_TERMS = 12
"""A longer sum counts as one term."""


class Cancelling:
    """Appends to a tape. The rewritten sums equal the old ones but for rounding."""

    def __init__(self, tape: Tape) -> None:
        self._tape, self._terms = tape, dict[Row, Terms]()
        self._inside = functools.cache(self._terms_inside)

    def sum(self, kind: str, first: Row, second: Row) -> Row:
        """Return a row for the "add" or "sub" of two rows."""
        left, right = self._terms_of(first), _scaled(self._terms_of(second), 1 if kind == "add" else -1)
        terms = _added(left, right)
        if len(terms) < len(left.keys() | right.keys()) or self._opening(terms) is not None:
            return self._built(terms, _DEEPEST)
        return self._remembered(self._tape(kind, first, second), terms)

    def _terms_of(self, row: Row) -> Terms:
        return {} if row == self._tape.zero else self._terms.get(row) or {row: 1}

    def _remembered(self, row: Row, terms: Terms) -> Row:
        if len(terms) <= _MOST_TERMS and self._tape.operations[row][0] in ("add", "sub"):
            self._terms.setdefault(row, terms)
        return row

    def _terms_inside(self, row: Row, depth: int) -> frozenset[tuple[Row, bool]]:
        """Return the terms within a maximum's or a selection's branches, each with whether it is added."""
        kind, *operands = self._tape.operations[row]
        found = set[tuple[Row, bool]]()
        for branch in operands[-2:] if kind in _BRANCHING and depth else ():
            for term, factor in self._terms_of(branch).items():
                found |= {(term, factor > 0)} | {(e, sign == (factor > 0)) for e, sign in self._inside(term, depth - 1)}
        return frozenset(each for each in found if each[0] not in self._tape.constants)

    def _opening(self, terms: Terms) -> tuple[Row, Terms] | None:
        """Find a maximum or a selection, and the other terms that would cancel inside its branches."""
        for row, factor in terms.items():
            if inside := abs(factor) == 1 and self._inside(row, _DEEPEST):
                moved = {e: own for e, own in terms.items() if (e, (own > 0) != (factor > 0)) in inside}
                if moved:
                    return row, moved
        return None

    def _built(self, terms: Terms, depth: int) -> Row:
        """max(a, b) + c = max(a + c, b + c), and c - max(a, b) = min(c - a, c - b)."""
        tape = self._tape
        if depth and (found := self._opening(terms)):
            (row, moved), factor = found, terms[found[0]]
            kind, *operands = tape.operations[row]
            branches = [
                self._built(_added(_scaled(self._terms_of(e), factor), moved), depth - 1) for e in operands[-2:]
            ]
            opened = tape(kind if factor > 0 else _BRANCHING[kind], *operands[:-2], *branches)
            rest = {each: own for each, own in terms.items() if each != row and each not in moved}
            return self._built(_added(rest, self._terms_of(opened)), depth - 1)
        total = tape.zero
        for row, factor in sorted(terms.items(), key=lambda each: each[1] < 0):
            total = tape("add" if factor > 0 else "sub", total, tape("mul", row, tape.constant(abs(factor))))
        return self._remembered(total, terms)


def _scaled(terms: Terms, by: int) -> Terms:
    return terms if by == 1 else {row: factor * by for row, factor in terms.items()}


def _added(first: Terms, second: Terms) -> Terms:
    return {row: factor for row in first | second if (factor := first.get(row, 0) + second.get(row, 0))}
