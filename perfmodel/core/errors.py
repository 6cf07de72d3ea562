"""The one error that bad input raises, the one warning, and helpers that word it."""

import difflib
import inspect
import traceback
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeVar

from perfmodel.core.retired_terms import RETIRED

T = TypeVar("T")
_NOT_THE_USERS = ("perfmodel", "equinox", "contextlib")

MOST_NAMES_LISTED = 16
MOST_FAULTS_LISTED = 20


class InputError(ValueError):
    """Bad input. The message names the file, the place and the remedy. Several faults take a line each."""

    def __str__(self) -> str:
        return "\n".join(map(str, self.args))


class InputWarning(UserWarning):
    """Input that works, but not as its author expects. Commands leave it out, as their results' notes say the same."""


def warn(notes: Iterable[str]) -> None:
    """Give each note as a warning, attributed to the line of the user's program that led here."""
    for note in notes:
        stack = traceback.walk_stack(inspect.currentframe())
        packages = (frame.f_globals.get("__name__", "").partition(".")[0] for frame, _ in stack)
        level = next((at for at, name in enumerate(packages, 1) if name not in _NOT_THE_USERS), 1)
        warnings.warn(note, InputWarning, stacklevel=level)


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put `place` (a file, a table, a flag) in front of any InputError raised inside."""
    try:
        yield
    except InputError as error:
        raise InputError(*(f"{place}: {fault}" for fault in error.args)) from None


@contextmanager
def all_faults() -> Iterator[Callable[[], AbstractContextManager[None]]]:
    """Run checks that do not depend on each other, each in a `with check():`, and raise their faults together.

    >>> with all_faults() as check:
    ...     for name in "ab":
    ...         with check():
    ...             raise InputError(f"{name} is wrong.")
    Traceback (most recent call last):
    perfmodel.core.errors.InputError: a is wrong.
    b is wrong.
    """
    faults: list[object] = []

    @contextmanager
    def check() -> Iterator[None]:
        try:
            yield
        except InputError as error:
            faults.extend(error.args)
            if len(faults) > MOST_FAULTS_LISTED:
                raise InputError("there are more faults. Mend these first.") from None

    try:
        yield check
    except InputError as error:
        faults = [*faults[:MOST_FAULTS_LISTED], *error.args]
    if faults:
        raise InputError(*dict.fromkeys(faults))


def each_checked(read: Callable[..., T], items: Iterable[tuple[Any, ...]]) -> list[T]:
    """Return `read(*item)` for each item, or raise the faults of them all."""
    results = []
    with all_faults() as check:
        for item in items:
            with check():
                results.append(read(*item))
    return results


def quoted(value: object) -> str:
    """A user's value as it appears in a message: escaped, and cut if long."""
    text = repr(value)
    return text if len(text) <= 200 else text[:200] + "..."


def unknown_name(what: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, with the nearest match."""
    if isinstance(name, str) and name in RETIRED:
        return InputError(f"{name} is retired. It was replaced by {RETIRED[name].replacement}.")
    known = list(known)
    message = f"unknown {what} {quoted(name)}.{did_you_mean(name, known)}"
    if 0 < len(known) <= MOST_NAMES_LISTED:
        message += f" Choose from: {', '.join(known)}."
    return InputError(message)


def did_you_mean(name: object, known: list[str]) -> str:
    nearest = _nearest(str(name)[:200].lower(), known)
    return f" Did you mean {nearest!r}?" if nearest else ""


def refuse_unknown(what: str, names: Iterable[str], known: Collection[str]) -> None:
    with all_faults() as check:
        for name in (name for name in names if name not in known):
            with check():
                raise unknown_name(what, name, known)


def _nearest(name: str, known: list[str]) -> str | None:
    """A close spelling, else the shortest name that contains `name` (a path without its unit), else a loose one."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    matches = (
        difflib.get_close_matches(name, by_lower_case, n=1, cutoff=0.8)
        or sorted((candidate for candidate in by_lower_case if len(name) > 2 and name in candidate), key=len)
        or difflib.get_close_matches(name, by_lower_case, n=1, cutoff=0.5)
    )
    return by_lower_case[matches[0]] if matches else None
