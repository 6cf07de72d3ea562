"""What limits the designs, over two axes."""

import itertools
from collections.abc import Sequence

import numpy as np

from perfmodel.core.errors import InputError, refuse_unknown
from perfmodel.engine.commands import RESOURCES
from perfmodel.report import units
from perfmodel.report.groups import grouped
from perfmodel.report.page.parts import Section, chart, hover, layer, tooltip
from perfmodel.studies.results.stored_results import StoredStudy

MOST_PAIRED_AXES = 24
MOST_CELLS = 5000
UNFIT = "does not fit"
_COLOURS = ("#1f66ad", "#f08c00", "#2f9e44", "#c2255c", "#7048e8", "#0c8599", "#8c564b", "#b5a800")


def map_section(results: StoredStudy, axes: Sequence[str] | None) -> Section:
    sample, paths = results.sample, [path for path, _ in results.summary["study"]["vary"]]
    if axes is not None:
        refuse_unknown("axis", axes, paths)
        if len(set(axes)) != 2 or len(axes) != 2:
            raise InputError("--axes takes two different axes, with a comma between them.")
    limiters, limiter = np.unique(np.where(sample["fits"], sample["bottleneck"], UNFIT), return_inverse=True)
    groups = {path: grouped(sample[path]) for path in axes or paths[:MOST_PAIRED_AXES]}
    if len(groups) == 1:
        groups[""] = np.array(["all"]), np.zeros(len(limiter), int)

    def counts(pair: Sequence[str]) -> np.ndarray:
        shape = *(len(groups[path][0]) for path in pair), len(limiters)
        cells = np.ravel_multi_index((*(groups[path][1] for path in pair), limiter), shape)
        return np.bincount(cells, minlength=int(np.prod(shape))).reshape(shape)

    x, y = axes or max(itertools.combinations(groups, 2), key=lambda pair: counts(pair).max(axis=-1).sum())
    labels = {path: _labels(path, groups[path][0]) for path in (x, y)}
    names, rows, found = [x, y or "designs", "commonest limit", "its share", "stored designs"], [], counts((x, y))
    for across, down in np.argwhere(found.any(axis=-1))[:MOST_CELLS]:
        cell = found[across, down]
        row = {"x": labels[x][across], "y": labels[y][down], "limit": limiters[cell.argmax()]}
        row["share"] = round(float(cell.max() / cell.sum()), 2)
        values = row["x"], row["y"], row["limit"], units.percent(row["share"]), f"{cell.sum():,}"
        rows.append(row | hover(dict(zip(names, values, strict=True)), names))
    shown = sorted({row["limit"] for row in rows} - {UNFIT})
    colours = {"domain": [*shown, UNFIT], "range": [*(_COLOURS * 3)[: len(shown)], "#aaaaaa"]}
    paleness = {"domain": [0, 1], "range": [0, 1]}
    tilt = {"labelAngle": -45 * (len(labels[x]) > 12)}
    cells = layer(
        {"type": "rect", "stroke": "white"}, rows, tooltip=tooltip(names),
        x={"field": "x", "title": x, "scale": {"domain": labels[x]}, "axis": tilt},
        y={"field": "y", "title": y, "scale": {"domain": labels[y][::-1]}},
        color={"field": "limit", "title": "limited by", "scale": colours},
        opacity={"field": "share", "type": "quantitative", "legend": None, "scale": paleness},
    )  # fmt: skip
    where = "that the search tried" if "evaluations" in results.summary else "drawn at random from the sweep"
    meanings = "; ".join(f"{name} is {RESOURCES[name]}" for name in shown)
    text = (
        f"The commonest bottleneck of {len(limiter):,} designs {where}, over all values of the other axes. It is paler "
        f"where it limits fewer of them. Choose the axes with --axes. {meanings and f'Here {meanings}.'}"
    )
    return Section("What limits the designs", [text], {"bottlenecks": chart("The bottleneck", [cells], height=340)})


def _labels(path: str, centres: np.ndarray) -> list[str]:
    """With more digits where four do not tell them apart."""
    labels = [units.by_name(path, each) for each in centres.tolist()]
    return labels if len(set(labels)) == len(labels) else list(map(str, centres))
