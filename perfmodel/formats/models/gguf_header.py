"""Reads the header of a GGUF file: its settings, and the size of each tensor. No weight is read.

The layout is that of ggml's docs/gguf.md, versions 2 and 3. The package `gguf` takes seconds over a vocabulary, which
this passes over.
"""

import math
import mmap
import re
import struct
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from perfmodel.core.errors import InputError

MAGIC = b"GGUF"
LONGEST_KEPT_LIST = 4096
MOST_ENTRIES = 2**22
_NUMBERS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
_TEXT, _LIST = 8, 9
_SHARD = re.compile(r"-\d{5}-of-(\d{5})\.gguf$")


class Tensor(NamedTuple):
    name: str
    shape: tuple[int, ...]
    type_number: int
    size_bytes: int

    @property
    def elements(self) -> int:
        return math.prod(self.shape)


class Header(NamedTuple):
    settings: dict[str, Any]
    """A list above `LONGEST_KEPT_LIST`, such as the vocabulary, is None."""
    tensors: list[Tensor]


def is_gguf(path: Path) -> bool:
    """A file of Ollama's has no suffix, so GGUF is also known by its first bytes."""
    with suppress(OSError, ValueError):  # whoever reads it next says what is wrong with it
        if path.is_file():
            with path.open("rb") as file:
                return file.read(4) == MAGIC or path.suffix.lower() == ".gguf"
    return False


def read_header(path: Path) -> Header:
    """A model in several files is read whole, whichever of them is given."""
    paths = [path]
    if shard := _SHARD.search(path.name):
        stem = path.name[: shard.start()]
        paths = [path.with_name(f"{stem}-{each + 1:05}-of-{shard[1]}.gguf") for each in range(int(shard[1]))] or paths
        if missing := next((each for each in paths if not each.is_file()), None):
            raise InputError(f"is one part of a model, and {missing.name} is not beside it.")
    headers = list(map(_one_header, paths))
    return Header(headers[0].settings, [tensor for each in headers for tensor in each.tensors])


def _one_header(path: Path) -> Header:
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return _Reader(data).header()
    except (struct.error, ValueError, KeyError, OverflowError, TypeError):
        raise InputError("is not a whole GGUF file of version 2 or 3. Did its download finish?") from None


class _Reader:
    def __init__(self, data: mmap.mmap) -> None:
        self._data, self._at = data, 0

    def header(self) -> Header:
        if self._number("4s") != MAGIC or self._number("I") not in (2, 3):
            raise ValueError
        tensors, settings = self._count(), self._count()
        stated = {self._text(): self._value(self._number("I")) for _ in range(settings)}
        listed = [
            (
                self._text(),
                tuple(self._number("Q") for _ in range(self._count("I"))),
                self._number("I"),
                self._number("Q"),
            )
            for _ in range(tensors)
        ]
        listed.sort(key=lambda each: each[-1])
        first_byte = self._at + -self._at % max(stated.get("general.alignment", 32), 1)
        ends = [*(each[-1] for each in listed[1:]), len(self._data) - first_byte]
        found = [Tensor(*each[:3], end - each[3]) for each, end in zip(listed, ends, strict=False)]
        if any(8 * each.size_bytes < each.elements for each in found):  # no type has less than a bit
            raise ValueError
        return Header(stated, found)

    def _number(self, code: str) -> Any:
        self._at += (size := struct.calcsize(code))
        return struct.unpack_from(f"<{code}", self._data, self._at - size)[0]

    def _count(self, code: str = "Q") -> int:
        if (count := self._number(code)) > MOST_ENTRIES:
            raise ValueError
        return int(count)

    def _text(self) -> str:
        size = self._number("Q")
        self._at += size
        return self._data[self._at - size : self._at][:256].decode(errors="replace")

    def _value(self, kind: int) -> Any:
        if kind != _LIST:
            return self._text() if kind == _TEXT else self._number(_NUMBERS[kind])
        if (inner := self._number("I")) == _LIST:
            raise ValueError
        values = [self._value(inner) for _ in range(self._count())]
        return values if len(values) <= LONGEST_KEPT_LIST else None
