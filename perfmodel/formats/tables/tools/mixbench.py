"""github.com/ekondis/mixbench, in its read-only form."""

import re

from perfmodel.core.errors import InputError
from perfmodel.formats.tables.json_records import unfinished
from perfmodel.formats.tables.tools.output import Output, Tool, cut_short, number

_TYPES = {"single": ("fp32", 4), "double": ("fp64", 8), "half": ("fp16x2", 2), "integer": ("int32", 4)}
"""By the first word above a type's columns: our name, and the bytes for each operand."""
_SETTINGS = {
    "buffer size": ("elements", 2**20 // 8),
    "elements per thread": ("elements_per_thread", 1),
    "elements per workitem": ("elements_per_thread", 1),
    "workgroup size": ("workgroup_size", 1),
}
"""Our argument, and the factor to it. The buffer is in MiB of doubles, and every type gets as many elements."""
_SEPARATOR = re.compile(r"\"?[ \t]*[,;][ \t]*\"?")


def _read(output: Output) -> None:
    """Each type has four cells: operations a byte, time, operations a second and bandwidth. The time has few digits."""
    types, known = list[str](), dict[str, object]()
    last_line = max(line for line, _ in output.numbered())
    for line, text in output.numbered():
        name, _, value = " ".join(text.split()).partition(":")
        first, *cells = _SEPARATOR.split(text.rstrip(",; ").strip('"'))
        if name.lower() == "device":
            known["device"] = value.strip()
        elif name.lower() in _SETTINGS and (found := re.fullmatch(r" ?(\d{1,9}) ?(MB)?", value)):
            argument, factor = _SETTINGS[name.lower()]
            known[argument] = int(found[1]) * factor
            output.overridable.add(argument)
        elif first.lower().split() == ["experiment", "id"]:
            types = [cell.lower().split()[0] for cell in cells if cell.strip()]
        elif types and first.isdigit():
            if len(cells) == 4 * len(types):
                _add_row(output, line, first, list(zip(types, cells[::4], cells[2::4], strict=True)), known)
            elif line == last_line and len(cells) < 4 * len(types):
                output.notes.append(unfinished(line))
            else:
                raise cut_short(line)


def _add_row(output: Output, line: int, mads: str, types: list[tuple[str, str, str]], known: dict[str, object]) -> None:
    for name, intensity, rate in types:
        if name not in _TYPES:
            output.leave_out("the model has no packed fp32" if name == "packed" else "we do not know their type")
        elif rate.lstrip("-") in ("inf", "nan") or number(line, rate) == 0:
            output.leave_out("the device did not run that type")
        elif abs(number(line, intensity) - (2 * number(line, mads) + 1) / _TYPES[name][1]) > 0.01:
            raise InputError(f"line {line} is not of mixbench's read-only GPU kernel, the one that we model.")
        else:
            output.add(line, **known, dtype=_TYPES[name][0], mads_per_element=mads, throughput_gop_s=rate)


TOOL = Tool("mixbench", r"^[ \t\"]*Experiment\s+ID\"?[,;][ \t\"]*Single\s+Precision", ("roofline",), _read)
