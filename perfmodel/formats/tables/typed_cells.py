"""Cells as people type them: `4k`, `OOM`, `3x3`, and Markdown's emphasis."""

import re

_SHORTENED = re.compile(r"(\d+(?:\.\d+)?) ?([kKMG])")
_POWERS = {"k": 1, "K": 1, "M": 2, "G": 3}
_NO_RESULT = re.compile(
    r"[(\[]?(.{0,30}\b(ooms?|out ?of ?memory)\b.{0,30}|#?n\.?/?a\.?|none|null|fail(ed|ure|s)?|err(or)?|crash(ed)?|dnf"
    r"|time[d ]{0,2}out|hang|hung|killed|skip(ped)?|unsupported|not (run|supported|measured|tested)|tbd|todo"
    r"|[-?x\u2013\u2014\u00d7\u2717\u274c]{1,3})[)\]]?",
    re.IGNORECASE,
)
_EMPHASIS = re.compile(r"\*\*+|`")
_WRAPPED = re.compile(r"(\*|__?)([^*_].*?)\1")
_SPREAD = re.compile(r"±|\+/-")
_SIDES = re.compile(r"[(\[]?(\d+(?: ?[xX\u00d7*,] ?\d+){0,2}),?[)\]]?")


def without_emphasis(cell: str, *, is_markdown: bool) -> str:
    """Remove bold and code marks. Italics are removed only in Markdown, as `_name_` may be a label elsewhere.

    >>> without_emphasis("**6.5** ms", is_markdown=False), without_emphasis("_6.5_", is_markdown=True)
    ('6.5 ms', '6.5')
    """
    cell = _EMPHASIS.sub("", cell).strip()
    return found[2] if is_markdown and len(cell) < 200 and (found := _WRAPPED.fullmatch(cell)) else cell


def central_value(cell: str) -> str:
    """Return a cell without the spread after its number, or the "about" before it.

    >>> central_value("131.2 ± 0.4"), central_value("~5")
    ('131.2', '5')
    """
    return _SPREAD.split(cell, maxsplit=1)[0].lstrip("~\u2248").strip()


def is_shortened(cell: str) -> bool:
    return _SHORTENED.fullmatch(cell) is not None


def written_out(cell: str, thousand: int) -> str:
    """Return a number such as `4k` in full, and any other cell as it is.

    >>> written_out("4k", 1024), written_out("9.5K", 1000), written_out("4 KiB", 1024)
    ('4096', '9500', '4 KiB')
    """
    found = _SHORTENED.fullmatch(cell)
    return f"{float(found[1]) * thousand ** _POWERS[found[2]]:.15g}" if found else cell


def says_no_result(cell: str) -> bool:
    """Whether a cell says that a run gave no measurement, as `OOM`, `n/a` and a dash do."""
    return not cell[:1].isdigit() and _NO_RESULT.fullmatch(cell) is not None


def sides(cell: str) -> list[str]:
    """Split a cell that gives a number for each axis. Any other cell has one side.

    >>> sides("3x5"), sides("(2, 2)"), sides("same")
    (['3', '5'], ['2', '2'], ['same'])
    """
    return re.findall(r"\d+", cell) if _SIDES.fullmatch(cell) else [cell]
