"""Writes a sweep's folder. Earlier results stay in place until the new ones are complete."""

import json
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from perfmodel.engine.program import RESOURCES
from perfmodel.errors import InputError
from perfmodel.formats.atomic import STAGING_PREFIX, staged
from perfmodel.formats.documents import FORMAT_VERSION

POINTS, PLOT, SUMMARY = "points", "sweep.png", "summary.json"


class SweepFolder:
    """Owns `points/`, `sweep.png` and `summary.json` in a folder, and touches nothing else there."""

    _staging: Path

    def __init__(self, path: Path, study: Mapping[str, Any], overwrite: bool) -> None:
        """Refuse a folder whose contents would be lost. Nothing is written yet."""
        self.path = path
        with self._reporting_errors():
            if path.exists() and not path.is_dir():
                raise InputError(f"{path} is a file. Give a folder for the results.")
            taken = [name for name in (POINTS, PLOT, SUMMARY) if (path / name).exists()]
        if not taken:
            return
        earlier = self._earlier_study()
        if earlier is None:
            raise InputError(f"{path / taken[0]} exists and is not part of a sweep's results. Choose another folder.")
        if earlier != study and not overwrite:
            raise InputError(
                f"{path} holds the results of a different study. Choose another folder, or use --overwrite."
            )

    @contextmanager
    def writing(self, expected_bytes: int) -> Iterator[None]:
        """Files written inside go to a hidden folder, and take their places only if no error ends the block."""
        with self._reporting_errors():
            nearest = next(folder for folder in (self.path, *self.path.absolute().parents) if folder.exists())
            free_bytes = shutil.disk_usage(nearest).free
            if expected_bytes > free_bytes:
                raise InputError(
                    f"the results need about {expected_bytes / 1e9:,.1f} GB, but {self.path} has "
                    f"{free_bytes / 1e9:,.1f} GB free. Take fewer steps, or a sample with --samples."
                )
            self.path.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=STAGING_PREFIX, dir=self.path) as staging:
                self._staging = Path(staging)
                (self._staging / POINTS).mkdir()
                yield
                self._swap_in()

    def write_part(self, number: int, columns: Mapping[str, np.ndarray]) -> None:
        """Without compression, statistics, nulls or dictionaries for numbers, which is several times faster."""
        import pyarrow as pa
        import pyarrow.parquet as pq

        arrays = {name: pa.array(values) for name, values in columns.items()}
        arrays["bottleneck"] = pa.DictionaryArray.from_arrays(arrays["bottleneck"], list(RESOURCES))
        fields = [pa.field(name, array.type, nullable=False) for name, array in arrays.items()]
        pq.write_table(
            pa.table(arrays, pa.schema(fields, metadata={"perfmodel.format_version": str(FORMAT_VERSION)})),
            self._staging / POINTS / f"part-{number:06d}.parquet",
            compression="none",
            use_dictionary=["bottleneck"],
            write_statistics=False,
        )

    def write_summary(self, summary: Mapping[str, Any]) -> None:
        (self._staging / SUMMARY).write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")

    def write_plot(self, draw: Callable[[Path], None]) -> None:
        """After `writing`, so that a plot that fails cannot cost the points."""
        with self._reporting_errors(), staged(self.path / PLOT) as temporary:
            draw(temporary)

    def _swap_in(self) -> None:
        """Renames only, in an order that never leaves one study's points beside another's summary."""
        for name in (POINTS, PLOT):
            if (self.path / name).exists():
                (self.path / name).rename(self._staging / f"replaced-{name}")
        for name in (SUMMARY, POINTS):
            (self._staging / name).replace(self.path / name)

    def _earlier_study(self) -> Any:
        try:
            summary = json.loads((self.path / SUMMARY).read_bytes())
        except (OSError, ValueError, RecursionError):
            return None
        return summary.get("study") if isinstance(summary, dict) and "format_version" in summary else None

    @contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(
                f"cannot write to {self.path}: {error.strerror or error}. Choose another folder."
            ) from None
