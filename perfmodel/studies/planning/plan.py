"""Finds the layout of a server that gives the most tokens for each device or dollar, within limits on latency."""

from collections.abc import Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from perfmodel.core.errors import InputError, located, refuse_unknown
from perfmodel.core.fields import Quantity
from perfmodel.engine.prediction import predict_on_host
from perfmodel.formats.arguments import arguments_of, build_workload
from perfmodel.formats.values import read_value
from perfmodel.hardware.chip import Chip, origin_of
from perfmodel.studies.designs.space import WORKLOAD_PREFIX, Span
from perfmodel.studies.designs.study_file import load_study
from perfmodel.studies.exact.search import BareSearch, Progress
from perfmodel.studies.planning.layouts import LAYOUT, layout_axes
from perfmodel.studies.results.pareto import front_rows
from perfmodel.studies.whatif.context import context
from perfmodel.studies.whatif.interval import interval
from perfmodel.workloads.serving.llm_serving import LlmServing

LATENCIES = ("ttft_ms", "ttft_p99_ms", "tpot_ms", "tpot_p99_ms")
DIVISORS = {"device": "devices", "dollar": "usd_per_hour"}
BEST_LISTED, FRONT_LISTED = 5, 8
_CLIENTS = f"{WORKLOAD_PREFIX}concurrency"
_DEVICES = Quantity("count", "devices", 1, 256)
_LIMIT = Quantity("size", "limit", 1e-6, 1e12)


class _Found(NamedTuple):
    chip: Chip
    arguments: dict[str, Any]
    figures: Mapping[str, Any]
    """The design's row in its study."""
    merit: float
    """Tokens a second for each device or dollar."""


def plan(
    chips: Sequence[Chip],
    arguments: Mapping[str, Any],
    limits: Mapping[str, Any],
    devices: object,
    per: str = "device",
    *,
    seconds: object = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Return the best layouts and the front. Each chip has an exact search for shared pools and one for separate ones.

    A search has two objectives, the merit and the time per token, so its front holds both the winner and the trade.
    """
    most = int(read_value("--devices", devices, _DEVICES))
    with located("--limit"):
        refuse_unknown("latency", limits, LATENCIES)
        at_most = {name: read_value(name, value, _LIMIT) for name, value in limits.items()}
    workload = build_workload(LlmServing.name, {"prefill_workers": 1, **arguments})
    assert isinstance(workload, LlmServing)
    numbers = {name: value for name, value in arguments_of(workload).items() if not isinstance(value, str)}
    given = {name: numbers.get(name, value) for name, value in arguments.items()}
    merit, found, searches = f"tokens_per_s / {DIVISORS[per]}", list[_Found](), []
    goal = {"maximize": merit, "minimize": "tpot_ms", "limits": {"devices": most, **at_most}, "allow_unbuildable": True}
    layouts = list(layout_axes(workload.exact_decoder, most, given))
    if not all(layouts):
        raise InputError("The layout and the load are all given, so nothing is left to plan. Use predict.")
    tables = {"workload": {"name": workload.name, **given}, "goal": goal}
    varied = [{WORKLOAD_PREFIX + name: axis for name, axis in axes.items()} for axes in layouts]
    for chip in chips:
        prepared = [BareSearch(load_study(tables | {"vary": each}, chip=chip), progress) for each in varied]
        for axes in layouts:  # the intervals' own tapes are traced now, while the searches' models compile
            interval(chip, _workload(given | dict.fromkeys(axes, 1)))
        for axes, search in zip(layouts, prepared, strict=True):
            searches.append(result := search.run(seconds))
            rows = [*result.best, *result.front, *result.designs]
            for row in (*rows, *_fully_loaded(search, rows, merit)):
                chosen = {name: round(row[WORKLOAD_PREFIX + name]) for name in axes}
                found.append(_Found(chip, given | chosen, row, row[merit]))
    found.sort(key=lambda each: (-each.merit, each.figures["devices"]))
    best = [_described(each) | {"binds": _binding(each, at_most)} for each in _one_of_each_layout(found)]
    leaders = {id(each.chip): each for each in reversed(found)}
    notes = [note for each in leaders.values() for note in context(each.chip, _workload(each.arguments))["notes"]]
    notes = [note for note in notes if note not in workload.notes()] + list(workload.model.notes)
    notes.append("Dollars are the cost of making and running the chips, not a price.")
    return {
        "workload": workload.name,
        "arguments": given,
        "chips": [origin_of(chip).name for chip in chips],
        "limits": at_most,
        "most_devices": most,
        "per": per,
        "points": sum(each.points for each in searches),
        "exact": all(each.exact for each in searches),
        "best": best,
        "best_of_each_chip": [_described(leaders[id(chip)]) for chip in chips if id(chip) in leaders],
        "front": [_described(each) for each in _front(found)],
        "notes": list(dict.fromkeys(notes)),
    }


def _fully_loaded(search: BareSearch, rows: Sequence[Mapping[str, Any]], merit: str) -> Iterator[dict[str, Any]]:
    """Yield the best layouts among the rows, each with its best number of clients, which a front may leave out."""
    study = search.study
    if not isinstance(span := study.axes.get(_CLIENTS), Span):
        return
    paths = [path for path in study.axes if path != _CLIENTS]
    most_clients = {tuple(row[path] for path in paths): row[_CLIENTS] for row in sorted(rows, key=itemgetter(merit))}
    for layout, clients in list(most_clients.items())[-BEST_LISTED:]:
        tried = np.arange(clients, min(4 * clients, span.stop) + 1, dtype=np.float32)
        values = {path: np.full_like(tried, value) for path, value in zip(paths, layout, strict=True)}
        columns = search.model.rows_at(values | {_CLIENTS: tried})
        if (feasible := study.goal.feasible(columns)).any():
            best = np.where(feasible, columns[merit], -np.inf).argmax()
            yield {name: float(column[best]) for name, column in columns.items()}


def _workload(arguments: Mapping[str, Any]) -> Any:
    return build_workload(LlmServing.name, arguments)


def _one_of_each_layout(ranked: Sequence[_Found]) -> list[_Found]:
    firsts: dict[tuple[Any, ...], _Found] = {}
    for each in ranked:
        firsts.setdefault((id(each.chip), *map(each.arguments.get, LAYOUT)), each)
    return list(firsts.values())[:BEST_LISTED]


def _front(ranked: Sequence[_Found]) -> list[_Found]:
    """Return designs of the joint front, from the cheapest to the fastest, at even ratios of the time per token."""
    if not ranked:
        return []
    token_ms = np.array([each.figures["tpot_ms"] for each in ranked])
    rows = np.sort(front_rows([np.array([-each.merit for each in ranked]), token_ms]))
    wanted_ms = np.geomspace(token_ms[rows[0]], token_ms[rows[-1]], FRONT_LISTED)
    nearest = np.abs(np.log(token_ms[rows] / wanted_ms[:, None])).argmin(axis=1)
    return [ranked[row] for row in rows[np.unique(nearest)]]


def _described(found: _Found) -> dict[str, Any]:
    """The interval is that of the time per token. Clients wait for their tokens, so their rate follows its inverse."""
    figures, spread = found.figures, interval(found.chip, _workload(found.arguments))
    low, high, rate = spread.low_s / spread.time_s, spread.high_s / spread.time_s, figures["tokens_per_s"]
    described = {"chip": origin_of(found.chip).name, "arguments": found.arguments, "devices": round(figures["devices"])}
    described |= {name: figures[name] for name in ("tokens_per_s", *LATENCIES, "running_requests")}
    described |= {
        "tokens_per_s_per_device": rate / figures["devices"],
        "tokens_per_s_per_user": 1e3 / figures["tpot_ms"],
    }
    described["tpot_interval_90_ms"] = [figures["tpot_ms"] * low, figures["tpot_ms"] * high]
    rates = [rate, rate] if "arrival_rate" in found.arguments else [rate / high, rate / low]
    described["tokens_per_s_interval_90"] = rates
    if "usd_per_hour" in figures:
        described["usd_per_million_tokens"] = figures["usd_per_hour"] / (rate * 3600e-6)
    return described


def _binding(found: _Found, at_most: Mapping[str, float]) -> list[str]:
    """Return the limits that a little more load would break."""
    load = "arrival_rate" if "arrival_rate" in found.arguments else "concurrency"
    now = found.arguments[load]
    more = now * 1.05 if load == "arrival_rate" else now + 1
    metrics = predict_on_host(found.chip, _workload(found.arguments | {load: more})).metrics
    return [name for name, value in at_most.items() if metrics[name] > value]
