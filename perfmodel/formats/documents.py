"""Reads TOML and JSON as editors save them, and checks their shape."""

import codecs
import glob
import itertools
import json
import os
import re
import tomllib
import unicodedata
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from perfmodel.core.errors import InputError, did_you_mean, located, quoted, unknown_name

PathLike = str | os.PathLike[str]

FORMAT_VERSION = 1
LARGEST_FILE_BYTES = 16 * 2**20
DEEPEST_NESTING = 64
_DEEP_KEY = re.compile(rf"""(?:\.[ \t]*+(?:[\w-]++|"[^"\n.]*+"|'[^'\n.]*+')[ \t]*+){{{DEEPEST_NESTING}}}""")


def shipped(folder: Path) -> dict[str, Path]:
    """The TOML files that the package ships in `folder`, by name."""
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def find(what: str, name: object, presets: Mapping[str, Path], beside: Path = Path()) -> Path:
    """A preset by its name, else a file. A relative path starts from the folder `beside`."""
    if isinstance(name, str) and name.lower() in presets:
        return presets[name.lower()]
    if not isinstance(name, str | os.PathLike):
        raise InputError(f"a {what} is a name or a path, not {quoted(name)}.")
    path = beside / os.path.expanduser(name)  # noqa: PTH111 (Path.expanduser raises for an unknown user)
    if os.path.exists(path):  # noqa: PTH110 (Path.exists raises for a name that is too long)
        return path
    if presets and path.suffix.lower() not in (".toml", ".json", ".yaml", ".yml") and len(Path(name).parts) <= 1:
        raise unknown_name(what, os.fspath(name), presets)
    neighbours = glob.glob("*.toml", root_dir=path.parent) + glob.glob("*.json", root_dir=path.parent)  # noqa: PTH207
    raise InputError(f"no {what} at {quoted(str(path))}.{did_you_mean(path.name, [*presets, *sorted(neighbours)])}")


def read_toml(path: Path) -> dict[str, Any]:
    with located(path):
        text = decoded(read_bytes(path))
        if _DEEP_KEY.search(text):  # tomllib takes quadratic time for these
            raise too_deep()
        return _parsed("TOML", tomllib.loads, text)


def read_json(path: Path) -> Any:
    with located(path):
        return _parsed("JSON", partial(json.loads, object_pairs_hook=_without_repeats), decoded(read_bytes(path)))


def too_deep() -> InputError:
    return InputError(f"is nested past the limit of {DEEPEST_NESTING} levels. Is it the right file?")


def _parsed(language: str, parse: Callable[[str], Any], text: str) -> Any:
    try:
        document = parse(text)
    except RecursionError:
        raise too_deep() from None
    except ValueError as error:
        raise InputError(f"not valid {language}: {error}.{_syntax_advice(language, str(error), text)}") from None
    level = [document]
    for _ in range(DEEPEST_NESTING + 1):
        inner = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list))
        level = list(itertools.chain.from_iterable(inner))
    if level:
        raise too_deep()
    return document


def _syntax_advice(language: str, error: str, text: str) -> str:
    """Quote the line, which makes a character such as a no-break space visible."""
    if not (found := re.search(r"line (\d+),? column \d+( \(char \d+)?\)$", error)):
        return ""
    line = text.split("\n")[int(found[1]) - 1].strip(" ")
    advice = f" The line is {quoted(line)}." * bool(line)
    if "\u00a0" in line:
        return f"{advice} Replace its no-break spaces with plain ones."
    if line.startswith("```"):
        return f"{advice} Remove the code fence."
    return advice + " JSON allows no comments, and no comma after the last item." * (language == "JSON")


def as_table(name: str, value: object) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise InputError(f"{name} must be a table of names and values, not {quoted(value)}.")
    return dict(value)


def as_text(name: str, value: object) -> str:
    """Text that is safe to print: one line, with no control characters."""
    if not isinstance(value, str):
        raise InputError(f"{name} must be text, not {quoted(value)}.")
    text = " ".join(value.split())
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in text):
        raise InputError(f"{name} holds a control character: {quoted(value)}. Remove it.")
    return text


def dotted(table: Mapping[str, Any], leaf_keys: frozenset[str] = frozenset()) -> dict[str, Any]:
    """Flatten `[dram] stacks = 1`, `dram.stacks = 1` and `"dram.stacks" = 1` alike.

    A table that has any of `leaf_keys` is a value, not a section.
    """
    flat: dict[str, Any] = {}
    for key, value in table.items():
        is_section = isinstance(value, Mapping) and "." not in str(key) and leaf_keys.isdisjoint(value)
        entries = {f"{key}.{name}": inner for name, inner in value.items()} if is_section else {str(key): value}
        if repeated := flat.keys() & entries.keys():
            raise InputError(f"{min(repeated)} is given twice. Remove one.")
        flat |= entries
    return flat


def read_bytes(path: Path, limit_bytes: int = LARGEST_FILE_BYTES) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(limit_bytes + 1)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}.") from None
    if len(data) > limit_bytes:
        raise InputError(f"larger than the limit of {limit_bytes // 2**20} MiB. Is it the right file?")
    return data


def decoded(data: bytes, encoding: str | None = None, remedy: str = "") -> str:
    """Return a file's text. A byte-order mark overrides `encoding`. `remedy` adds to the advice in a refusal."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "UTF-16"
    elif encoding is None or data.startswith(codecs.BOM_UTF8):
        encoding = "UTF-8"
    advice = f"is not {encoding} text. Save the file as UTF-8{remedy}."
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"line {line} {advice}") from None
    except (LookupError, ValueError):
        raise InputError(f"unknown encoding {quoted(encoding)}. Give one such as cp1252, cp949 or utf-16.") from None
    if "\0" in text:
        raise InputError(f"holds NUL bytes, so it {advice}")
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in pairs:
        if key in table and table[key] != value:
            raise ValueError(f"{quoted(key)} is given twice, with different values")
        table[key] = value
    return table
