"""Takes the retired software terms out of a stored document.

A term's entry passes to its successor, unless that has one already. Any other moves to the document's table `retired`.
Nested tables may be the caller's own, so they are replaced and never edited.
"""

from collections.abc import Callable, Mapping
from typing import Any

from perfmodel.core.retired_terms import RETIRED

_PREFIX = "software."


class _Retiring:
    def __init__(self, document: dict[str, Any]) -> None:
        self._document = document
        self.renamed = dict[str, str]()
        """The successor of each entry that one took over, by PATH or PATH@PROFILE."""

    def record(self, name: str, entry: Any) -> None:
        if isinstance(kept := self._document.get("retired", {}), Mapping):
            self._document["retired"] = {**kept, name: entry}

    def table(self, table: Any, prefix: str = "", suffix: str = "") -> Any:
        """Return a table of parameters without them. Its keys are paths less `prefix`, or it has a table `software`."""
        if not isinstance(table, Mapping):
            return table
        nested = table.get("software")
        if isinstance(nested, Mapping) and any(f"{_PREFIX}{name}" in RETIRED for name in nested):
            table = {key: each for key, each in table.items() if key != "software"}
            table |= {f"{_PREFIX}{name}": each for name, each in nested.items()}
        kept = {key: each for key, each in table.items() if f"{prefix}{key}" not in RETIRED}
        for path, (successor, _) in RETIRED.items():
            if (key := path.removeprefix(prefix)) not in table:
                continue
            if successor and kept.setdefault(successor.removeprefix(prefix), table[key]) == table[key]:
                self.renamed[path + suffix] = successor + suffix
            else:
                self.record(path + suffix, table[key])
        return kept

    def paths(self, given: Any) -> Any:
        """Return a list of paths, or one text with commas, without them."""
        texts = given if isinstance(given, list | tuple) else [given]
        if not all(isinstance(each, str) for each in texts):
            return given
        return list(self.table({path.strip(): "freed" for text in texts for path in text.split(",")}))

    def fit(self, fit: Any) -> Any:
        """Return a fit's record with its uncertainty passed on to the successors that took its values."""
        if not isinstance(fit, Mapping):
            return fit
        fit = dict(fit)
        for key in ("parameters", "borrowed"):
            if isinstance(names := fit.get(key), list):
                fit[key] = names = list(names)
                for old, new in self.renamed.items():
                    if old in names and new not in names:
                        names[names.index(old)] = new
        return fit


def from_chip(document: dict[str, Any]) -> None:
    """It serves a profile's file too."""
    retiring = _Retiring(document)
    kept = retiring.table(dict(document))
    for key in document.keys() - kept.keys() - {"retired"}:
        del document[key]
    document.update({key: each for key, each in kept.items() if key != "retired"})
    if isinstance(profiles := document.get("profiles"), Mapping):
        document["profiles"] = {name: retiring.table(each, _PREFIX, f"@{name}") for name, each in profiles.items()}
    if isinstance(fits := document.get("fits"), list):
        document["fits"] = list(map(retiring.fit, fits))


def from_study(document: dict[str, Any]) -> None:
    retiring = _Retiring(document)
    document.update({key: retiring.table(document[key]) for key in ("set", "vary", "derive") if key in document})


def from_recipe(document: dict[str, Any]) -> None:
    retiring = _Retiring(document)

    def entry(table: Any) -> Any:
        if not isinstance(table, Mapping):
            return table
        steps: dict[str, Callable[[Any], Any]] = {"set": retiring.table, "free": retiring.paths}
        return {key: steps[key](each) if key in steps else each for key, each in table.items()}

    if isinstance(chips := document.get("chips"), Mapping):
        document["chips"] = {name: entry(each) for name, each in chips.items()}
    if isinstance(shared := document.get("shared"), list | tuple):
        document["shared"] = list(map(entry, shared))
