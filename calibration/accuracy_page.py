"""Fills the template of docs/accuracy.md with the recipes' results."""

from collections.abc import Mapping
from pathlib import Path
from string import Template

import perfmodel as pm
from perfmodel.chips.chip import origin_of
from perfmodel.formats.chip_file import CHIP_PRESETS, load_chip
from perfmodel.report import units
from perfmodel.studies.fitting.calibration import Calibration
from perfmodel.studies.validation import Validation
from perfmodel.workloads import WORKLOADS

TEMPLATE = Path(__file__).with_name("accuracy.template.md")


def accuracy_page(results: Mapping[str, Calibration]) -> str:
    tables = [table for result in results.values() for table in result.tables]
    return Template(TEMPLATE.read_text()).substitute(
        errors="\n".join(map(_error_row, tables)),
        unused="\n".join(_unused_rows(tables)),
        unmeasured="\n".join(_unmeasured_row(name, load_chip(name)) for name in CHIP_PRESETS),
        open_parameters="\n".join(row for name, result in results.items() if (row := _open_row(name, result))),
    )


def _row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def _error_row(table: Validation) -> str:
    conditions = [f"`{each}`" for each in table.where if not each.startswith("device=")]
    return _row(
        " ".join([f"`{table.workload}`", *conditions]), table.chip, f"{table.rows:,}", ", ".join(table.held_out),
        f"**{units.errors(table.summary())}**", units.errors(table.summary(), "roofline_"), f"{table.coverage_90:.1%}",
    )  # fmt: skip


def _unused_rows(tables: list[Validation]) -> list[str]:
    rows = []
    for path in dict.fromkeys(table.table for table in tables):
        own = [table for table in tables if table.table == path]
        total = own[0].rows + own[0].skipped + own[0].filtered
        used, skipped = (sum(getattr(table, name) for table in own) for name in ("rows", "skipped"))
        rows.append(_row(f"`{Path(path).name}`", f"{used:,}", f"{skipped:,}", f"{total - used - skipped:,}"))
    return rows


def _unmeasured_row(name: str, chip: pm.Chip) -> str:
    tables = [table for fit in origin_of(chip).fits for table in fit.tables]
    own = {table.workload for table in tables if table.chip == name}
    profiles = {each: origin_of(chip).software(kind.work_kind) for each, kind in WORKLOADS.items()}
    borrowed = {table.workload for table in tables if table.software == profiles[table.workload]} - own
    groups = own, borrowed, set(WORKLOADS) - own - borrowed - ({"d2d-transfer"} if chip.d2d is None else set())
    return _row(
        f"`{name}`", *(", ".join(f"`{each}`" for each in WORKLOADS if each in group) or "none" for group in groups)
    )


def _open_row(recipe: str, result: Calibration) -> str | None:
    def listed(labels: list[str]) -> str:
        return ", ".join(f"`{label.replace('software.', '')}`" for label in labels)

    moved = [label for label in result.undetermined if result.parameters[label].value != result.parameters[label].start]
    pairs = "; ".join(listed(list(each.parameters)) for each in result.trade_offs)
    cells = listed(moved), listed(result.at_bound), pairs
    return _row(f"`{recipe}`", *cells) if any(cells) else None
