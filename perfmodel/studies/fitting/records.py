"""What a fitted chip keeps of each table: its errors, and the range that its rows have tested."""

import itertools
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np

from perfmodel.core.fields import plain_number
from perfmodel.core.fit_record import Span, TableRecord
from perfmodel.hardware.chip import QUANTITIES
from perfmodel.hardware.chip_distance import traits
from perfmodel.studies.fitting import uncertainty
from perfmodel.studies.fitting.table_fit import FEWEST_ROWS_FOR_OWN_SCATTER, TableFit
from perfmodel.studies.validation.batches import Batch, blocks_of, choices_of, compare, numbers_of
from perfmodel.studies.validation.errors_by_row import Validation, figures_of_merit
from perfmodel.studies.validation.validate import batch_widths, electrical_metric
from perfmodel.studies.whatif.interval import LEAST_EFFECT

HEADLINE_PARAMETERS = (
    "dies", "compute.cores", "compute.clock_ghz", "dram.stacks", "dram.pin_rate_gbps", "link.bandwidth_gb_s",
)  # fmt: skip


def table_records(
    table: TableFit, fitted: Sequence[Batch], result: Validation, residuals: np.ndarray, fit_widths: np.ndarray
) -> list[TableRecord]:
    """One for each software profile that ran any row."""

    def scatter(batches: Sequence[Batch]) -> float:
        rows = table.rows_of(batches)
        return round(uncertainty.scatter(residuals[rows], fit_widths[rows]), 4)

    data, records = table.dataset.data, []
    for software in result.software:
        batches = [batch for batch in fitted if batch.software == software]
        if not (rows := table.rows_of(batches)).any():
            continue
        merit = figures_of_merit({name: values[rows[table.runnable]] for name, values in result.columns.items()})
        choices = [choices_of(batch.rows.workload) for batch in batches]
        choices = [dict.fromkeys(itertools.chain(*choices), "default") | each for each in choices]
        options = {name: tuple(dict.fromkeys(each[name] for each in choices)) for name in choices[0]}
        labels = [" ".join(f"{name}={each[name]}" for name in each if len(options[name]) > 1) for each in choices]
        numbers = [numbers_of(batch.rows) for batch in batches]
        names = dict.fromkeys(name for each in numbers for name in each)  # a row may leave an argument out
        record = TableRecord(
            table=data.table.name,
            sha256=data.table.sha256,
            workload=data.kind.name,
            software=software,
            rows=int(rows.sum()),
            scatter=scatter(batches),
            chip=table.dataset.chip,
            where=data.where,
            skipped=sum(len(batch.places) for batch in batches) - int(rows.sum()),
            filtered=data.filtered,
            held_out=tuple(result.held_out),
            scatter_by={
                label: scatter([batch])
                for label, batch in zip(labels, batches, strict=True)
                if label and table.rows_of([batch]).sum() >= FEWEST_ROWS_FOR_OWN_SCATTER
            },
            inputs={name: _span(np.concatenate([each.get(name, []) for each in numbers])) for name in names},
            choices=options,
            tested=_tested(table, batches),
            electrical=electrical_metric(data.target),
            design={name: float(f"{value:.5g}") for name, value in traits(batches[0].chip).items()},
            **{name: round(value, 3) for name, value in merit.items()},
        )
        records.append(record)
    return records


def measured_hardware(fitted: Sequence[Batch]) -> dict[str, Span]:
    """The headline parameters that these rows depend on, with their span."""
    spans: dict[str, Span] = {}
    for batch in fitted:
        leaves, baseline = batch.chip.parameters(), np.asarray(compare(batch.chip, batch.rows).log_ratio)
        for path in (path for path in HEADLINE_PARAMETERS if path in leaves):
            doubled = batch.chip.replace({path: jnp.minimum(2 * leaves[path], QUANTITIES[path].high)})
            moved = np.asarray(compare(doubled, batch.rows).log_ratio) - baseline
            if path in batch.rows.columns or np.abs(moved).max() > LEAST_EFFECT:
                spans[path] = _span(np.append(batch.rows.columns.get(path, leaves[path]), spans.get(path, ())))
    return spans


def _tested(table: TableFit, batches: Sequence[Batch]) -> dict[str, float]:
    effects: dict[str, float] = {}
    for batch in itertools.chain.from_iterable(map(blocks_of, batches)):
        for path, ends in batch_widths(batch).at_ends.items():
            effects[path] = np.abs(ends[:, table.runnable[batch.places]]).max(initial=effects.get(path, 0))
    return {path: float(np.ceil(effect * 1e3) / 1e3) for path, effect in effects.items() if effect > LEAST_EFFECT}


def _span(values: np.ndarray) -> Span:
    return plain_number(np.float32(values.min())), plain_number(np.float32(values.max()))
