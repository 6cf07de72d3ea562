"""The files of a sweep's finished parts, and the checks that let a resumed sweep trust them."""

import io
import os
import re
import tempfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from perfmodel.core.errors import InputError
from perfmodel.studies.results.design_table import read_designs, write_designs
from perfmodel.studies.results.folder_lock import reporting_errors
from perfmodel.studies.results.tally import TABLES, Tally

MARKER = "study.json"
RESUMES = "Finished parts are kept: the same command resumes."
_PART_NAME = re.compile(r"part-([0-9]{6}|[1-9][0-9]{6,})\.parquet")
_SEAL_BYTES = 4
_FOOTER_BYTES = 2**16
"""Enough to hold the Parquet footer of some hundreds of columns."""


def part_path(points: Path, number: int) -> Path:
    return points / f"part-{number:06d}.parquet"


def parts_in(points: Path) -> dict[int, Path]:
    """The parts in a folder, by number. A file of any other name is the user's."""
    matches = (_PART_NAME.fullmatch(path.name) for path in points.glob("part-*") if path.is_file())
    return {int(match[1]): points / match[0] for match in matches if match}


@dataclass(frozen=True)
class PartStore:
    """Where finished parts go. A part counts as finished once its tally is there, which is written last.

    Parquet's own checksums cover a part's pages. A tally ends in a seal, which covers the rest: a CRC-32 of the run's
    marker, of the part's footer and of the tally itself.
    """

    unfinished: Path
    points: Path | None
    variants: tuple[Mapping[str, str], ...]
    marker: bytes
    """What the file `MARKER` holds while the folder is this run's."""

    def write(self, number: int, columns: Mapping[str, np.ndarray], tally: Tally) -> None:
        arrays = {f"{table}/{name}": each for table in TABLES for name, each in getattr(tally, table).items()}
        np.savez(packed := io.BytesIO(), counts=tally.counts, **arrays)
        with (
            reporting_errors(self.unfinished.parent, RESUMES),
            tempfile.TemporaryDirectory(dir=self.unfinished) as scratch,
        ):
            # A cluster's worker may outlive its sweep. The next one replaces the marker, then removes `scratch`.
            if (self.unfinished / MARKER).read_bytes() != self.marker:
                raise InputError(f"{self.unfinished.parent} now belongs to another sweep.")
            if self.points is not None:
                write_designs(columns, self.variants, temporary := Path(scratch, "part"))
                temporary.replace(part_path(self.points, number))
            Path(scratch, "tally").write_bytes(packed.getvalue() + self._seal(number, packed.getvalue()))
            Path(scratch, "tally").replace(self._tally_path(number))

    def has(self, number: int) -> bool:
        """Whether the part was written, without reading it."""
        return self._tally_path(number).exists()

    def is_whole(self, number: int) -> bool:
        """Whether this run wrote the part and its tally, and nothing has changed them since. It reads both."""
        try:
            self._packed_tally(number)
            if self.points is not None:
                read_designs(part_path(self.points, number), RESUMES)
        except InputError:
            return False
        return True

    def tally(self, number: int) -> Tally:
        with np.load(io.BytesIO(self._packed_tally(number))) as arrays:
            best, best_standard, front, sample = (
                {key.partition("/")[2]: arrays[key] for key in arrays if key.startswith(f"{table}/")}
                for table in TABLES
            )
            return Tally(best, best_standard, front, sample, arrays["counts"])

    def _packed_tally(self, number: int) -> bytes:
        try:
            sealed = self._tally_path(number).read_bytes()
            if sealed[-_SEAL_BYTES:] == self._seal(number, packed := sealed[:-_SEAL_BYTES]):
                return packed
        except OSError:
            pass
        raise InputError(f"part {number} in {self.unfinished.parent} is missing or damaged. {RESUMES}")

    def _seal(self, number: int, packed_tally: bytes) -> bytes:
        checksum = zlib.crc32(packed_tally, zlib.crc32(self.marker, number))
        if self.points is not None:
            with part_path(self.points, number).open("rb") as file:
                file.seek(max(file.seek(0, os.SEEK_END) - _FOOTER_BYTES, 0))
                checksum = zlib.crc32(file.read(), checksum)
        return checksum.to_bytes(_SEAL_BYTES)

    def _tally_path(self, number: int) -> Path:
        return self.unfinished / f"tally-{number:06d}.npz"
