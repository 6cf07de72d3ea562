"""Reads a histogram of reuse distances."""

from collections.abc import Mapping
from pathlib import Path

from perfmodel.core.errors import InputError, located, quoted
from perfmodel.core.fields import Quantity
from perfmodel.formats.values import read_value
from perfmodel.operators.probes import Histogram

MOST_BINS = 256
NEVER_BYTES = 1e18
_DISTANCE = Quantity("size", "distance", 0, NEVER_BYTES)
_SHARE = Quantity("size", "share", 0, 1e18)


def load_histogram(source: object, beside: Path) -> Histogram:
    """From distances and their shares or counts, as a mapping or as text. `inf` is a first touch.

    >>> load_histogram("4KiB:3, inf:1", Path())
    ((4096.0, 0.75), (1e+18, 0.25))
    """
    with located("reuse"):
        if isinstance(source, Mapping):
            pairs = list(source.items())
        else:
            pairs = [pair.partition(":")[::2] for pair in str(source).split(",")]
        if not (0 < len(pairs) <= MOST_BINS and all(share != "" for _, share in pairs)):
            raise InputError(
                f"expected 1 to {MOST_BINS} pairs such as 8KiB:0.6,2MiB:0.3,inf:0.1, not {quoted(source)}."
            )
        distances = [
            NEVER_BYTES if str(each).strip() == "inf" else read_value("a distance in bytes", each, _DISTANCE)
            for each, _ in pairs
        ]
        shares = [read_value("a share", each, _SHARE) for _, each in pairs]
        if not sum(shares):
            raise InputError("every share is zero.")
        return tuple((distance, share / sum(shares)) for distance, share in zip(distances, shares, strict=True))
