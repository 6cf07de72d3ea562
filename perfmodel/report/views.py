"""Chips, predictions and results as a few sentences and one table: for `print`, a notebook, or pandas."""

import html
import io
from collections.abc import Mapping, Sequence
from functools import singledispatch
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np
from rich.console import Console

from perfmodel.core.errors import InputError
from perfmodel.core.sourced_value import LEFT_OUT
from perfmodel.engine.commands import RESOURCES
from perfmodel.engine.prediction import Prediction
from perfmodel.hardware.chip import Chip, figures_of, origin_of
from perfmodel.report import units
from perfmodel.report.study_summary import what_was_done
from perfmodel.report.suggestion import suggestion_findings
from perfmodel.report.terminal import PIPED_WIDTH, print_table
from perfmodel.studies.exact.search import ExactResult
from perfmodel.studies.fitting.recipe_runner import Calibration
from perfmodel.studies.fitting.records import HEADLINE_PARAMETERS
from perfmodel.studies.fitting.suggest import Suggestion
from perfmodel.studies.search.optimize import OptimizeResult
from perfmodel.studies.sweep.run import SweepResult
from perfmodel.studies.validation.errors_by_row import Validation
from perfmodel.studies.whatif.compare import Comparison
from perfmodel.studies.whatif.explain import Explanation
from perfmodel.studies.whatif.interval import Interval

ROWS_SHOWN = 12
_ALWAYS_SHOWN = ("time_s", "tokens_per_s", "samples_per_s", "tflops", "power_w", "cost_usd")


class View(NamedTuple):
    sentences: Sequence[str]
    columns: Mapping[str, Any]
    """Lists or arrays of one length."""
    shown: Sequence[str] | None = None
    """The columns to print, if not all."""


def as_text(thing: Any) -> str:
    if _is_traced(thing):
        return eqx.tree_pformat({name: each for name, each in vars(thing).items() if not name.startswith("_")})
    sentences, headers, rows, footer = _shortened(view_of(thing))
    out = Console(
        file=(text := io.StringIO()),
        markup=False,
        highlight=False,
        emoji=False,
        width=PIPED_WIDTH,
        force_jupyter=False,
        color_system=None,
    )
    out.print("\n".join(sentences), soft_wrap=True)
    if rows:
        print_table(out, headers, rows)
    return "\n".join(line.rstrip() for line in (text.getvalue() + footer).splitlines())


def as_html(thing: Any) -> str:
    def cells(tag: str, texts: Sequence[str]) -> str:
        return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)

    sentences, headers, rows, footer = _shortened(view_of(thing))
    body = "".join(f"<tr>{cells('td', row)}</tr>" for row in rows)
    table = f"<table><thead><tr>{cells('th', headers)}</tr></thead><tbody>{body}</tbody></table>" * bool(rows)
    return f"<div>{cells('p', sentences)}{table}{cells('p', [footer] * bool(footer))}</div>"


def as_frame(thing: Any) -> Any:
    try:
        import pandas
    except ImportError:
        raise InputError('a DataFrame needs pandas. In the clone, run: pip install ".[pandas]"') from None
    return pandas.DataFrame(dict(view_of(thing).columns))


def is_one_design(thing: Any) -> bool:
    return not any(np.ndim(leaf) for leaf in jax.tree.leaves(thing.time_s if isinstance(thing, Prediction) else thing))


def _is_traced(thing: Any) -> bool:
    """Or whether its leaves are no numbers at all, as in a tree of shapes or of axes."""
    leaves = jax.tree.leaves(thing) if isinstance(thing, eqx.Module) else [0.0]
    are_numbers = all(isinstance(leaf, jax.Array | np.ndarray | np.generic | float) for leaf in leaves)
    return not leaves or not are_numbers or any(isinstance(leaf, jax.core.Tracer) for leaf in leaves)


def _shortened(view: View) -> tuple[Sequence[str], list[str], list[list[str]], str]:
    headers = list(view.columns if view.shown is None else view.shown)
    length = max(map(len, view.columns.values()), default=0)
    rows = [[_cell(name, view.columns[name][row]) for name in headers] for row in range(min(length, ROWS_SHOWN))]
    footer = f"... and {length - ROWS_SHOWN:,} more rows, which to_frame() has." * (length > ROWS_SHOWN)
    return view.sentences, headers, rows, footer


def _cell(name: str, value: Any) -> str:
    value = value.item() if isinstance(value, np.generic) else value
    return "" if value is None else units.by_name(name, value)


def _as_columns(rows: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    return {name: [row.get(name) for row in rows] for name in dict.fromkeys(name for row in rows for name in row)}


def _of_many(what: str, arrays: Mapping[str, Any]) -> View:
    flat = [each.ravel() for each in np.broadcast_arrays(*map(np.asarray, arrays.values()))]
    return View([f"{what} of {len(flat[0]):,} designs"], dict(zip(arrays, flat, strict=True)))


@singledispatch
def view_of(thing: Any) -> View:
    raise TypeError(f"{type(thing).__name__} has no table")


@view_of.register
def _chip(chip: Chip) -> View:
    if not is_one_design(chip):
        view = _of_many("Chips", {path: leaf for path, leaf in chip.parameters().items() if np.ndim(leaf)})
        return view._replace(shown=list(view.columns)[:6])
    origin, first = origin_of(chip), (*HEADLINE_PARAMETERS, "sram.scratchpad_mib", "sram.shared_mib", "power.limit_w")
    rows = [
        {"parameter": path, "value": each.value, "source": each.source, "low": low, "high": high, "note": each.note}
        for path, each in sorted(figures_of(chip).items(), key=lambda entry: entry[0] not in first)
        for low, high in [each.range or (None, None)]
        if each.note != LEFT_OUT
    ]
    title = ": ".join(filter(None, (f"Chip {origin.name}", origin.description)))
    shown = "parameter", "value", "source", "low", "high"
    return View([title, f"Kernels run under the software profile {origin.software()}."], _as_columns(rows), shown)


@view_of.register
def _prediction(prediction: Prediction) -> View:
    prediction = jax.device_get(prediction)
    if not is_one_design(prediction):
        headline = {"time_s": prediction.time_s, "fits": prediction.fits, "bottleneck": prediction.bottleneck}
        view = _of_many("Predictions", headline | prediction.metrics)
        return view._replace(shown=[name for name in view.columns if name in (*headline, *_ALWAYS_SHOWN)])
    time_s, metrics = float(prediction.time_s), prediction.metrics
    figures = [f"{name} = {units.by_name(name, float(metrics[name]))}" for name in _ALWAYS_SHOWN if name in metrics]
    rows = [
        {"operator": name, "time_s": float(each), "share": float(each) / max(time_s, 1e-30)}
        for name, each in sorted(prediction.time_by_operator_s.items(), key=lambda entry: -entry[1])
    ]
    return View([_headline(prediction), *[", ".join(figures)] * bool(figures)], _as_columns(rows))


def _headline(prediction: Prediction) -> str:
    limit = f"limited by {prediction.bottleneck} ({RESOURCES[prediction.bottleneck]})"
    return f"Time: {units.duration(float(prediction.time_s))}, {limit}." + " It does not fit." * (not prediction.fits)


@view_of.register
def _interval(found: Interval) -> View:
    low, time, high = map(units.duration, (found.low_s, found.time_s, found.high_s))
    rows = [
        {"assumption": each.path, "low": each.range[0], "high": each.range[1]}
        | {"time_change_at_low": each.time_change_at_low, "time_change_at_high": each.time_change_at_high}
        for each in found.widest
    ]
    return View([f"Time: {time}, with a 90% interval of {low} to {high}.", *found.warnings], _as_columns(rows))


@view_of.register
def _explanation(found: Explanation) -> View:
    rows = [
        {"parameter": path, "elasticity": elasticity, "helps_until": end and end.value}
        | {"time_change_there": end and end.time_change, "bottleneck_there": end and end.bottleneck}
        for path, elasticity in found.elasticity.items()
        for end in [found.headroom.get(path)]
    ]
    return View([_headline(found.prediction), "Elasticity is d ln time / d ln value."], _as_columns(rows))


@view_of.register
def _comparison(found: Comparison) -> View:
    parts = found.attribution | ({"structure": found.structure} if abs(found.structure) > 1e-4 else {})
    rows = [{"cause": name, "factor_on_time": float(np.exp(part))} for name, part in parts.items()]
    ratio = f"That is {units.number(found.time_ratio)} times the first chip's time."
    return View([_headline(found.prediction), ratio], _as_columns(rows))


def _errors(table: Validation) -> str:
    summary, which = table.summary(), "held-out rows" if table.held_out else "rows"
    return (
        f"{table.workload} on {table.chip}, {table.rows:,} {which}: the error is {units.errors(summary)}% "
        f"(median / 90th percentile), and the roofline's {units.errors(summary, 'roofline_')}%."
    )


@view_of.register
def _validation(table: Validation) -> View:
    return View([_errors(table), *table.notes], table.columns)


@view_of.register
def _calibration(fit: Calibration) -> View:
    rows = [{"parameter": label, **vars(each)} for label, each in fit.parameters.items()]
    kept = [f"Kept at their priors: {', '.join(fit.kept_at_prior)}."] * bool(fit.kept_at_prior)
    return View([f"Fit: {fit.status}.", *map(_errors, fit.tables), *kept, *fit.notes], _as_columns(rows))


@view_of.register
def _suggestion(found: Suggestion) -> View:
    rows = [
        {"line": run["line"], **run["inputs"], "predicted_time_s": run["predicted_s"]}
        | {"gain": run["gain"], "uncertainty": run["uncertainty"]}
        for run in found.runs
    ]
    return View([*suggestion_findings(vars(found)), *found.notes], _as_columns(rows))


def leading_designs(result: SweepResult | OptimizeResult | ExactResult) -> list[dict[str, Any]]:
    return result.front or (result.designs if isinstance(result, OptimizeResult) else result.best)


@view_of.register
def _designs(result: SweepResult | OptimizeResult | ExactResult) -> View:
    if isinstance(result, SweepResult):
        title = f"Swept {result.points:,} designs, of which {result.feasible:,} are feasible."
    else:
        title = what_was_done(vars(result)) + " No design is feasible." * (not result.feasible)
    columns = _as_columns(leading_designs(result))
    paths = [name for name in columns if "." in name or name == "dies"]
    shown = [name for name in dict.fromkeys([*result.objectives, "bottleneck", *paths]) if name in columns]
    return View([title, *["The Pareto front:" if result.front else "The best:"] * bool(columns)], columns, shown)
