"""A schedule's picture: the whole of it, and a stretch of a few operators."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from perfmodel.engine.commands import CommandKind
from perfmodel.engine.trace_spans import TraceSpan
from perfmodel.formats.atomic import replacing
from perfmodel.formats.traces.profiler_layout import COMMANDS
from perfmodel.report import units

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CLOSE_UP_SPANS = 40


def plot_schedule(spans: Sequence[TraceSpan], title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    kinds = [kind for kind in COMMANDS if any(span.kind == kind for span in spans)]
    end_ns = max((span.end_ns for span in spans), default=1)
    windows = [(0, end_ns)]
    if len(spans) > CLOSE_UP_SPANS:
        middle = spans[(len(spans) - CLOSE_UP_SPANS) // 2 :][:CLOSE_UP_SPANS]
        windows.append((min(span.start_ns for span in middle), max(span.end_ns for span in middle)))
    figure = Figure(figsize=(13, (0.3 * len(kinds) + 1.6) * len(windows) + 0.6), layout="constrained")
    panels = figure.subplots(len(windows), squeeze=False)[:, 0]
    for panel, window in zip(panels, windows, strict=True):
        _draw(panel, spans, kinds, window, labelled=window is windows[-1])
    if len(windows) > 1:
        scale_ns = units.time_unit(end_ns * 1e-9)[1] * 1e9
        panels[0].axvspan(*(each / scale_ns for each in windows[1]), color="black", alpha=0.25, linewidth=0)
    figure.suptitle(title, parse_math=False)
    with replacing(path) as temporary:
        figure.savefig(temporary, dpi=110)


def _draw(
    axes: "Axes", spans: Sequence[TraceSpan], kinds: list[str], window: tuple[int, int], *, labelled: bool
) -> None:
    first_ns, last_ns = window
    shown = [each for each in spans if each.end_ns > first_ns and each.start_ns < last_ns]
    unit, scale_s = units.time_unit((last_ns - first_ns) * 1e-9)

    def at(time_ns: float) -> float:
        return (time_ns - first_ns) * 1e-9 / scale_s

    for row, kind in enumerate(kinds):
        bars = [(at(each.start_ns), at(each.end_ns) - at(each.start_ns)) for each in shown if each.kind == kind]
        edges = {"edgecolor": "white", "linewidth": 0.5} if labelled else {"linewidth": 0, "snap": False}
        axes.broken_barh(bars, (row - 0.4, 0.8), facecolor=f"C{COMMANDS.index(kind)}", **edges)
    named, free_ns = {}, float(first_ns)
    for each in shown if labelled else ():
        centre_ns = (each.start_ns + each.end_ns) / 2
        if each.kind in (CommandKind.ENGINE.value, CommandKind.DEVICE_HDMA.value) and free_ns <= centre_ns <= last_ns:
            named[at(centre_ns)], free_ns = each.layer[-28:], centre_ns + (last_ns - first_ns) / 40
    axes.secondary_xaxis("top").set_xticks(
        list(named), list(named.values()), rotation=30, ha="left", fontsize=8, parse_math=False
    )
    origin = f" from {units.duration(first_ns * 1e-9)} (shaded above)" if first_ns else ""
    axes.set(xlim=(0, at(max(last_ns, first_ns + 1))), ylim=(len(kinds) - 0.4, -0.6), xlabel=f"time, {unit}{origin}")
    axes.set_yticks(range(len(kinds)), kinds)
