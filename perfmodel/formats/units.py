"""The units that names, cells and reports use, and their usual spellings."""

import re
import unicodedata
from functools import cache, lru_cache
from typing import Any, Literal, NamedTuple

TIME_UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
PREFIXES = {"P": 10**15, "T": 10**12, "G": 10**9, "M": 10**6, "k": 10**3, "": 1}
BINARY_PREFIXES = {"Ti": 2**40, "Gi": 2**30, "Mi": 2**20, "Ki": 2**10}
BYTE_UNITS = {f"{prefix}B": size for prefix, size in (PREFIXES | {"K": 10**3} | BINARY_PREFIXES).items()}

Dimension = Literal[
    "time", "cycles", "size", "bandwidth", "bytes per cycle", "operation rate", "token rate", "call rate", "other rate",
    "power", "energy",
]  # fmt: skip


class Unit(NamedTuple):
    dimension: Dimension
    size: float
    """In seconds, cycles, bytes, operations, tokens, calls, watts or joules."""

    @property
    def symbol(self) -> str:
        if self.dimension == "time":
            return next(symbol for symbol, size in TIME_UNITS.items() if size == self.size)
        prefix = next(prefix for prefix, size in (PREFIXES | BINARY_PREFIXES | _SMALL).items() if size == self.size)
        return prefix + _SYMBOLS[self.dimension]


_SYMBOLS: dict[Dimension, str] = {
    "cycles": "cycles", "size": "B", "bandwidth": "B/s", "bytes per cycle": "B/cycle", "operation rate": "FLOP/s",
    "token rate": "tokens/s", "call rate": "calls/s", "other rate": "/s", "power": "W", "energy": "J",
}  # fmt: skip
_SIZES: dict[str, float] = {prefix.lower(): size for prefix, size in (PREFIXES | BINARY_PREFIXES).items()}
_SMALL = {"m": 1e-3, "u": 1e-6}
"""No chip draws megawatts, so before a watt or a joule an m is a thousandth."""
_FRACTIONS = {"milli": "ms", "m": "ms", "micro": "us", "u": "us", "nano": "ns", "n": "ns", "": "s"}
_SECOND = "(?:s|secs?|seconds?)"
_PER_SECOND = f"(?: per)? {_SECOND}"
_BYTES = "([kmgt]i?|p|)(?:b|bytes?)"
_CALLS = "(?:its?|iters?|iterations|steps|calls)"
_COUNTED = (
    "(?:[kmgt]?i?bits?|[kmg]?ops?|reqs?|requests|samples|imgs?|images|frames|quer(?:y|ies)|seqs?|sequences|examples"
    "|items|msgs?|messages|inf|infer|inferences|batches|elements|words|chars|[mg]t)"
)
# The first that ends a name is its unit. The group is the prefix.
_SPELLINGS: dict[Dimension, str] = {
    "bytes per cycle": f"{_BYTES} per (?:cycle|clk|clock)",
    "bandwidth": f"{_BYTES}{_PER_SECOND}",
    "operation rate": f"([kmgtp]|(?=flops? ))(?:fl)?(?:ops?{_PER_SECOND}|ops)",
    "token rate": f"(k|) ?(?:(?:tokens?|toks?|tk){_PER_SECOND}|t per {_SECOND}|tps)",
    "call rate": f"(){_CALLS}{_PER_SECOND}",
    "other rate": f"()(?:{_COUNTED}{_PER_SECOND}|per {_SECOND}|[qrf]ps|[kmgt]bps)",
    "time": f"({'|'.join(_FRACTIONS)}){_SECOND}",
    "cycles": "()(?:cycles|clks|clocks)",
    "size": _BYTES,
    "power": "(k|m|)(?:w|watts?)",
    "energy": "(k|m|u|)(?:j|joules?)",
}
_ELECTRICAL = re.compile(r"power|pwr|draw|tdp|energy|watt|joule")
"""A lone w or j ends many names, such as that of a grid's width, so it is a unit only beside one of these."""
_ENDINGS = {dimension: re.compile(rf"(?:^| ){pattern}$") for dimension, pattern in _SPELLINGS.items()}


def words_of(name: str) -> list[str]:
    """Split a name into lower-case words. Bits are kept apart from bytes, so that they are never taken for them.

    >>> words_of("avgLatency (µs)"), words_of("Gb/s"), words_of("GBps")
    (['avg', 'latency', 'us'], ['gbit', 'per', 's'], ['gb', 'per', 's'])
    """
    text = re.sub("[\u03bc\u039c]", "u", unicodedata.normalize("NFKC", name))  # the micro sign, in either case
    text = re.sub(r"\b([KMGT]i?)b\b", r"\1bit", re.sub(r"([kKMGT]i?B)ps\b", r"\1/s", text))
    text = re.sub(r"(?<=[a-z]{3})(?=[A-Z])", " ", text)
    text = re.sub(r"(?i)(?<![a-z])(giga|tera|peta) ?(?=flop|op|byte)", lambda found: found[0][0], text)
    return re.findall(r"[^\W_]+", re.sub("[/\u2215]", " per ", text).lower())


@lru_cache(maxsize=4096)
def split_unit(name: str) -> tuple[str, Unit | None]:
    """Return a name's words without the unit that ends it, and that unit.

    >>> split_unit("Throughput (tok/s)"), split_unit("latency_msec")
    (('throughput', Unit(dimension='token rate', size=1)), ('latency', Unit(dimension='time', size=0.001)))
    """
    text = " ".join(words_of(name))
    for dimension, ending in _ENDINGS.items():
        if (found := ending.search(text)) and not (stem := text[: found.start()]).endswith(" per"):
            sizes = _SIZES | _SMALL if dimension in ("power", "energy") else _SIZES
            if dimension in ("power", "energy") and not _ELECTRICAL.search(text):
                break
            return stem, Unit(dimension, TIME_UNITS[_FRACTIONS[found[1]]] if dimension == "time" else sizes[found[1]])
    return text, None


def split_number(text: str) -> tuple[str, str]:
    """Return the number in a text such as "6.1 us" and the unit as it is spelled. Without a unit, that is empty."""
    found = re.fullmatch(r"([+-]?[\d.,]+(?:[eE][+-]?\d+)?)\s?([^\d\s.,].{0,15})", text)
    if found and (parts := split_unit(found[2]))[1] and not parts[0]:
        return found[1], found[2]
    return text, ""


_PHYSICAL_UNIT = re.compile(r"([+-]?[\d.,]+(?:[eE][+-]?\d+)?)\s*((?:[^\W\d]|[ /.]){1,24}(?:\^|\*\*)?2?)")
_PINT_SPELLINGS: tuple[tuple[str, Any], ...] = (
    (r"(?i)^([mg])hz$", lambda found: f"{found[1].upper()}Hz"),
    (r"(?i)^k(hz|w)$", lambda found: f"k{found[1].capitalize()}"),
    (r"(?i)^(w|watts?)$", "W"),
    (r"^([GTM])(?:b|bits?)(?:/s|ps)$|^([gtm])bits?/s$", lambda found: f"{found[0][0].upper()}bit/s"),
    (r"(?<=m)2$", "**2"),
    (r"^sq\. ?", "sq "),
)


def in_unit(text: str, unit: str) -> float | None:
    """Return a quantity such as "1980 MHz" as a number of `unit`, or None if it is no such quantity.

    >>> in_unit("1980 MHz", "GHz"), in_unit("8.14 cm²", "mm**2"), in_unit("400 Gb/s", "GB/s"), in_unit("5 W", "GHz")
    (1.98, 814.0, 50.0, None)
    """
    if not (found := _PHYSICAL_UNIT.fullmatch(unicodedata.normalize("NFKC", text).strip())):
        return None
    import pint

    written = found[2]
    for pattern, spelling in _PINT_SPELLINGS:
        written = re.sub(pattern, spelling, written)
    try:
        registry = _registry()
        quantity = registry.Quantity(float(found[1]), written)
        # pint counts bits as plain numbers, so it would take a rate of data for a frequency.
        if registry.get_root_units(quantity.units)[1] != registry.get_root_units(unit)[1]:
            return None
        return float(f"{quantity.m_as(unit):.15g}")
    except (pint.PintError, ValueError, AssertionError):  # its parser asserts on a stray operator
        return None


@cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()
