"""github.com/UoB-HPC/BabelStream, as text or with --csv. A file may hold several runs."""

import itertools
import math
import re

from perfmodel.core.errors import InputError, refuse_unknown
from perfmodel.formats.tables.delimited_text import table_from_text
from perfmodel.formats.tables.json_records import unfinished
from perfmodel.formats.tables.tools.output import Output, Tool, cut_short, number, numeric_rows

_STREAMS = {"copy": (1, 1), "mul": (1, 1), "add": (2, 1), "triad": (2, 1), "dot": (2, 0), "nstream": (3, 1)}
"""Arrays read and written."""
_ARRAYS = 3
_RATE = r"([KMGT]i?)(?:B|Bytes)(?:/|.per.)s"
_CSV_HEADER = r"^(?=.*\bn.elements\b)(?=.*\bsizeof\b)"
_Estimate = tuple[float, float]
"""How far an array's size in bytes may be off for its rounding, and that size."""


def _read_text(output: Output) -> None:
    sizes: dict[str, _Estimate] = {}
    elements, element_bytes, rate_bytes, labels = 0.0, 8, 0, dict[str, str]()
    last_line = max(line for line, _ in output.numbered())
    for line, text in output.numbered():
        text = re.sub(r"(\.\d{3})(?=\d\.\d{5})", r"\1 ", " ".join(text.lower().split()))  # 10 TB/s fills its column
        kernel, *cells = text.split()
        if text.startswith(("babelstream", "running ")):
            sizes, elements, rate_bytes = {}, 0, 0
        elif text.startswith("number of elements:"):
            elements = number(line, cells[-1])
        elif found := re.match(r"(array|total) size: ?([\d.]+) ?([kmgt]i?)b\b", text):
            sizes[found[1]] = _estimate(line, found[2], _unit_bytes(found[3]) / (_ARRAYS if found[1] == "total" else 1))
        elif kernel == "precision:":
            element_bytes = 4 if re.search("float(?!64)|single|32", text) else 8
        elif found := re.match(r"\s*Using \w+ device:? (.+)", output.lines[line - 1]):
            labels = {"device": found[1]}
        elif kernel == "function":
            rate_bytes = _rate_bytes(text)
        elif found := re.fullmatch(rf"bandwidth \({_RATE}\): ?(\S+)", text, re.IGNORECASE):  # from --triad-only
            array_bytes = elements * element_bytes or _array_bytes(line, list(sizes.values()))
            _add(output, line, "triad", array_bytes, element_bytes, number(line, found[2]) * _rate_bytes(text), labels)
            output.notes.append("With --triad-only, its bandwidth is the mean of all runs, not the best.")
        elif rate_bytes and (kernel in _STREAMS or re.fullmatch(r"\S+( [\d.]+){4}", text)):
            if len(cells) != 4:
                if line != last_line:
                    raise cut_short(line)
                output.notes.append(unfinished(line))
                continue
            bytes_per_s = number(line, cells[0]) * rate_bytes
            timed = _estimate(line, cells[1], bytes_per_s / sum(_STREAMS.get(kernel, (1,))))
            array_bytes = elements * element_bytes or _array_bytes(line, [*sizes.values(), timed] if sizes else [])
            _add(output, line, kernel, array_bytes, element_bytes, bytes_per_s, labels)


def _estimate(line: int, printed: str, scale: float) -> _Estimate:
    return 0.5 * 10.0 ** -len(printed.partition(".")[2]) * scale, number(line, printed) * scale


def _array_bytes(line: int, estimates: list[_Estimate]) -> float:
    """Undo the rounding of sizes, which have one decimal even in GB.

    The most exact of the array's size, the total size and bandwidth x time is taken, or the power of two that would
    be printed the same.
    """
    if not estimates:
        raise InputError(f"lacks the line 'Array size: ...' above line {line}. Keep all of the output.")
    rounding_bytes, size_bytes = min(estimates)
    if size_bytes <= 0:
        raise InputError(f"line {line}: the arrays' size is rounded to zero. Run the benchmark with --csv.")
    power_of_two = 2.0 ** round(math.log2(size_bytes))
    return power_of_two if abs(power_of_two - size_bytes) <= rounding_bytes else size_bytes


def _read_csv(output: Output) -> None:
    """Read each table of kernels. Between them stand the device's name and, since version 5, a table of phases."""
    headers = [line for line, text in output.numbered() if re.match(_CSV_HEADER, text, re.IGNORECASE)]
    for header, following in itertools.pairwise([*headers, len(output.lines) + 1]):
        names, *below = output.lines[header - 1 : following - 1]
        if "phase" in names.lower():
            continue
        rows = [text if len(re.findall("[,;\t]+[^,;\t]", text)) >= 3 else "" for text in below]
        table = table_from_text("\n" * (header - 1) + "\n".join([names, *rows]))
        rate = next((name for name in table.columns if _rate_bytes(name)), "max_mbytes_per_sec")
        refuse_unknown("column", ["function"], table.columns)
        figures = numeric_rows(table, "n_elements", "sizeof", rate)
        for kernel, (line, elements, size, value) in zip(table.columns["function"], figures, strict=True):
            _add(output, line, kernel.lower(), elements * size, size, value * _rate_bytes(rate), {})


def _unit_bytes(prefix: str) -> int:
    return int((1024 if prefix.lower().endswith("i") else 1000) ** ("kmgt".index(prefix[0].lower()) + 1))


def _rate_bytes(header: str) -> int:
    found = re.search(_RATE, header, re.IGNORECASE | re.ASCII)
    return _unit_bytes(found[1]) if found else 0


def _add(
    output: Output,
    line: int,
    kernel: str,
    array_bytes: float,
    element_bytes: float,
    bytes_per_s: float,
    labels: dict[str, str],
) -> None:
    """Its bandwidth is that of the quickest run, and has more digits than its times."""
    if kernel not in _STREAMS:
        return output.leave_out(f"we know only the kernels {', '.join(_STREAMS)}")
    reads, writes = _STREAMS[kernel]
    output.add(
        line, **labels, kernel=kernel, read_streams=reads, write_streams=writes, element_bytes=element_bytes,
        working_set_bytes=array_bytes * (reads + writes), bandwidth_gb_s=bytes_per_s / 1e9,
    )  # fmt: skip


TOOLS = (
    Tool("BabelStream", rf"^[ \t]*(function[ \t]+{_RATE}|running[ \t]+triad[ \t]+\d+)", ("stream",), _read_text),
    Tool("BabelStream", _CSV_HEADER, ("stream",), _read_csv),
)
