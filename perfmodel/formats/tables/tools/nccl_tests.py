"""github.com/NVIDIA/nccl-tests, and AMD's rccl-tests. A file may hold several runs, and NCCL's own log.

The benchmark prints a row in pieces, so NCCL's messages can land inside one. Its columns differ between versions:
`redop` and `root` may be absent, and an all-to-all's `redop` may be blank.
"""

import re
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from perfmodel.core.errors import InputError
from perfmodel.formats.tables.json_records import unfinished
from perfmodel.formats.tables.tools.output import Cells, Output, Tool, cut_short, number

_OPERATIONS = ("all_reduce", "all_gather", "reduce_scatter", "alltoall")
_OTHER = "other"
_LIBRARY_MESSAGE = re.compile(r":\d+:\d+ \[-?\d+\] .*?[NR]CCL (?:INFO|WARN)|[NR]CCL version")
_MESSAGE_TIME = re.compile(r"\[\d{4}-\d\d-\d\d [\d:.]+\] ")
_RANK = re.compile(r"#\s*Rank\s+(\d{1,6})\s+(?:Group\s+(\d+)\s)?.*?\bon\s+(\S+)")
_ROW_START = re.compile(r"\d+\s+\d+\s+[a-z]")
_NAMED_TYPE_BYTES = {"half": 2, "float": 4, "double": 8}
_LEAST_TELLING_GB_S = 0.5
"""Bandwidths have two decimals, so the ratio of two smaller ones says little."""


class _Result(NamedTuple):
    """The out-of-place figures of one size."""

    line: int
    size_bytes: float
    time_us: float
    algorithm_gb_s: float
    bus_gb_s: float
    cells: dict[str, str]
    checks: list[str]
    """The errors found out of place and in place, or N/A."""


@dataclass
class _Run:
    test: str = ""
    ranks: dict[int, tuple[str, str]] = field(default_factory=dict)
    """Each rank's group and host."""
    names: list[str] = field(default_factory=list)
    rows: list[Cells] = field(default_factory=list)


def _read(output: Output) -> None:
    runs, coming = list[_Run](), _Run()
    for line, whole in output.numbered():
        text = _without_message(whole)
        cells = text.lstrip("#").lower().split()
        if found := re.search(r"Collective test starting: (\S+)", text):
            coming = _Run(found[1].rpartition("/")[2].partition("_perf")[0])
        elif found := _RANK.match(text):
            if int(found[1]) in coming.ranks:  # a run that failed before its header
                coming.ranks.clear()
            coming.ranks[int(found[1])] = found[2] or "", found[3]
        elif cells[:2] == ["size", "count"]:
            runs.append(replace(coming, names=cells))
            coming = _Run()
        elif _ROW_START.match(text):
            if not runs:
                raise InputError(f"lacks the header '# size count type ...' above line {line}. Keep all of the output.")
            runs[-1].rows.append((line, cells))
        elif runs and runs[-1].rows and re.match(r"(?:\d[\d.e+]*\s+){3}", text):
            runs[-1].rows[-1][1].extend(cells)
    for run in runs:
        _add_run(output, run)


def _without_message(text: str) -> str:
    """Cut off a message of the library. Its host's name stays on the cell that it ran into, which is never a time."""
    if "CCL " not in text or not (found := _LIBRARY_MESSAGE.search(text)):
        return text
    return _MESSAGE_TIME.sub("", text[: found.start()])


def _add_run(output: Output, run: _Run) -> None:
    results = []
    for line, cells in run.rows:
        if result := _result(run.names, line, cells):
            results.append(result)
        elif line == run.rows[-1][0]:
            output.notes.append(unfinished(line))
        else:
            raise cut_short(line)
    if not results:
        return
    devices = _devices(output, run.ranks)
    test = run.test or _inferred(output, results, devices)
    for result in results:
        if test not in _OPERATIONS:
            output.leave_out(f"the model has only {', '.join(_OPERATIONS)}")
        elif result.size_bytes == 0:
            output.leave_out("their size is zero")
        elif "cputime" in result.cells:
            output.leave_out("with -C 1, the times are the host's and not the collective's")
        else:
            _check_time(result)
            if "#wrong" in run.names and any(re.match("[1-9]", each) for each in result.checks):
                output.notes.append("The benchmark found wrong values in some results. Their times are kept.")
            known = {"devices": devices} if devices else {}
            output.add(result.line, **known, op=test, size_bytes=result.cells["size"], latency_us=result.cells["time"])


def _result(names: list[str], line: int, cells: list[str]) -> _Result | None:
    """Match the cells to the header. Return None if they end before the first bandwidths."""
    if names[3:4] == ["redop"] and not re.match("[a-z]", "".join(cells[3:4])):
        cells = [*cells[:3], "", *cells[3:]]
    pairs = list(zip(names, cells, strict=False))
    first = dict(reversed(pairs))
    time = "cputime" if "cputime" in first else "time"
    if not {time, "algbw", "busbw"} <= first.keys():
        return None
    size_bytes, time_us, algorithm, bus = (number(line, first[name]) for name in ("size", time, "algbw", "busbw"))
    checks = [cell for name, cell in pairs if name in ("#wrong", "error")]
    return _Result(line, size_bytes, time_us, algorithm, bus, first, checks)


def _check_time(result: _Result) -> None:
    """algbw is size / time, or (n - 1) / n of that in old versions. If it is not, the cells are out of place."""
    rate_gb_s = result.size_bytes / max(result.time_us, 1e-9) / 1e3
    if not 0.45 * rate_gb_s - 0.01 <= result.algorithm_gb_s <= 1.1 * rate_gb_s + 0.01:
        raise InputError(
            f"line {result.line} has a time of {result.time_us:g} us, which does not go with its size and its algbw of "
            f"{result.algorithm_gb_s:g} GB/s. Restore or remove it."
        )


def _devices(output: Output, ranks: dict[int, tuple[str, str]]) -> int:
    """Count the ranks of one collective, or return 0 if none is listed. NCCL_TESTS_SPLIT runs one in each group."""
    if not ranks:
        return 0
    groups = {group for group, _ in ranks.values()}
    hosts = [host for group, host in ranks.values() if group == ranks[min(ranks)][0]]
    if len(set(hosts)) > 1:
        output.notes.append("Its ranks are on several hosts, and it does not say which links join them.")
    if len(groups) == 1:
        return max(ranks) + 1
    output.notes.append(f"Its {len(groups)} groups of ranks ran at once. Each result is for one group of {len(hosts)}.")
    return len(hosts)


def _inferred(output: Output, results: list[_Result], devices: int) -> str:
    """Work out the collective of a version that does not name it.

    busbw / algbw is 2 (n - 1) / n for an all-reduce, 1 for a send and receive, and (n - 1) / n for the three that
    share out the buffer, whose `count` is that of one share. An all-to-all and a send and receive cannot run in
    place, so that check is N/A even where the other one was made.
    """
    result = max(results, key=lambda each: (each.bus_gb_s, each.size_bytes))
    redop, root = result.cells.get("redop", "none"), result.cells.get("root", "-1")
    if not root.startswith("-1") or (not redop and "root" in result.cells):  # the second is a hypercube
        return _OTHER
    checked = [not each.startswith("n/a") for each in result.checks]
    not_in_place, in_place = checked == [True, False], checked[1:] == [True]
    if result.bus_gb_s >= _LEAST_TELLING_GB_S:
        rate_gb_s = result.size_bytes / max(result.time_us, 1e-9) / 1e3
        shared_out = result.bus_gb_s < max(result.algorithm_gb_s, 0.98 * rate_gb_s)
        one_pass = result.bus_gb_s == result.algorithm_gb_s
    else:
        elements = number(result.line, result.cells["count"])
        shared_out, one_pass = result.size_bytes > elements * _type_bytes(result.cells["type"]), devices <= 2
    output.overridable.add("op")
    if redop and not redop.startswith("none"):
        if shared_out:
            return "reduce_scatter"
        if not_in_place or (one_pass and devices > 2):
            return _OTHER
        if one_pass and not in_place:
            output.notes.append("It does not name its collective. We took all_reduce, but sendrecv prints the same.")
        return "all_reduce"
    if not shared_out:
        return _OTHER
    if not_in_place or not redop:
        return "alltoall"
    if not in_place and "redop" in result.cells:
        output.notes.append(
            "It does not name its collective. We took all_gather, but an all-to-all prints the same: "
            "give op=alltoall for that."
        )
    return "all_gather"


def _type_bytes(name: str) -> int:
    bits = re.search(r"\d+", name)
    return int(bits[0][:2]) // 8 if bits else _NAMED_TYPE_BYTES.get(name, 1)


TOOL = Tool("nccl-tests", r"^[ \t]*#[ \t]*size[ \t]+count[ \t]+type\b.*\bbusbw", ("collective",), _read)
