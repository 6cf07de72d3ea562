"""The folder of a sweep or an optimisation. Earlier results stay in place until the new ones are complete."""

import json
import shutil
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from perfmodel.core.errors import InputError
from perfmodel.core.model_version import MODEL_VERSION, UNSTATED_MODEL_VERSION
from perfmodel.formats.atomic import staged
from perfmodel.formats.documents import FORMAT_VERSION
from perfmodel.studies.designs.study import Study
from perfmodel.studies.results.design_table import write_designs
from perfmodel.studies.results.folder_lock import reporting_errors
from perfmodel.studies.results.part_store import MARKER, RESUMES, PartStore, parts_in
from perfmodel.studies.results.stored_inputs import INPUTS, inputs_of
from perfmodel.studies.results.tally import Tally

POINTS, PLOT, SUMMARY, FRONT, SAMPLE = "points", "sweep.png", "summary.json", "front.parquet", "sample.parquet"
REPORT, FIGURES, UNFINISHED = "report.html", "figures", ".unfinished"
_RESULTS = (POINTS, PLOT, FRONT, SAMPLE, INPUTS, SUMMARY)
_OUR_PAGE = b'<meta name="generator" content="perfmodel'


class ResultFolder:
    """Owns the results' own names in a folder, and touches nothing else there. Use it inside `locked(path)`."""

    def __init__(
        self, path: Path, inputs: Study, study: Mapping[str, Any], overwrite: bool, run: Mapping[str, Any]
    ) -> None:
        """Refuse a folder whose contents would be lost. Nothing is written yet.

        `study` describes `inputs`, and `run` is what else must be the same for finished parts to be taken over.
        """
        self.path, self._unfinished, self._inputs = path, path.absolute() / UNFINISHED, inputs
        self._marker = {"format_version": FORMAT_VERSION, "model_version": MODEL_VERSION, "study": study, "run": run}
        with reporting_errors(path):
            taken = [name for name in (*_RESULTS, UNFINISHED) if (path / name).exists()]
        finished, begun = _stored(path / SUMMARY), _stored(self._unfinished / MARKER)
        was_begun = (self._unfinished / MARKER).exists()
        if was_begun and not begun and not overwrite:
            raise InputError(
                f"{path / UNFINISHED / MARKER} is damaged, so the sweep in {path} cannot be resumed. "
                "Start it again with --overwrite."
            )
        foreign = [name for name in taken if name != UNFINISHED and not finished and (name == SUMMARY or not was_begun)]
        if foreign:
            raise InputError(f"{path / foreign[0]} exists and is not part of a sweep's results. Choose another folder.")
        self.resuming = begun == self._marker
        earlier = begun or finished
        if earlier and not overwrite:
            _refuse_other_model(path, earlier, unfinished=bool(begun))
        if earlier and earlier["study"] != study and not overwrite:
            raise InputError(
                f"{path} holds the results of a different study. Choose another folder, or use --overwrite."
            )
        self._beside_earlier = bool(finished) or (self.resuming and (self._unfinished / POINTS).exists())

    def free_bytes(self) -> int:
        with reporting_errors(self.path):
            return shutil.disk_usage(self.path).free

    def store(self, variants: Sequence[Mapping[str, str]], *, keep_points: bool) -> PartStore:
        """Parts go straight to their place, unless earlier results hold it."""
        import pyarrow.parquet  # noqa: F401 (now, as its import would hold up every thread of the first parts)

        points = (self._unfinished if self._beside_earlier else self.path.absolute()) / POINTS
        marker = json.dumps(self._marker).encode()
        return PartStore(self._unfinished, points if keep_points else None, tuple(variants), marker)

    def begin(self, store: PartStore, kept_parts: Collection[int] = ()) -> None:
        """Mark the folder as this run's, and remove what an unfinished run left, apart from `kept_parts`."""
        with reporting_errors(self.path):
            self._unfinished.mkdir(exist_ok=True)
            with staged(self._unfinished / MARKER) as temporary:
                temporary.write_bytes(store.marker)
            for stale in () if self.resuming else set(self._unfinished.iterdir()) - {self._unfinished / MARKER}:
                if stale.is_dir():
                    shutil.rmtree(stale, ignore_errors=True)
                else:
                    stale.unlink()
            if not self._beside_earlier:
                self._remove_parts(() if store.points is None else kept_parts)
            for points in () if store.points is None else (self.path / POINTS, store.points):
                points.mkdir(exist_ok=True)

    def finish(self, store: PartStore, summary: Mapping[str, Any], tally: Tally) -> None:
        """The earlier summary goes before its points, and the new one comes last, so a summary's points are whole."""
        with reporting_errors(self.path, RESUMES):
            write_designs(tally.sample, store.variants, self._unfinished / SAMPLE)
            if len(tally.front["fits"]):
                write_designs(tally.front, store.variants, self._unfinished / FRONT)
            (self._unfinished / INPUTS).write_text(json.dumps(inputs_of(self._inputs, self.path)), encoding="utf-8")
            (self._unfinished / SUMMARY).write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")
            if self._beside_earlier:
                for name in (*[REPORT] * is_our_page(self.path / REPORT), PLOT, FRONT, SUMMARY):
                    (self.path / name).unlink(missing_ok=True)
                self._remove_parts()
                for part in parts_in(self._unfinished / POINTS).values():
                    shutil.move(part, self.path / POINTS / part.name)  # `points` may be a link to another disk
            if store.points is None:
                with suppress(OSError):
                    (self.path / POINTS).rmdir()
            for name in (FRONT, SAMPLE, INPUTS, SUMMARY):
                if (self._unfinished / name).exists():
                    (self._unfinished / name).replace(self.path / name)
            shutil.rmtree(self._unfinished)

    def write_without_points(
        self, variants: Sequence[Mapping[str, str]], summary: Mapping[str, Any], tally: Tally
    ) -> None:
        """Store a search's results, which have no parts."""
        self.begin(store := self.store(variants, keep_points=False))
        self.finish(store, summary, tally)

    def _remove_parts(self, kept: Collection[int] = ()) -> None:
        for number, part in parts_in(self.path / POINTS).items():
            if number not in kept:
                part.unlink()

    def write_plot(self, draw: Callable[[Path], None]) -> None:
        """After `finish`, so that a plot that fails cannot cost the points."""
        with reporting_errors(self.path), staged(self.path / PLOT) as temporary:
            draw(temporary)


def is_our_page(path: Path) -> bool:
    """Whether `report` wrote this file."""
    return path.is_file() and _OUR_PAGE in path.read_bytes()[:1000]


def _refuse_other_model(path: Path, stored: Mapping[str, Any], *, unfinished: bool) -> None:
    """Today's equations can neither add to another version's rows nor compute them again."""
    if (version := stored.get("model_version", UNSTATED_MODEL_VERSION)) != MODEL_VERSION:
        held = "an unfinished sweep" if unfinished else "the results"
        finish = "Finish it with the perfmodel that began it, choose" if unfinished else "Choose"
        raise InputError(
            f"{path} holds {held} of model version {version}, and this is version {MODEL_VERSION}, whose numbers "
            f"differ. Nothing was changed. {finish} another folder, or discard what is there with --overwrite."
        )


def _stored(path: Path) -> dict[str, Any] | None:
    """One of our files that describes a study."""
    try:
        document = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return None
    return document if isinstance(document, dict) and {"format_version", "study"} <= document.keys() else None
