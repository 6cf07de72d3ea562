"""Six programs of github.com/RRZE-HPC/gpu-benches, as at 1038c5d and in their older layouts. Their kB are KiB."""

import re

from perfmodel.core.errors import InputError, quoted
from perfmodel.formats.tables.tools.output import Cells, Output, Tool, cut_short, number

_STREAMS = {
    "init": (0, 1, 0),
    "write": (0, 1, 0),
    "read": (1, 0, 1),
    "scale": (1, 1, 1),
    "triad": (3, 1, 3),
    "3pt": (1, 1, 3),
    "5pt": (1, 1, 5),
}
"""Arrays read, arrays written, and loads."""
_OLDER_STREAMS = _STREAMS | {"triad": (2, 1, 2)}
_L2_STREAM_KERNELS = ("read", "scale", "triad", "write")
_THREADS = 1024
_LIMITING_LDS_BYTES = {"1": 33024, "2": 22016}
"""The least multiple of 256 bytes that lets only so many workgroups into 64 KiB, as the benchmark searches for it."""


def _results(output: Output) -> list[Cells]:
    """Split the lines that start with two numbers. Units, and the warnings of an older gpu-stream, are dropped."""
    rows = [
        (line, re.sub(r"! \d+ blocks per SM|GB/s:?|kB|ms\b|[%|]", " ", text).split())
        for line, text in output.numbered()
        if re.match(r"\d+(\s*kB)?(\s+\d|$)", text)
    ]
    return output.without_unfinished_row(rows)


def _latency(output: Output) -> None:
    """Loads, clock, size, time and cycles: the mean, the median and two percentiles.

    Older versions print one figure for the cycles, and put their pointers 64 bytes apart.
    """
    for line, cells in _results(output):
        if len(cells) not in (5, 8):
            raise cut_short(line)
        output.implied = {"stride_bytes": 128 if len(cells) == 8 else 64}
        output.add(line, clock_mhz=cells[1], working_set_kib=cells[2], latency_cycles=cells[min(5, len(cells) - 1)])


def _private_cache(output: Output) -> None:
    """Size, time, spread and bandwidth. One workgroup on each core reads the same buffer again and again."""
    output.implied = {"write_streams": 0, "element_bytes": 512, "workgroup_size": 512, "intended_workgroups_per_cu": 1}
    output.notes.append(
        "Every core reads the whole working set in this benchmark. On a chip without [issue], stream gives each core "
        "a part of it, so a private cache seems to hold more than it does."
    )
    for line, cells in _results(output):
        if len(cells) < 4:
            raise cut_short(line)
        output.add(line, working_set_kib=cells[0], bandwidth_gb_s=cells[3])


def _shared_cache(output: Output) -> None:
    """Chunk, size, time, spread and bandwidth. A workgroup of 1,024 threads reads each chunk."""
    output.implied = {"write_streams": 0, "workgroup_size": _THREADS}
    for line, cells in _results(output):
        if len(cells) < 5:
            raise cut_short(line)
        element_bytes = number(line, cells[0]) * 1024 / _THREADS
        output.add(line, element_bytes=element_bytes, working_set_kib=cells[1], bandwidth_gb_s=cells[4])


def _stream(output: Output) -> None:
    """Workgroup size, threads, workgroups on each core, occupancy, and a bandwidth for each kernel.

    The older header starts with `blockSize`. That version always has two workgroups on a core, arrays of 1 GiB rather
    than 2, and a triad that reads two arrays rather than three.
    """
    header = next(text for _, text in output.numbered() if re.match(_STREAM_HEADER, text, re.IGNORECASE)).lower()
    kernels, older = header.partition("|")[2].split(), header.startswith("blocksize")
    if unknown := [name for name in kernels if name not in _STREAMS]:
        raise InputError(f"has the kernel {quoted(unknown[0])}, and we know only {', '.join(_STREAMS)}.")
    output.implied = {"element_bytes": 8} | ({"intended_workgroups_per_cu": 2} if older else {})
    streams, array_kib, first = (_OLDER_STREAMS, 2**20, 3) if older else (_STREAMS, 2**21, 4)
    for line, cells in _results(output):
        if len(cells) != first + len(kernels):
            raise cut_short(line)
        launch = {"workgroup_size": cells[0]} if older else _launch(output, line, cells[0], cells[2], cells[3])
        for kernel, cell in zip(kernels, cells[first:], strict=True):
            _add_kernel(output, line, kernel, streams[kernel], array_kib, launch, cell)


def _l2_stream(output: Output) -> None:
    """Workgroup size, workgroups on each core, threads, the size of two arrays and occupancy, with no header.

    Each kernel then has its best, median and worst bandwidth, of which the median is read.
    """
    output.implied = {"element_bytes": 8}
    for line, cells in _results(output):
        if len(cells) != 5 + 3 * len(_L2_STREAM_KERNELS):
            raise cut_short(line)
        launch = _launch(output, line, cells[0], cells[1], cells[4])
        for kernel, cell in zip(_L2_STREAM_KERNELS, cells[6::3], strict=True):
            _add_kernel(output, line, kernel, _STREAMS[kernel], number(line, cells[3]) / 2, launch, cell)


def _launch(output: Output, line: int, threads: str, workgroups: str, occupancy_pct: str) -> dict[str, str]:
    """Give a row's launch shape. The benchmark limits its occupancy by holding LDS that it does not use.

    An occupancy counted out of 1,024 threads marks RDNA 2, whose pairs of cores pool their LDS and so admit one more
    workgroup than was intended. The model works that out from `lds_bytes`.
    """
    launch = {"workgroup_size": threads, "intended_workgroups_per_cu": workgroups}
    of_1024_pct = 100 * number(line, threads) * number(line, workgroups) / _THREADS
    if abs(of_1024_pct - number(line, occupancy_pct)) < 0.06:
        output.overridable.add("lds_bytes")
        launch["lds_bytes"] = str(_LIMITING_LDS_BYTES.get(workgroups, 0))
    return launch


def _add_kernel(
    output: Output,
    line: int,
    kernel: str,
    streams: tuple[int, int, int],
    array_kib: float,
    launch: dict[str, str],
    bandwidth_gb_s: str,
) -> None:
    reads, writes, loads = streams
    output.add(
        line, kernel=kernel, **launch, read_streams=reads, write_streams=writes, loads_per_thread=loads,
        working_set_kib=array_kib * (reads + writes), bandwidth_gb_s=bandwidth_gb_s,
    )  # fmt: skip


def _small_kernels(output: Output) -> None:
    """Elements, their size, and a bandwidth for each workgroup size, doubling up to 1,024. Occupancy is not limited."""
    for line, cells in _results(output):
        if not 3 <= len(cells) <= 2 + _THREADS.bit_length():
            raise cut_short(line)
        for doublings_left, cell in zip(reversed(range(len(cells) - 2)), cells[2:], strict=True):
            threads = _THREADS >> doublings_left
            if number(line, cell) == 0:
                output.leave_out("their bandwidth is rounded to zero")
                continue
            output.add(
                line, working_set_bytes=16 * number(line, cells[0]), workgroup_size=threads,
                intended_workgroups_per_cu=min(32, 2 * _THREADS // threads), bandwidth_gb_s=cell,
            )  # fmt: skip


def _other_program(output: Output) -> None:
    raise InputError(
        "is output of gpu-benches, but holds no results of gpu-latency, gpu-stream, gpu-l2-stream, gpu-cache, "
        "gpu-l2-cache or gpu-small-kernels. Its other programs are not read."
    )


def _spaced(*cells: str) -> str:
    """Build a pattern for a line that starts with these cells."""
    return r"^[ \t]*" + r"[ \t]+".join(cells)


_CLOCK = _spaced("clock:", r"\d+")
_STREAM_HEADER = _spaced(r"block(Size|[ \t]+smBlocks)", "threads", r"\S+", r"\|")
_LATENCY_ROW = _spaced(r"\d{4,}", r"\d{3,4}", r"[\d.]+", r"\d+\.\d", r"\d+\.\d(([ \t]+\d+\.\d){3})?[ \t]*$")
_SIZE = r"\d+[ \t]*kB"
TOOLS = (
    Tool("gpu-benches' gpu-stream", _STREAM_HEADER, ("stream",), _stream),
    Tool("gpu-benches' gpu-l2-stream", _spaced(*[r"\d+"] * 4, r"[\d.]+%", r"\|", "GB/s:"), ("stream",), _l2_stream),
    Tool("gpu-benches' gpu-l2-cache", _spaced(_SIZE, _SIZE, r"\d+ms"), ("stream",), _shared_cache),
    Tool("gpu-benches' gpu-cache", _spaced(_SIZE, r"\d+ms", r"[\d.]+%"), ("stream",), _private_cache),
    Tool("gpu-benches' gpu-small-kernels", _spaced(r"\d+", r"\d+kB", r"\d+", r"\d+"), ("stream",), _small_kernels),
    Tool(
        "gpu-benches' gpu-latency",
        rf"\A(?:(?>(?s:.*?){_CLOCK})(?s:.*?))?{_LATENCY_ROW}",
        ("pointer-chase",),
        _latency,
    ),
    Tool("gpu-benches", _CLOCK + r"[ \t]+\d+", ("stream", "pointer-chase"), _other_program),
)
