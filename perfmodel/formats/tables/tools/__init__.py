"""Reads the output of other people's benchmarks as it is. Each is known by its contents, not by the file's name."""

import re

from perfmodel.core.errors import InputError
from perfmodel.formats.tables.json_records import Record, holds_records, records_of
from perfmodel.formats.tables.table import Table, check_size
from perfmodel.formats.tables.tools import (
    babelstream,
    clpeak,
    gpu_benches,
    llama_bench,
    llm_servers,
    mixbench,
    nccl_tests,
    renamed,
)
from perfmodel.formats.tables.tools.output import Output, Tool, Wanted

TOOLS = (
    mixbench.TOOL,
    clpeak.TOOL,
    nccl_tests.TOOL,
    *babelstream.TOOLS,
    *renamed.TOOLS,
    *gpu_benches.TOOLS,
    *llama_bench.TOOLS,
    *llm_servers.TOOLS,
)
LONGEST_LINE = 2000
"""No benchmark writes a longer one, and the patterns stay quick."""
_SEARCHED_CHARACTERS = 2**20
_NOT_THE_BENCHMARKS = re.compile(
    r"""
    \x1b\[[\d;]{0,20}[mK]                                   # a terminal's colours
    | \[[\w@.-]{1,80},\d{1,6}\]<std(?:out|err)>:            # Open MPI's --tag-output, also in the middle of a line
    | ^\d{4}-\d\d-\d\dT[\d:.]{8,20}(?:Z|[+-][\d:]{4,5})[ ]  # the time stamp of a container's or a CI job's log
    | ^[ ]{0,6}\d{1,6}:[ ] | ^\[\d{1,6}\][ ]                # the rank, from srun --label or MPICH's -prepend-rank
    """,
    re.MULTILINE | re.VERBOSE,
)


def benchmark_table(text: str, wanted: Wanted) -> Table | None:
    """Return the results that the `wanted` workload can run, or None if no benchmark that we know wrote this text."""
    tool, output = _tool_by_pattern(text), Output(text, [], wanted)
    if tool is None and holds_records(text):
        keys = next(records_of(text, []), Record(0, {})).fields.keys()
        tool = next((each for each in TOOLS if not isinstance(each.signature, str) and each.signature <= keys), None)
    if tool is None:
        return None
    if wanted.workload not in tool.workloads:
        raise InputError(f"is output of {tool.name}, which measures the workload {' or '.join(tool.workloads)}.")
    check_size(text.count("\n"), 1)
    if isinstance(tool.signature, str):
        output.text = _without_decoration(text)
        output.lines = [line[:LONGEST_LINE].rstrip() for line in output.text.split("\n")]
    else:
        output.records = records_of(text, output.notes)
    tool.read(output)
    return output.table(tool.name)


def _tool_by_pattern(text: str) -> Tool | None:
    half = _SEARCHED_CHARACTERS // 2  # a library's log can fill many megabytes before the results
    ends = _without_decoration(text if len(text) <= 2 * half else f"{text[:half]}\n{text[-half:]}")
    ends = "\n".join(line[:LONGEST_LINE] for line in ends.split("\n") if line.strip())
    flags = re.MULTILINE | re.IGNORECASE
    return next(
        (each for each in TOOLS if isinstance(each.signature, str) and re.search(each.signature, ends, flags)), None
    )


def _without_decoration(text: str) -> str:
    return _NOT_THE_BENCHMARKS.sub("", text).replace("\u00a0", " ")
