"""What `predict --trace` writes: a Perfetto trace, and a picture beside it."""

from pathlib import Path
from typing import Any

from perfmodel.core.errors import InputError
from perfmodel.engine.trace_spans import unrolled
from perfmodel.formats.arguments import arguments_of
from perfmodel.formats.atomic import check_writable
from perfmodel.formats.traces.calls import busy_by_command_s
from perfmodel.formats.traces.trace_writer import slices_of, write_trace
from perfmodel.hardware.chip import Chip, origin_of
from perfmodel.operators.program import Workload
from perfmodel.report.schedule_plot import plot_schedule

TRACE_SUFFIXES = (".pb", ".pftrace", ".perfetto-trace", ".perfetto", ".trace")


def write_schedule(chip: Chip, workload: Workload, path: Path) -> dict[str, Any]:
    """Returns more keys for the prediction's report. Only a file named as a trace is ever replaced."""
    check_writable(path, path.suffix.lower() if path.suffix.lower() in TRACE_SUFFIXES else TRACE_SUFFIXES[0])
    picture = path.with_name(f"{path.stem}.timeline.png")
    check_writable(picture, ".png")
    if not (spans := unrolled(chip, workload)):
        raise InputError("this work takes no time, so there is nothing to trace.")
    arguments = arguments_of(workload)
    # A row of measurements is one call, so the arguments describe it only where all calls are the same.
    alike = arguments.pop("calls", None) or not spans[-1].call
    slices, flows = slices_of(spans, int(chip.dies), arguments if alike else {})
    write_trace(slices, flows, path)
    plot_schedule(spans, f"{workload.name} on {origin_of(chip).name}: what each die runs", picture)
    on_tracks = (each for each in slices if not each.annotations)
    return {"trace": str(path), "trace_picture": str(picture), "busy_by_command_s": busy_by_command_s(on_tracks)}
