"""Brings a stored file up to date as it is loaded, so that it keeps its meaning. The file itself is never changed.

Every reader calls `migrate` on its document. A chip then also passes `chip_changes`, for what takes its equations.
To add a migration, append a step to `DOCUMENT_STEPS` or `CHIP_STEPS`, with the first model version that does not need
it, and test it on a file in `tests/release/`.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, Literal

from perfmodel.core.errors import InputError, quoted, refuse_unknown
from perfmodel.core.model_version import MODEL_VERSION, UNSTATED_MODEL_VERSION
from perfmodel.core.retired_terms import RETIRED
from perfmodel.core.sourced_value import DEFAULTED, SourcedValue
from perfmodel.formats import retired_entries
from perfmodel.formats.chips.first_budget import LATER_PRICES, keep_buildability, keep_die_area
from perfmodel.formats.documents import FORMAT_VERSION, as_table
from perfmodel.hardware.chip import Chip, origin_of, with_origin

Kind = Literal["chip", "profile", "sheet", "study", "recipe", "operators", "results"]

ANY_VERSION = MODEL_VERSION + 1
"""For a step that files written by hand may need too, as they state no version."""
LAST_UNSTAMPED_VERSION = 3
"""Up to this model version, a chip file stated none of its own."""


def _note_older_results(document: dict[str, Any]) -> None:
    if isinstance(notes := document.get("notes"), list):
        notes.append(
            f"Model version {document.get('model_version', UNSTATED_MODEL_VERSION)} computed these results. This is "
            f"version {MODEL_VERSION}, which gives other numbers: run the command again to compare them with new "
            "results."
        )


DOCUMENT_STEPS: list[tuple[Kind, int, Callable[[dict[str, Any]], None]]] = [
    ("results", MODEL_VERSION, _note_older_results),
    ("chip", ANY_VERSION, retired_entries.from_chip),
    ("profile", ANY_VERSION, retired_entries.from_chip),
    ("study", ANY_VERSION, retired_entries.from_study),
    ("recipe", ANY_VERSION, retired_entries.from_recipe),
]
"""Each edits a document of its kind in place, if that is of an earlier model version than the one given."""


def _keep_the_l2s_edge(chip: Chip) -> dict[str, SourcedValue]:
    """Up to version 3, two fixed ramps said what kernels find in an L2, and the far latency chose between them."""
    if (sram := chip.sram) is None or sram.cache_ways is None or sram.shared_distinct_share is not None:
        return {}
    near, far = sram.shared_latency_cycles, sram.shared_far_latency_cycles
    share, width = (0.55, 0.1) if near is not None and far is not None and far > near else (0.85, 0.04)
    note = "as model version 3 had it for kernels"
    return {
        "sram.shared_distinct_share": SourcedValue(share, note=note),
        "sram.shared_edge_width": SourcedValue(width, note=note),
    }


CHIP_STEPS: list[tuple[int, Callable[[Chip], dict[str, SourcedValue]]]] = [
    (2, keep_die_area),
    (2, keep_buildability),
    (4, _keep_the_l2s_edge),
]
"""Each returns the figures to change in a chip of an earlier model version than the one given. Oldest first."""


def migrate(kind: Kind, document: dict[str, Any]) -> int:
    """Bring a document up to today's layout in place, and return the model version for which it was written.

    `format_version`, which hand-written files may leave out, is removed. A later one than ours is refused.
    """
    version = _model_version(kind, document)
    if str(layout := document.pop("format_version", FORMAT_VERSION)) != str(FORMAT_VERSION):
        raise InputError(
            f"format_version is {quoted(layout)}, but this perfmodel reads version {FORMAT_VERSION}. "
            "If a later one wrote the file, upgrade."
        )
    if isinstance(version, bool) or not isinstance(version, int) or version < 1:
        raise InputError(f"model_version must be a whole number from 1 up, not {quoted(version)}.")
    for own_kind, since, step in DOCUMENT_STEPS:
        if own_kind == kind and version < since:
            step(document)
    return version


def retired_in(document: dict[str, Any]) -> dict[str, Any]:
    """Take the table of retired entries out of a migrated document."""
    entries = as_table("[retired]", document.pop("retired", {}))
    refuse_unknown("retired term", [str(name).partition("@")[0] for name in entries], RETIRED)
    return entries


def with_retired(chip: Chip, entries: Mapping[str, Any]) -> Chip:
    """Return the chip with a study's or a recipe's retired entries beside its own, so that results note them."""
    if not entries:
        return chip
    origin = origin_of(chip)
    return with_origin(chip.replace({}), dataclasses.replace(origin, retired={**origin.retired, **entries}))


def chip_changes(version: int, load: Callable[[], Chip]) -> dict[str, SourcedValue]:
    """Return the figures that give a chip of that model version its meaning again. `load` makes it as it is stored."""
    changes = dict[str, SourcedValue]()
    if steps := [step for since, step in CHIP_STEPS if version < since]:
        chip = load()
        for step in steps:
            changes |= step(chip.replace({path: figure.value for path, figure in changes.items()}))
    return changes


def _model_version(kind: Kind, document: dict[str, Any]) -> Any:
    """People write the other kinds of file, and what they write is taken to be meant for today's model."""
    if kind == "results":
        return document.get("model_version", UNSTATED_MODEL_VERSION)
    if kind != "chip":
        return MODEL_VERSION
    return document.pop("model_version") if "model_version" in document else _version_of_unstamped(document)


def _version_of_unstamped(chip: Mapping[str, Any]) -> int:
    """A chip of version 1 lacks the prices that came later.

    If version 3 saved it again, those have their defaults, and it has a fit of version 1.
    """
    fits, area, software = chip.get("fits"), chip.get("area"), chip.get("software")
    has_our_layout = isinstance(chip.get("dies"), dict) and {"format_version", "description"} <= chip.keys()
    has_our_layout &= isinstance(software, dict) and isinstance(software.get("profile"), list)
    if "base" in chip or not (fits or has_our_layout):
        return MODEL_VERSION
    tables = [each for each in fits if isinstance(each, dict)] if isinstance(fits, list) else []
    versions = [each.get("model_version", UNSTATED_MODEL_VERSION) for each in tables]
    prices = [area.get(path.removeprefix("area.")) for path in LATER_PRICES] if isinstance(area, dict) else []
    if UNSTATED_MODEL_VERSION in versions:
        is_first = all(each is None or (isinstance(each, dict) and each.get("note") == DEFAULTED) for each in prices)
    else:
        is_first = not versions and bool(prices) and all(each is None for each in prices)
    return UNSTATED_MODEL_VERSION if is_first else LAST_UNSTAMPED_VERSION
