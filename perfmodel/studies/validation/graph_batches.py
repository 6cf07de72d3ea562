"""Rows of `graph` differ in their networks. Their tables of kernels are padded and stacked, so they compile once."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from perfmodel.core.errors import located
from perfmodel.formats.tables.measurements import Measurements
from perfmodel.hardware.chip import PARAMETERS, Chip
from perfmodel.operators.graph_kernels import KernelRows
from perfmodel.workloads.graphs.graph import Graph


def graph_rows(data: Measurements) -> list[Graph]:
    """Each row's workload, but for the batch that its column gives. Each file is read once."""
    texts = {name: values for name, values in data.texts.items() if name not in PARAMETERS}
    networks, found, rows = dict[tuple[Any, Any], Any](), dict[tuple[Any, ...], Any](), []
    for row in range(len(data.measured)):
        own = {name: values[row] for name, values in texts.items()}
        if (key := tuple(own.values())) not in found:
            with located(f"{data.table.place}: {data.table.line(row)}"):
                source = own.get("file"), own.get("dims")
                earlier = {"file": networks[source], "function": None} if source in networks else {}
                found[key] = data.build({**data.arguments, **own, **earlier})
                networks[source] = found[key].network
        rows.append(found[key])
    return rows


def stacked_graphs(chip: Chip, graphs: Sequence[Graph]) -> dict[str, Any]:
    """The columns `geometry` and `batch`. A padding row is a copy of a real one that is never run."""
    geometries = [graph.plan(chip).geometry for graph in graphs]
    longest = dict[str, KernelRows]()
    for label, rows in (entry for geometry in geometries for entry in geometry["rows"].items()):
        longest[label] = max(longest.get(label, rows), rows, key=lambda each: len(each.repeats))

    def padded(rows: KernelRows | None, filler: KernelRows) -> KernelRows:
        filler = filler._replace(repeats=np.zeros_like(filler.repeats))
        return (
            filler if rows is None else jax.tree.map(lambda own, rest: np.append(own, rest[len(own) :]), rows, filler)
        )

    whole = [
        each | {"rows": {label: padded(each["rows"].get(label), filler) for label, filler in longest.items()}}
        for each in geometries
    ]
    batches = np.array([graph.batch for graph in graphs])
    return {"geometry": jax.tree.map(lambda *each: np.stack(each), *whole), "batch": batches}
