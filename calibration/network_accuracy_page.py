"""Fills the template of docs/network-accuracy.md."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from string import Template
from typing import NamedTuple

import numpy as np
from csv_rows import read_rows

from perfmodel.studies.fitting.run import Calibration
from perfmodel.studies.validation.errors_by_row import Validation

TEMPLATE = Path(__file__).with_name("network-accuracy.template.md")
FIRST_LINE = 2


class Transfer(NamedTuple):
    fitted_on: str
    result: Validation


def accuracy_page(
    fits: Mapping[str, Calibration], transfers: Sequence[Transfer], transformers: Mapping[str, Validation], build: Path
) -> str:
    vision, left_out = read_rows(build / "vision.csv"), json.loads((build / "left_out.json").read_text())
    atom, named = fits["atom"].tables[0].columns, read_rows(build / "atom.csv")
    return Template(TEMPLATE.read_text()).substitute(
        models=len({row["model"] for row in vision}),
        families=len({row["family"] for row in vision}),
        fitted="\n".join(_vision_row(table, vision) for step in ("rtx4090", "rtx3090") for table in fits[step].tables),
        transfers="\n".join(_vision_row(each.result, vision, each.fitted_on) for each in transfers),
        transformers="\n".join(_transformer_rows(transformers, read_rows(build / "transformers.csv"))),
        convolutions="\n".join(
            _row(table.chip, table.where[1].partition("=")[2], table.rows, *_both(table))
            for table in fits["cudnn"].tables
        ),
        atom="\n".join(
            _row(
                row["model"],
                row["scenario"],
                row["batch"],
                *(f"{atom[key][at]:.3g}" for key in ("measured", "predicted", "roofline")),
            )
            for at, row in enumerate(named)
        ),
        atom_terms=" and ".join(f"`{path}` = {each.value:.2g}" for path, each in fits["atom"].parameters.items()),
        left_out="\n".join(
            _row(f"`{table}`", f"{count:,}", reason) for table, own in left_out.items() for reason, count in own.items()
        ),
    )


def _row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def _errors(predicted: np.ndarray, measured: np.ndarray) -> str:
    return " / ".join(f"{each:.1f}" for each in np.percentile(100 * np.abs(predicted / measured - 1), [50, 90]))


def _both(table: Validation) -> tuple[str, str]:
    model, roofline = (_errors(table.columns[name], table.columns["measured"]) for name in ("predicted", "roofline"))
    return f"**{model}**", roofline


def _was_set_aside(family: str) -> bool:
    """A third of the families, by a hash of the name. Nobody saw their errors while the rules were being written."""
    return hashlib.sha256(family.encode()).digest()[0] % 3 == 0


def _vision_row(table: Validation, rows: Sequence[Mapping[str, str]], *fitted_on: str) -> str:
    aside = np.array([_was_set_aside(rows[line - FIRST_LINE]["family"]) for line in table.columns["line"]])
    _, framework, phase = (each.partition("=")[2] for each in table.where)
    model, roofline = _both(table)
    on_those = _errors(table.columns["predicted"][aside], table.columns["measured"][aside])
    return _row(table.chip, *fitted_on, f"`{framework}`, {phase}", f"{table.rows:,}", model, on_those, roofline)


def _transformer_rows(results: Mapping[str, Validation], rows: Sequence[Mapping[str, str]]) -> Iterator[str]:
    def row(label: str, devices: Sequence[str]) -> str:
        joined = {key: np.concatenate([results[each].columns[key] for each in devices]) for key in keys}
        theirs = np.array([float(rows[line - FIRST_LINE]["peer_neusight_ms"]) for line in joined["line"]])
        ours, peer, roofline = (
            _errors(each, joined["measured"]) for each in (joined["predicted"], theirs, joined["roofline"])
        )
        return _row(label, len(theirs), f"**{ours}**", peer, roofline)

    keys, seen = ("line", "measured", "predicted", "roofline"), {e["device"]: e["peer_trained_on_device"] for e in rows}
    unseen = [name for name in results if seen[name] == "0"]
    yield row("GPUs that neither saw", unseen)
    yield from (row(f"of those, {name}", [name]) for name in unseen)
    yield row("GPUs that NeuSight was trained on", [name for name in results if name not in unseen])
