"""Fills the template of docs/network-accuracy.md."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from string import Template
from typing import Any, NamedTuple

import numpy as np
from converters.csv_rows import read_rows
from converters.network_tables import ATOM, TRANSFORMERS, VISION, network_tables
from digests import chip_digest, files_digest, model_digest, tables_digest
from ledger import Ledger
from stored_fit import StoredFit

import perfmodel as pm
from perfmodel.report import units
from perfmodel.studies.validation.errors_by_row import Validation, figures_of_merit

TEMPLATE = Path(__file__).with_name("network-accuracy.template.md")
FIRST_LINE = 2
ATOM_COLUMNS = ("measured", "predicted", "roofline")


class Transfer(NamedTuple):
    """A card under a profile that was fitted on another, and the filters that pick its rows."""

    fitted_on: str
    chip: pm.Chip
    where: list[str]


def accuracy_page(
    ledger: Ledger, fits: Mapping[str, StoredFit], transfers: Sequence[Transfer], from_sheets: Mapping[str, pm.Chip]
) -> str:
    """`from_sheets` are the GPUs on which transformers were measured."""
    of_tables = [files_digest([Path(__file__)]), tables_digest("networks")]

    def inputs(*chips: pm.Chip) -> list[str]:
        return [*of_tables, model_digest(["graph"]), *(chip_digest(chip, "graph") for chip in chips)]

    sample = ledger.score("network-sample", of_tables, _sample)
    transferred = ledger.score(
        "network-transfers", inputs(*(each.chip for each in transfers)), lambda: list(map(_transfer_row, transfers))
    )
    transformers = ledger.score(
        "transformers", inputs(*from_sheets.values()), lambda: list(_transformer_rows(from_sheets))
    )
    vision, atom = [table for step in ("rtx4090", "rtx3090") for table in fits[step].tables], fits["atom"]
    return Template(TEMPLATE.read_text()).substitute(
        models=sample["models"],
        families=sample["families"],
        fitted="\n".join(_vision_row([each.chip], each.where, each.rows, each.merit, each.details) for each in vision),
        transfers="\n".join(transferred),
        transformers="\n".join(transformers),
        convolutions="\n".join(
            _row(table.chip, table.where[1].partition("=")[2], table.rows, *_both(table.merit))
            for table in fits["cudnn"].tables
        ),
        atom="\n".join(
            _row(*labels, *(f"{atom.tables[0].details[f'{key} {at}']:.3g}" for key in ATOM_COLUMNS))
            for at, labels in enumerate(sample["atom"])
        ),
        atom_terms=" and ".join(f"`{each.label}` = {each.fitted.value:.2g}" for each in atom.estimates),
        left_out="\n".join(
            _row(f"`{table}`", f"{count:,}", reason)
            for table, own in sample["left_out"].items()
            for reason, count in own.items()
        ),
    )


def _sample() -> dict[str, Any]:
    left_out, vision = network_tables(), read_rows(VISION)
    return {
        "models": len({row["model"] for row in vision}),
        "families": len({row["family"] for row in vision}),
        "left_out": left_out,
        "atom": [[row[key] for key in ("model", "scenario", "batch")] for row in read_rows(ATOM)],
    }


def atom_rows(table: Validation) -> dict[str, float]:
    return {f"{key} {at}": value for key in ATOM_COLUMNS for at, value in enumerate(table.columns[key])}


def _row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def _errors(predicted: np.ndarray, measured: np.ndarray) -> str:
    return " / ".join(f"{each:.1f}" for each in np.percentile(100 * np.abs(predicted / measured - 1), [50, 90]))


def _both(merit: Mapping[str, float]) -> tuple[str, str]:
    return f"**{units.errors(merit)}**", units.errors(merit, "roofline_")


def _was_set_aside(family: str) -> bool:
    """A third of the families, by a hash of the name. Nobody saw their errors while the rules were being written."""
    return hashlib.sha256(family.encode()).digest()[0] % 3 == 0


def set_aside_errors(table: Validation) -> dict[str, float]:
    rows = read_rows(VISION)
    aside = np.array([_was_set_aside(rows[line - FIRST_LINE]["family"]) for line in table.columns["line"]])
    return figures_of_merit({name: values[aside] for name, values in table.columns.items()})


def _vision_row(
    chips: Sequence[str], where: Sequence[str], rows: int, merit: Mapping[str, float], set_aside: Mapping[str, float]
) -> str:
    (_, framework, phase), (model, roofline) = (each.partition("=")[2] for each in where), _both(merit)
    return _row(*chips, f"`{framework}`, {phase}", f"{rows:,}", model, units.errors(set_aside), roofline)


def _transfer_row(transfer: Transfer) -> str:
    network_tables()
    table = pm.validate(transfer.chip, "graph", VISION, where=transfer.where)
    chips = table.chip, transfer.fitted_on
    return _vision_row(chips, table.where, table.rows, table.summary(), set_aside_errors(table))


def _transformer_rows(chips: Mapping[str, pm.Chip]) -> Iterator[str]:
    network_tables()
    rows = read_rows(TRANSFORMERS)
    results = {name: pm.validate(chip, "graph", TRANSFORMERS, where=[f"device={name}"]) for name, chip in chips.items()}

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
