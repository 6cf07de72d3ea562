"""The text output of github.com/krrishnarraj/clpeak, in versions 1 to 3.

A test's title is followed by a row for each width of vector. The unit stands in the title or, in later versions,
after each value.
"""

import re

from perfmodel.core.errors import InputError, quoted
from perfmodel.formats.tables.tools.output import Output, Tool, number

_BANDWIDTH = "global memory bandwidth"
_TESTS = {
    _BANDWIDTH: ("", "float"),
    "single-precision compute": ("fp32", "float"),
    "half-precision compute": ("fp16x2", r"half(?=\d)"),
    "half-precision compute fp16xfp16+fp16": ("fp16x2", r"half(?=\d)"),
    "double-precision compute": ("fp64", "double"),
    "integer compute": ("int32", "int"),
    "integer compute int32": ("int32", "int"),
}
"""By title: our name of the type, and the names of its rows without their widths. One half is not packed."""
_UNIT = re.compile(r"([kmgtp]?)(?:flops|i?ops|bps|b/s)")
_GIGA = {"": 1e-9, "k": 1e-6, "m": 1e-3, "g": 1.0, "t": 1e3, "p": 1e6}
_TITLE = re.compile(r"(.*?)(?: \[[^]]*\])?(?: \(([^()]*)\))?(?: \(continued\))?")
_FETCHES = 16
"""Of each thread."""


def _read(output: Output) -> None:
    """Its GBPS are GB/s. Each result is the best over vectors of some width, which is kept as a label."""
    streams, labels = output.workload == "stream", dict[str, str]()
    title, title_unit, title_indent = "", "", 0
    output.implied = (
        {"write_streams": 0, "working_set_kib": 2**20, "workgroup_size": 256, "intended_workgroups_per_cu": 8}
        if streams
        else {"mads_per_element": 2048}
    )
    for line, text in output.numbered():
        name, colon, value = (" ".join(part.split()) for part in text.partition(":"))
        indent = len(output.lines[line - 1].expandtabs(4)) - len(text.expandtabs(4))
        if not colon:
            is_description = title in _TESTS and indent > title_indent and not re.search(r"\)$|bandwidth$", name)
            if not is_description and (found := _TITLE.fullmatch(name.lower())):
                title, title_unit, title_indent = found[1], found[2] or "", indent
        elif found := re.fullmatch(r"(?:\w+ )?(device|backend)(?: \d+)?", name.lower()):
            title, labels = "", labels | {found[1]: value}
        elif title and value:
            dtype, row_names = _TESTS.get(title, ("", ""))
            vector = re.fullmatch(rf"{row_names}(\d{{0,2}})", name.lower())
            if title not in _TESTS or streams != (title == _BANDWIDTH) or not vector:
                output.leave_out(f"they are of other work than {output.workload} models")
            elif not (rate := _in_giga(line, value.lower(), title_unit)):
                output.leave_out("the device did not run them")
            elif streams:
                element_bytes = _FETCHES * 4 * int(vector[1] or 1)
                output.add(line, **labels, vector=name, element_bytes=element_bytes, bandwidth_gb_s=rate)
            else:
                output.add(line, **labels, vector=name, dtype=dtype, throughput_gop_s=rate)


def _in_giga(line: int, value: str, title_unit: str) -> float:
    """Convert a value such as `9.45 tflops (was 9.40, +0.5%)`. Return 0 for a test that was skipped or failed."""
    figure, *after = value.partition("(")[0].split() or [value]
    if figure.startswith("[") or figure.lstrip("-") in ("inf", "nan"):
        return 0.0
    if not (unit := _UNIT.fullmatch(after[0] if after else title_unit)):
        raise InputError(f"line {line}: we do not know the unit of {quoted(value)}. Restore the line, or remove it.")
    return round(number(line, figure) * _GIGA[unit[1]], 9)


TOOL = Tool(
    "clpeak",
    r"^[ \t]*(Global\s+memory\s+bandwidth|(\w+-precision|Integer)\s+compute)\b[^,;:\n]*\n(.*\n){0,8}?[ \t]*\w+[ \t]*:",
    ("stream", "roofline"),
    _read,
)
