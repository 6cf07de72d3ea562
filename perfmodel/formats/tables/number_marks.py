"""Decimal commas and thousands separators. What a table's other cells show decides a cell such as 1,234."""

import re
from collections.abc import Collection, Iterable, Mapping

from perfmodel.core.errors import InputError
from perfmodel.formats.tables.typed_cells import says_no_result

_OTHER = {".": ",", ",": "."}
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_SPACED = re.compile(r"[+-]?[1-9]\d{0,2}([ '\u2019\u00a0\u202f]\d{3})+([.,]\d+)?")
_WITH_DECIMAL_MARK = {
    mark: re.compile(rf"[+-]?(\d*|[1-9]\d{{0,2}}(\{other}\d{{3}})+)(\{mark}\d+)?([eE][+-]?\d+)?")
    for mark, other in _OTHER.items()
}


class Ambiguous(str):
    """A cell whose one mark may be a decimal mark or a thousands separator."""

    likely: str | None = None
    """How to read it where it is not a count."""

    def resolved(self, *, is_count: bool) -> str:
        if self.likely is None or is_count:
            raise InputError(
                f"{self} is ambiguous: its mark may be a decimal mark or a thousands separator. Write "
                f"{re.sub('[.,]', '', self)} or {self.replace(',', '.')}0."
            )
        return self.likely


def counts_in_thousands(cells: Collection[str]) -> dict[str, str]:
    """A count cannot be 2.048, so one such cell shows that its mark separates thousands throughout the column."""
    unclear = [cell for cell in cells if isinstance(cell, Ambiguous)]
    marks = {cell[-4] for cell in unclear if not cell.endswith("000")}
    return {cell: cell.replace(cell[-4], "") for cell in unclear if cell[-4] in marks}


def with_plain_numbers(columns: Mapping[str, list[str]], delimiter: str) -> dict[str, list[str]]:
    """Every number with a decimal point and no separators, or else `Ambiguous`."""
    shown = {name: _marks_shown(map(_unspaced, _marked(column))) for name, column in columns.items()}
    everywhere, plain = set().union(*shown.values()), {}
    for name, column in columns.items():
        usual = {"."} if delimiter != ";" else set()
        # Between commas, a cell such as "2,4" is as likely a list, so it can raise a doubt but not settle one.
        marks = shown[name] or (everywhere | usual if delimiter == "," else everywhere)
        all_decimal = delimiter == ";" and all("," in cell or says_no_result(cell) for cell in column)
        changed = {}
        for cell in _marked(column):
            read = _plain(_unspaced(cell), marks, shown=bool(everywhere), usual=usual)
            if all_decimal and isinstance(read, Ambiguous):
                read.likely = read.replace(",", ".")
            if read != cell or isinstance(read, Ambiguous):
                changed[cell] = read
        plain[name] = [changed.get(cell, cell) for cell in column] if changed else column
    return plain


def _marked(column: list[str]) -> set[str]:
    """The distinct cells that hold more than digits."""
    return {cell for cell in column if not cell.isdigit()}


def _unspaced(cell: str) -> str:
    return re.sub(r"[^\d.,+-]", "", cell) if _SPACED.fullmatch(cell) else cell


def _decimal_mark(cell: str) -> str | None:
    """The only one with which the cell is a number."""
    marks = [mark for mark, form in _WITH_DECIMAL_MARK.items() if form.fullmatch(cell)]
    return marks[0] if len(marks) == 1 else None


def _marks_shown(cells: Iterable[str]) -> set[str]:
    return set(filter(None, map(_decimal_mark, cells)))


def _plain(cell: str, marks: set[str], *, shown: bool, usual: set[str]) -> str:
    mark = _decimal_mark(cell)
    if either := _EITHER.fullmatch(cell):
        known = marks if shown else usual & {either[1]}
        if len(known) != 1:
            return Ambiguous(cell)
        (mark,) = known
    return cell if mark is None else cell.replace(_OTHER[mark], "").replace(",", ".")
