"""Finds a table's measured column: one whose unit and other words name a quantity that the workload predicts."""

import re
from collections.abc import Callable, Collection, Mapping
from enum import IntEnum
from typing import NamedTuple

from perfmodel.core.errors import InputError, quoted, unknown_name
from perfmodel.core.fit_record import ELECTRICAL
from perfmodel.formats.tables.table import Table, column_name
from perfmodel.formats.units import Dimension, Unit, split_unit, words_of

OPERATION_RATES = {"tflops": 1e12, "throughput_gop_s": 1e9}
"""One quantity, which workloads report under either name, and the operations a second in each one's unit."""
FIRST_TOKEN = "ttft_ms"
OWN_SCATTER = (*ELECTRICAL, FIRST_TOKEN)
"""Metrics beside the time, each of which has errors of its own."""
BUS_BANDWIDTH = "bus bandwidth"

# The metric that a column of each dimension is compared with, and the quantity in words.
_METRICS: dict[Dimension, tuple[str, str]] = {
    "time": ("time_s", "the time"),
    "cycles": ("cycles", "the time"),
    "bandwidth": ("bandwidth_gb_s", "bytes / time"),
    "bytes per cycle": ("bytes_per_cycle", "bytes / time"),
    "operation rate": ("tflops", "operations / time"),
    "token rate": ("tokens_per_s", "tokens / time"),
    "call rate": ("calls_per_s", "1 / time"),
    "power": ("power_w", "the mean power"),
    "energy": ("energy_j", "the energy"),
}
_SECONDS = Unit("time", 1.0)
_USUAL_UNITS = "_us, _ms, _s, _cycles, _gb_s, _tflops or _tokens_per_s"


def _any_of(words: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{words})\b")


_CENTRE = "mean|avg|average|median|med|p50"
_EXTREMES = "peak|max|maximum|min|minimum|best|worst|fastest|slowest"
_SPREADS = "std|stdev|stddev|sd|sigma|var|variance|spread|error|err|stderr|sem|ci|ci95|iqr|jitter|delta|diff"
_PERCENTILES = r"[pq](?!50)\d+|\d+th|percentile|tail"
_TIME = "round trip|one way|latency|lat|time|duration|dur|elapsed|runtime|walltime|tpot|itl|ttft"
_USUAL = re.compile(r"(round trip|one way|latency|time|duration|bandwidth|throughput|algbw|tpot|)")
_PLAIN = _any_of(f"{_TIME}|{_CENTRE}|bandwidth|bw|throughput|measured|kernel|gpu|device|exec|execution|wall|total")
_AFTER_THE_UNIT = re.compile(
    rf"(.+?)((?: (?:{_CENTRE}|{_EXTREMES}|{_SPREADS}|{_PERCENTILES}|"
    r"(?:per )?(?:(?:output )?tok|(?:output )?token|it|iter|iteration|step|call|op|run|batch)))+)"
)
_PART_OF_A_REQUEST = {
    "request": _any_of("e2e|e2el|end to end|request|req"),
    "prefill": _any_of("ttft|ftl|first token|1st token|prefill|prompt|input|context|pp"),
    "decode": _any_of("tpot|itl|tbt|tpt|(inter|per|next|output) tok(en)?|token latency|decode|decoding|tg"),
}
_FIRST_TOKEN_WORDS = _any_of("ttft|ftl|first token|1st token")
_OF_A_MODEL_ONLY = _any_of("ttft|first token|tpot|itl")
_MOMENTS = _any_of(
    "timestamp|time stamp|ts|date|datetime|unix|utc|uptime|since|at$|created|"
    "start|started|begin|end|ended|stop|finish|finished|arrival"
)
_OTHER_TIMES = _any_of(
    "compile|compilation|jit|build|tuning|autotune|warmup|warm up|setup|init|startup|loading|timeout|queue|queueing|"
    "wait|sleep|pause|interval|period|cooldown|budget|limit|slo|h2d|d2h|htod|dtoh|epoch|bwd|backward|backprop"
)
_OTHER_POWERS = _any_of(
    r"limit|cap|tdp|idle|static|budget|node|system|host|cpu|per (?!(?:it|iter|iteration|step|call|op|run)\b)\w+"
)
_STATISTICS = _any_of(f"{_EXTREMES}|{_SPREADS}")
_LAST_RESORTS = _any_of(
    f"{_PERCENTILES}|predicted|expected|estimated|simulated|theoretical|ideal|roofline|target|cpu|host|overhead"
)
_OF_ONE_CALL = _any_of("per (it|iter|iteration|step|call|op|run)")
_REPEATS = re.compile("(n_?|num_)?(iters|iterations|reps|repeats|repetitions|loops|calls|instances)")
_SHARES = _any_of("per (gpu|device|chip|user|request|seq|sequence|rank|core|sm|cu)|user")


class Target(NamedTuple):
    column: str
    metric: str
    """`time_s`, `cycles`, a rate, or one of `OWN_SCATTER`."""
    scale: float
    """How many of the metric's units one of the column's is."""
    meaning: str = ""
    command: str = ""
    """The kind of command whose busy time is measured, if not the whole time."""

    @property
    def is_rate(self) -> bool:
        return self.metric not in ("time_s", "cycles", *OWN_SCATTER)


class Predicted(NamedTuple):
    """What the workload predicts for a table's rows."""

    workload: str
    parts: Collection[str] | None
    """For a language model, the parts of a request that its time may be called: prefill, decode or request."""
    usual_column: str | None
    metrics: Callable[[], Collection[str]]
    """Its metrics' names. That takes a trace, so it is asked only to choose between columns."""


class _Rank(IntEnum):
    """How surely a column's name says that it is the measurement. The lowest is taken."""

    THE_WORKLOADS_OWN = 0
    OF_THE_WORK = 1
    """It says that it is of one call, or of one output token."""
    USUAL = 2
    PLAIN = 3
    UNKNOWN = 4
    LAST_RESORT = 5


class _Candidate(NamedTuple):
    target: Target
    rank: _Rank
    mismatch: str = ""
    """Why it is not what the workload predicts."""
    doubt: str = ""
    """Why it is taken only when named."""


def find_target(
    table: Table, columns: Collection[str], named: str | None, predicted: Predicted
) -> tuple[Target, list[str]]:
    """Return the measured one of `columns`, which are not inputs, and notes on what else it might have been.

    Of several that fit, one with a usual name is taken, a time first.
    """
    found = {name: each for name in columns if (each := _candidate(table, name, predicted))}
    if named is not None:
        return _named(named, columns, found), []
    fitting = [each for each in found.values() if not (each.mismatch or each.doubt)]
    fitting = [each for each in fitting if each.target.metric not in OWN_SCATTER] or fitting
    has_rivals = len({each.target.metric for each in fitting}) > 1
    if has_rivals and any(each.target.is_rate for each in _best(fitting)) and (metrics := set(predicted.metrics())):
        metrics |= {"calls_per_s", *(OPERATION_RATES if metrics & OPERATION_RATES.keys() else ())}
        fitting = [each for each in fitting if not each.target.is_rate or each.target.metric in metrics] or fitting
    if len(best := _best(fitting)) == 1:
        return best[0].target, _choice_notes(table, best[0], fitting, [c for c in columns if c not in found], predicted)
    if best:
        names = ", ".join(each.target.column for each in best)
        raise InputError(f"{table.header} has several measured columns: {names}. Choose one with --target.")
    reasons = "".join(f" Column {name} {each.mismatch or each.doubt}." for name, each in found.items())
    raise InputError(
        f"{table.header} has no measured column, such as latency_us.{reasons} A name must end in a unit, such as "
        f"{_USUAL_UNITS}. The columns that are not inputs are: {', '.join(columns) or 'none'}. "
        "Rename one with --column THEIRS=OURS."
    )


def _named(named: str, columns: Collection[str], found: Mapping[str, _Candidate]) -> Target:
    if (name := column_name(named)) not in columns:
        raise unknown_name("measured column", named, columns)
    if name not in found:
        raise InputError(
            f"column {quoted(named)} has no known unit in its name. Rename it with --column, so that it ends in "
            f"a unit such as {_USUAL_UNITS}."
        )
    if found[name].mismatch:
        raise InputError(f"column {name} {found[name].mismatch}. If its name misleads, rename it with --column.")
    return found[name].target


def _choice_notes(
    table: Table, taken: _Candidate, fitting: list[_Candidate], unitless: list[str], predicted: Predicted
) -> list[str]:
    column, notes = taken.target.column, []
    if taken.rank <= _Rank.OF_THE_WORK:
        return []
    if taken.target.metric == "time_s":
        if rivals := [e.target.column for e in fitting if e.target.metric == "time_s" and e is not taken]:
            notes.append(f"{column} is compared, and not {', '.join(rivals)}. To choose another, use --target.")
        if predicted.workload == "llm-serving":
            notes.append(f"{column} is taken for the time per output token. A whole request's time is not predicted.")
        if counts := [name for name in unitless if _REPEATS.fullmatch(name) and set(table.columns[name]) != {"1"}]:
            notes.append(f"{column} is taken for the time of one call, and is not divided by {counts[0]}.")
    if taken.rank > _Rank.USUAL and (names := [name for name in unitless if re.fullmatch(_TIME, name)]):
        notes.append(
            f"{names[0]} has no unit, so {column} is compared. Give it one with --column, as in {names[0]}_us."
        )
    return notes


def _best(candidates: list[_Candidate]) -> list[_Candidate]:
    best = min(((each.rank, each.target.is_rate) for each in candidates), default=None)
    return [each for each in candidates if (each.rank, each.target.is_rate) == best]


def stem_and_unit(heading: str) -> tuple[str, Unit | None]:
    """As `split_unit`, but a statistic or a "per step" may follow the unit, and nccl-tests' bandwidths need none."""
    stem, unit = split_unit(heading)
    if stem.endswith(("algbw", "busbw")) and unit is None:
        return stem, split_unit("GB/s")[1]
    if unit is None and (found := _AFTER_THE_UNIT.fullmatch(stem)) and (inner := split_unit(found[1]))[1]:
        return (inner[0] + re.sub(r"(?<!per) (?=tok)", " per ", found[2])).strip(), inner[1]
    return stem, unit


def _candidate(table: Table, column: str, predicted: Predicted) -> _Candidate | None:
    stem, unit = stem_and_unit(table.heading(column))
    if unit is None or unit.dimension == "size":
        return None
    if unit == _SECONDS and re.search(r"[^\s(\[,_./:\w-]s\W*$", table.heading(column)):
        return _Candidate(Target(column, "", 1.0), _Rank.UNKNOWN, "has a damaged unit, as when a micro sign is lost")
    if re.search(r"[(\[]\W?x?\s?1[\de^*\s-]*[^\W\d]{1,2}[)\]]$", table.heading(column)):
        return _Candidate(Target(column, "", 1.0), _Rank.UNKNOWN, "has a factor in its unit")
    if unit.dimension == "other rate":
        return _Candidate(
            Target(column, "", 1.0), _Rank.UNKNOWN, f"is a rate that {predicted.workload} does not predict"
        )
    metric, quantity = _METRICS[unit.dimension]
    if unit == Unit("operation rate", 1e9) and "flop" not in column:
        metric = "throughput_gop_s"
    if predicted.workload == "collective" and unit.dimension == "bandwidth":
        quantity = BUS_BANDWIDTH if re.search(r"\bbus|busbw", stem) else "size / time"
    if predicted.workload == "llm-serving" and unit.dimension == "time":
        is_first = _FIRST_TOKEN_WORDS.search(stem)
        metric, quantity = (
            (FIRST_TOKEN, "the time to the first token") if is_first else (metric, "the time per output token")
        )
    metric_unit = split_unit(metric)[1]
    assert metric_unit is not None
    target = Target(column, metric, unit.size / metric_unit.size, f"{quantity}, in {unit.symbol}")
    predicted = predicted._replace(parts=["prefill"]) if metric == FIRST_TOKEN else predicted
    mismatch = _mismatch(stem, unit, table.columns[column][0], predicted)
    return _Candidate(target, _rank(column, stem, predicted), mismatch, _doubt(table.heading(column), stem, unit))


def _rank(column: str, stem: str, predicted: Predicted) -> _Rank:
    if _LAST_RESORTS.search(stem):
        return _Rank.LAST_RESORT
    if column == predicted.usual_column:
        return _Rank.THE_WORKLOADS_OWN
    if (_PART_OF_A_REQUEST["decode"] if predicted.workload == "llm-serving" else _OF_ONE_CALL).search(stem):
        return _Rank.OF_THE_WORK
    if _USUAL.fullmatch(stem):
        return _Rank.USUAL
    return _Rank.UNKNOWN if _PLAIN.sub("", stem).strip() else _Rank.PLAIN


def _mismatch(stem: str, unit: Unit, first_cell: str, predicted: Predicted) -> str:
    is_time = unit.dimension in ("time", "cycles")
    if is_time and (_MOMENTS.search(stem.replace("end to end", "")) or _is_unix_time(first_cell, unit)):
        return "is a point in time, not a duration"
    if unit.dimension in ("power", "energy") and (other := _OTHER_POWERS.search(stem)):
        return f"is not the device's {unit.dimension} over one run of the work, as its name has {quoted(other[0])}"
    if not is_time and _SHARES.search(stem):
        return f"is one share of the rate, and {predicted.workload} predicts the whole"
    if unit.dimension == "power":
        return ""
    if predicted.parts is None:
        return f"is a language model's time, which {predicted.workload} is not" * bool(_OF_A_MODEL_ONLY.search(stem))
    part = next((part for part, words in _PART_OF_A_REQUEST.items() if words.search(stem)), None)
    if "total" in stem.split() and predicted.workload != "llm-step" and part is None:
        if unit.dimension == "token rate" and not re.search(r"\b(out|gen)", stem):
            return f"counts the prompts' tokens too, and {predicted.workload} predicts the rate of output tokens"
        part = "request" if is_time else None
    if part is None or part in predicted.parts:
        return ""
    words = {"prefill": "the prefill, up to the first token", "decode": "later tokens", "request": "whole requests"}
    own = " or ".join(words[each] for each in predicted.parts) or "steps of both phases"
    return f"is about {words[part]}, but for these rows {predicted.workload} predicts {own}"


def _doubt(heading: str, stem: str, unit: Unit) -> str:
    remedy = "so it is read only with --target"
    if _STATISTICS.search(stem):
        return f"is an extreme or a spread, {remedy}"
    if unit.dimension == "time" and _OTHER_TIMES.search(stem):
        return f"seems to time something other than the work, {remedy}"
    if unit == _SECONDS and stem and words_of(heading)[-1] == "s":
        is_time = re.search(r"[(\[]s[)\]]", heading) or re.search(rf"\b({_TIME}|{_CENTRE}|total|wall|step|in)$", stem)
        return "" if is_time else f"may be in seconds or per second, {remedy}, as seconds"
    return ""


def _is_unix_time(cell: str, unit: Unit) -> bool:
    """Between 2001 and 2096. No run lasts thirty years."""
    return unit.dimension == "time" and bool(re.fullmatch(r"\d+(\.\d*)?", cell)) and 1e9 < float(cell) * unit.size < 4e9
