"""Exports the networks that were measured, and writes the tables of `graph` workloads that name them."""

import json
from typing import Any

from digests import tables_digest
from folders import BUILD, HERE, reference, write

from perfmodel.core.errors import InputError

FOLDER = BUILD / "networks"
VISION, TRANSFORMERS, ATOM = (FOLDER / f"{name}.csv" for name in ("vision", "transformers", "atom"))


def network_tables() -> dict[str, dict[str, int]]:
    """Write the tables unless they are there. Return how many rows of each source were left out, and why."""
    record, stamp = FOLDER / "tables.json", tables_digest("networks")
    made: dict[str, Any] = json.loads(record.read_bytes()) if record.exists() else {}
    if made.get("stamp") != stamp:
        write(record, json.dumps(made := {"stamp": stamp, "left_out": _exported()}))
    return made["left_out"]


def _exported() -> dict[str, dict[str, int]]:
    try:
        from converters.transformer_tables import write_atom_table, write_transformer_table
        from converters.vision_tables import write_vision_table

        print("Exporting the measured networks, which the first time takes a quarter of an hour.", flush=True)
        left_out = {"transformer_steps.csv": write_transformer_table(reference(), TRANSFORMERS)}
        write_atom_table(reference(), ATOM)
        left_out["vision_models.csv"] = write_vision_table(reference(), VISION)
    except ModuleNotFoundError as error:
        raise InputError(
            f"the fits of networks must be checked, as their inputs changed, and exporting their models needs "
            f'{error.name}. All else is up to date. Run: pip install -e "{HERE.parent}[torch]" transformers && '
            "pip install --no-deps timm==1.0.22"
        ) from None
    return {table: dict(counts) for table, counts in left_out.items()}
