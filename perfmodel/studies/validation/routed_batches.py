"""Rows of NoC workloads differ in their tiles, which are static. Their routes are reduced to numbers, and stacked."""

from typing import Any

import numpy as np

from perfmodel.components.floorplan import Floorplan
from perfmodel.core.errors import located
from perfmodel.formats.arguments import build_workload
from perfmodel.formats.tables.measurements import CASE, Measurements
from perfmodel.formats.traces import transfer_list
from perfmodel.hardware.chip import PARAMETERS, Chip, component_of
from perfmodel.workloads.noc.flows import NocFlows
from perfmodel.workloads.noc.routed import Routed
from perfmodel.workloads.noc.streams import Geometry


def routed_rows(chip: Chip, data: Measurements) -> list[tuple[Routed, Geometry]]:
    """Each row's workload, with the numeric arguments of the first like it, and its geometry."""
    plan = component_of(chip, "floorplan", data.kind.name)
    if data.kind is NocFlows:
        return _flows(plan, data)
    found: dict[tuple[Any, ...], tuple[Routed, Geometry]] = {}
    texts = {name: values for name, values in data.texts.items() if name not in PARAMETERS}
    keys = [tuple(values[row] for values in texts.values()) for row in range(len(data.measured))]
    for row, key in enumerate(keys):
        if key not in found:
            numbers = {name: values[row] for name, values in data.numbers.items() if name not in PARAMETERS}
            with located(f"{data.table.place}: {data.table.line(row)}"):
                work = data.build({**data.arguments, **numbers, **dict(zip(texts, key, strict=True))})
                assert isinstance(work, Routed)
                found[key] = work, work.routed(plan)
    return [found[key] for key in keys]


def stacked(geometries: list[Geometry]) -> dict[str, np.ndarray]:
    """Arrays are padded with their last entry, which changes no maximum."""
    columns = {}
    for name in geometries[0]:
        values = [np.asarray(geometry[name], float) for geometry in geometries]
        longest = max(each.size for each in values)
        columns[name] = np.stack(
            [np.pad(each, (0, longest - each.size), "edge") if each.ndim else each for each in values]
        )
    return columns


def _flows(plan: Floorplan, data: Measurements) -> list[tuple[Routed, Geometry]]:
    """The rows of one case run together, and each measures its own flow. Without that column, each runs alone."""
    cases: dict[object, list[int]] = {}
    for row, case in enumerate(data.table.columns.get(CASE, data.table.lines)):
        cases.setdefault(case, []).append(row)
    values: dict[str, Any] = {**data.texts, **data.numbers}
    found: dict[int, tuple[Routed, Geometry]] = {}
    for rows in cases.values():
        own = {
            name: each[rows[0]] for name, each in values.items() if name not in {*transfer_list.COLUMNS, *PARAMETERS}
        }
        transfers = transfer_list.transfers_of(data.table, values, rows)
        work = build_workload(NocFlows.name, {**data.arguments, **own, "transfers": transfers})
        assert isinstance(work, NocFlows)
        found |= {row: (work, geometry) for row, geometry in zip(rows, work.each_routed(plan), strict=True)}
    return [found[row] for row in range(len(data.measured))]
