"""A table's rows as batches, each of which is one `vmap` over `predict`."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from perfmodel.core.errors import InputError, located, quoted
from perfmodel.core.fields import plain_number, specs
from perfmodel.core.fit_record import ELECTRICAL
from perfmodel.engine.prediction import Prediction, command_busy_s, predict_trusted
from perfmodel.formats.chips.profile_file import copied_profile, profile_for_framework, with_software
from perfmodel.formats.tables.measured_column import FIRST_TOKEN, OPERATION_RATES, Target
from perfmodel.formats.tables.measurements import FRAMEWORK, Measurements, commands, frameworks
from perfmodel.hardware.chip import PARAMETERS, Chip, component_of, leaves_by_path, origin_of
from perfmodel.operators.program import Workload
from perfmodel.studies.validation.graph_batches import graph_rows, stacked_graphs
from perfmodel.studies.validation.harnesses import harness_arguments
from perfmodel.studies.validation.routed_batches import routed_rows, stacked
from perfmodel.tape.function import Taped
from perfmodel.workloads.graphs.graph import Graph
from perfmodel.workloads.noc.routed import Routed

T = TypeVar("T")

BLOCK_ROWS = 2**14
BLOCK_GEOMETRY_VALUES = 2**21

MOST_STEPS_OF_A_ROW = 80_000
"""A table runs its model hundreds of times on many rows, so compiling the loops of a longer one repays itself."""


class Rows(eqx.Module):
    """What a compiled function needs of a batch."""

    workload: Workload
    columns: dict[str, Array]
    """Arguments and chip parameters that differ from row to row."""
    measured: Array
    """In the metric's unit."""
    target: Target = eqx.field(static=True)


class Batch(NamedTuple):
    """Rows that share a software profile and every choice."""

    chip: Chip
    rows: Rows
    places: np.ndarray
    """Where they stand among the measurements."""
    software: str
    chip_choices: dict[str, str]

    def log_ratios(self, settings: Sequence[Mapping[str, float]]) -> np.ndarray:
        """Return ln(predicted / measured), as settings of the chip's parameters by rows."""
        return np.array([each.log_ratio for each in compare_variants(self.chip, self.rows, settings)], float)


class Group(NamedTuple):
    """A batch whose rows do not yet carry their networks' or their routes' geometry, which can be large."""

    batch: Batch
    geometries: Any
    """The distinct ones, stacked, or None for a workload that has none."""
    which: np.ndarray
    """Each row's place among them."""

    def part(self, rows: slice) -> Batch:
        """Return some of the rows as a whole batch."""
        whole = self.batch.rows
        columns, measured = jax.tree.map(lambda each: np.asarray(each)[rows], (whole.columns, whole.measured))
        if self.geometries is not None:
            columns["geometry"] = jax.tree.map(lambda each: each[self.which[rows]], self.geometries)
        own = Rows(whole.workload, jax.tree.map(float_array, columns), float_array(measured), whole.target)
        return self.batch._replace(rows=own, places=self.batch.places[rows])

    def blocks(self) -> Iterator[Batch]:
        """Yield the rows in blocks of bounded memory. They overlap so that all have one length, and compile once."""
        rows = len(self.batch.places)
        values = sum(each[0].size for each in jax.tree.leaves(self.geometries))
        count = math.ceil(rows / min(BLOCK_ROWS, max(BLOCK_GEOMETRY_VALUES // max(values, 1), 1)))
        length = math.ceil(rows / count)
        for start in range(0, rows, length):
            yield self.part(slice(min(start, rows - length), start + length))


def blocks_of(batch: Batch) -> Iterator[Batch]:
    """As `Group.blocks`, for a batch that is already whole."""
    return Group(batch, None, np.zeros(0, int)).blocks()


class Compared(NamedTuple):
    log_ratio: Array
    """ln(predicted / measured time), which is the inverse for a rate; or the same of a power or an energy."""
    roofline_log_ratio: Array
    """The same for the plain roofline, which fetches everything from DRAM."""
    fits: Array
    lead_of_roofline: Array | float = math.inf
    """ln(predicted time / the least possible), which allows for warm caches."""


def compare_row(chip: Chip, rows: Rows, row: dict[str, Array], measured: Array) -> Compared:
    chip = chip.replace({name: value for name, value in row.items() if name in PARAMETERS})
    arguments = {name: value for name, value in row.items() if name not in PARAMETERS}
    workload = rows.workload.replace_trusted(arguments)
    prediction, metric = predict_trusted(chip, workload), rows.target.metric
    if rows.target.command:
        ratio = command_busy_s(chip, workload, rows.target.command) / measured
        ratios = jnp.maximum(ratio, 1e-9), prediction._roofline_s / measured  # a roofline keeps all busy throughout
        fits = workload.can_be_measured(chip, prediction.fits) & (ratio > 0)
        return Compared(jnp.log(ratios[0]), jnp.log(ratios[1]), fits)
    if metric == "time_s":
        ratio = prediction.time_s / measured
    elif metric == "cycles" and metric in prediction.metrics:
        ratio = prediction.cycles / measured
    elif metric == "cycles":
        ratio = prediction.time_s * 1e9 * component_of(chip, "compute", "a time in cycles").clock_ghz / measured
    elif metric in ELECTRICAL:
        return _compare_electrical(chip, prediction, metric, measured)
    elif metric == FIRST_TOKEN:
        return _compare_first_token(chip, workload, prediction, measured)
    elif metric == "calls_per_s":
        ratio = measured * prediction.time_s
    elif metric in prediction.metrics:
        ratio = measured / prediction.metrics[metric]
    elif metric in OPERATION_RATES and (own := next(iter(OPERATION_RATES.keys() & prediction.metrics), None)):
        ratio = measured * (OPERATION_RATES[metric] / OPERATION_RATES[own]) / prediction.metrics[own]
    else:
        raise InputError(f"{rows.workload.name} has no {metric} to compare with column {rows.target.column}.")
    plain = ratio * _cold_roofline_s(chip, workload, prediction) / prediction.time_s
    lead = jnp.log(prediction.time_s / prediction._roofline_s)
    return Compared(jnp.log(ratio), jnp.log(plain), workload.can_be_measured(chip, prediction.fits), lead)


def _cold_roofline_s(chip: Chip, workload: Workload, prediction: Prediction) -> Array:
    if getattr(workload, "warm_copies", None) is None:
        return prediction._roofline_s
    return jnp.asarray(workload.replace_trusted({"warm_copies": None}).lower(chip).roofline_ns * 1e-9)


def _compare_first_token(chip: Chip, workload: Any, prediction: Prediction, measured: Array) -> Compared:
    """The plain answer is the roofline of one prompt's prefill."""
    ratios = prediction.ttft_ms / measured, workload.least_prefill_ns(chip) * 1e-6 / measured
    return Compared(jnp.log(ratios[0]), jnp.log(ratios[1]), prediction.fits)


def _compare_electrical(chip: Chip, prediction: Prediction, metric: str, measured: Array) -> Compared:
    """The plain answer is that a chip draws its power limit, or else its peak, for the roofline's time."""
    limit_w = component_of(chip, "power", f"a comparison with {metric}").limit_w
    devices = prediction.area_mm2 / (chip.dies * prediction.die_area_mm2)
    plain = prediction.peak_power_w if limit_w is None else devices * limit_w
    plain = plain if metric == "power_w" else plain * prediction._roofline_s
    return Compared(jnp.log(prediction.metrics[metric] / measured), jnp.log(plain / measured), prediction.fits)


def one_row(rows: Rows) -> tuple[tuple[dict[str, Any], Any], Rows]:
    """Return the columns with the measured one, and the rest of the batch, which is the same for any number of rows."""
    return (rows.columns, rows.measured), Rows(rows.workload, {}, jnp.zeros(()), rows.target)


_on_tape = Taped(lambda row, chip, rows: compare_row(chip, rows, *row), most_steps=MOST_STEPS_OF_A_ROW)


@jax.jit
def _on_xla(chip: Chip, rows: Rows) -> Compared:
    return jax.vmap(compare_row, in_axes=(None, None, 0, 0))(chip, rows, rows.columns, rows.measured)


def compare(chip: Chip, rows: Rows) -> Compared:
    """Return NumPy arrays over the rows."""
    return next(compare_variants(chip, rows, [{}]))


def compare_variants(chip: Chip, rows: Rows, settings: Iterable[Mapping[str, float]]) -> Iterator[Compared]:
    """Yield the comparison under each setting of the chip's parameters, which are not checked."""
    (mapped, rest), own, structure = one_row(rows), leaves_by_path(chip), jax.tree.structure(chip)
    traced, leaves, varied = _on_tape.traced_over(mapped, chip, rest)
    leaves, places = jax.device_get(leaves), {path: place for place, path in enumerate(own, len(varied))}
    for setting in settings:
        changed = {places[path]: np.asarray(value, own[path].dtype) for path, value in setting.items()}
        if traced.tape is not None:
            yield traced([changed.get(place, leaf) for place, leaf in enumerate(leaves)], varied)
        else:  # a NumPy array among the leaves would give each variant its own signature, and so JAX's slow dispatch
            moved = own | {path: jax.device_put(changed[places[path]]) for path in setting}
            yield jax.device_get(_on_xla(jax.tree.unflatten(structure, moved.values()), rows))


def batches_of(chip: Chip, data: Measurements, *, by_framework: bool, new_profiles: bool = False) -> list[Batch]:
    """Return each of `groups_of` as one batch."""
    groups = groups_of(chip, data, by_framework=by_framework, new_profiles=new_profiles)
    return [group.part(slice(None)) for group in groups]


def groups_of(chip: Chip, data: Measurements, *, by_framework: bool, new_profiles: bool = False) -> list[Group]:
    """With `by_framework` that column picks the profile; with `new_profiles` an unknown one starts a copy.

    In any case, it names the harness that timed the rows.
    """
    routed = routed_rows(chip, data) if issubclass(data.kind, Routed) else None
    graphs = graph_rows(data) if data.kind is Graph else None
    built: Sequence[Workload] | None = [work for work, _ in routed] if routed else graphs
    groups, measured, kinds = [], data.in_metric_units, commands(data.table)
    if kinds and data.target.metric != "time_s":
        raise InputError(f"{data.table.place}: a command's busy time is a time, and {data.target.column} is not.")
    for framework, index in _alike_rows(data, built):
        first = data.inputs_of(index[0])
        with located(f"{data.table.place}: {data.table.line(index[0])}"):
            running = _running(chip, framework, data, new_profiles) if framework and by_framework else chip
            running.replace({path: value for path, value in first.items() if path in PARAMETERS})
            arguments = harness_arguments(framework, data.kind.name) | dict(data.arguments)
            arguments |= {name: value for name, value in first.items() if name not in PARAMETERS}
            workload = built[index[0]] if built else data.build(arguments)
        traced = first.keys() & {*PARAMETERS, *specs(data.kind)}
        columns = {name: float_array(values[index]) for name, values in data.numbers.items() if name in traced}
        choices = {path: first[path] for path in data.texts if path in PARAMETERS}
        software, running = origin_of(running).software(data.kind.work_kind), running.replace(choices)
        geometries, which = None, np.zeros(0, int)
        if routed:
            shapes, which = _distinct([routed[row][1] for row in index])
            geometries = stacked(shapes)
        elif graphs:
            networks, which = _distinct([graphs[row] for row in index])
            own = stacked_graphs(running, networks)
            geometries, columns = own["geometry"], {"batch": float_array(own["batch"][which])} | columns
        rows = Rows(
            workload,
            columns,
            float_array(measured[index]),
            data.target._replace(command=kinds[index[0]] if kinds else ""),
        )
        groups.append(Group(Batch(running, rows, np.array(index), software, choices), geometries, which))
    return groups


def _alike_rows(data: Measurements, built: Sequence[Workload] | None) -> list[tuple[str, list[int]]]:
    """Return each framework with rows that share their choices, and leave out the same arguments."""
    keys: list[Sequence[Any]] = [frameworks(data.table) or [""] * len(data.measured)]
    keys += [values for name, values in data.texts.items() if built is None or name in PARAMETERS]
    keys += [lacking.tolist() for values in data.numbers.values() if (lacking := np.isnan(values)).any()]
    if built:
        workloads, which = _distinct(built)
        choices = [tuple(choices_of(each).values()) for each in workloads]
        keys.append([choices[place] for place in which])
    if kinds := commands(data.table):  # a command's time needs the steps of its own network
        keys += [kinds, *([list(map(id, built))] if built else [])]
    places: dict[tuple[Any, ...], list[int]] = {}
    for row, key in enumerate(zip(*keys, strict=True)):
        places.setdefault(key, []).append(row)
    return [(key[0], index) for key, index in places.items()]


def _distinct(objects: Sequence[T]) -> tuple[list[T], np.ndarray]:
    """Return each object once, and for each entry its place among those."""
    distinct = {id(each): each for each in objects}
    places = {identity: place for place, identity in enumerate(distinct)}
    return list(distinct.values()), np.array([places[id(each)] for each in objects])


def runnable_rows(batches: Iterable[Batch], data: Measurements) -> np.ndarray:
    """Which rows the chip can run. One whose arguments contradict each other is an error."""
    runnable = np.zeros(len(data.measured), bool)
    for batch in batches:
        with located(data.table.place):
            compared = compare(batch.chip, batch.rows)
        runnable[batch.places] = compared.fits
        if not compared.fits.all():
            _refuse_contradictions(batch, data, batch.places[~compared.fits])
        if (beyond := batch.places[compared.fits & ~np.isfinite(compared.log_ratio)]).size:
            raise InputError(
                f"{data.table.place}: {data.table.line(beyond[0])}: its values give a time of zero, or beyond float32."
            )
    if not runnable.any():
        raise InputError(f"{data.table.place}: the chip can run none of the {len(runnable)} rows: they do not fit.")
    return runnable


def _refuse_contradictions(batch: Batch, data: Measurements, rows: np.ndarray) -> None:
    """Check the batch at once, and these rows one by one only if that fails, or if its check takes no arrays."""
    workload = batch.rows.workload
    names = batch.rows.columns.keys() & data.numbers.keys() & specs(workload).keys()
    with suppress(TypeError, ValueError):
        workload.replace_trusted({name: batch.rows.columns[name] for name in names}).check()
        return
    for row in rows:
        with located(f"{data.table.place}: {data.table.line(row)}"):
            workload.replace({name: float(data.numbers[name][row]) for name in names})


def choices_of(workload: Workload) -> dict[str, str]:
    """The arguments that are not numbers."""
    named = {"model": model.name} if (model := getattr(workload, "model", None)) else {}
    return named | {name: value for name, value in vars(workload).items() if isinstance(value, str)} | workload.regime()


def numbers_of(rows: Rows) -> dict[str, np.ndarray]:
    """Every numeric argument for every row, given or not, and the parameters that the rows set."""
    own = {name: values for name, values in rows.columns.items() if name in specs(rows.workload)}
    arguments = {
        name: leaf if leaf.ndim else plain_number(leaf)
        for name, leaf in vars(rows.workload.replace_trusted(own)).items()
        if isinstance(leaf, jax.Array)
    }
    return {
        name: np.broadcast_to(each, rows.measured.shape)
        for name, each in (arguments | rows.columns).items()
        if name != "geometry"
    }


def _running(chip: Chip, framework: str, data: Measurements, new_profiles: bool) -> Chip:
    """A framework that a benchmark only implies, and that has no profile, runs under the chip's default."""
    work_kind = data.kind.work_kind
    origin, profile = origin_of(chip), profile_for_framework(chip, framework, work_kind)
    if profile is None and new_profiles:
        profile = copied_profile(chip, framework, work_kind)
    if profile is None and FRAMEWORK in data.table.implied:
        return chip
    if profile is None:
        known = [each.name for each in (*origin.own_profiles.values(), *origin.in_use) if each.covers(work_kind)]
        raise InputError(
            f"column {FRAMEWORK}: no software profile matches {quoted(framework)}. Pick one with --software "
            f"({', '.join(dict.fromkeys(known)) or 'tuned'}), or start a new one with calibrate."
        )
    return chip if profile.name == origin.software(work_kind) else with_software(chip, profile)


def float_array(values: np.ndarray) -> Array:
    return jnp.asarray(values, dtype=float)
