"""One table's part in a fit: its batches, the rows that count, and their errors when held out."""

from collections.abc import Sequence

import numpy as np

from perfmodel.studies.fitting import uncertainty
from perfmodel.studies.fitting.folds import Groups
from perfmodel.studies.fitting.recipe import Dataset
from perfmodel.studies.validation.batches import Batch, batches_of, compare, runnable_rows
from perfmodel.studies.validation.errors_by_row import RowResults, Validation, summarised

FEWEST_ROWS_FOR_OWN_SCATTER = 100


class TableFit:
    """Arrays have an entry for each of the measurements, skipped or not."""

    def __init__(self, dataset: Dataset, groups: Groups, first_batch: int) -> None:
        self.dataset, self.groups = dataset, groups
        self.batches = batches_of(dataset.running, dataset.data, by_framework=dataset.by_framework, new_profiles=True)
        self.runnable = runnable_rows(self.batches, dataset.data)
        self._own_batches = slice(first_batch, first_batch + len(self.batches))

    def counted(self, without_fold: int = -1) -> list[np.ndarray]:
        """For each batch, the rows to fit."""
        return [(self.runnable & (self.groups.fold != without_fold))[batch.places] for batch in self.batches]

    def part_of(self, per_batch: Sequence[np.ndarray]) -> np.ndarray:
        """This table's rows, from values for each batch of the whole fit."""
        return self._joined(per_batch[self._own_batches])

    def rows_of(self, batches: Sequence[Batch]) -> np.ndarray:
        return self.runnable & np.isin(
            np.arange(len(self.runnable)), np.concatenate([batch.places for batch in batches])
        )

    def validation(
        self, fitted: list[Batch], residuals: np.ndarray, fit_widths: np.ndarray, held_out: bool
    ) -> Validation:
        """A row's interval takes its scatter from the other folds, so that coverage too is tested on unseen rows."""
        widths, folds = np.zeros(len(self.runnable)), self.groups.fold
        for batch in fitted:
            pool = self._scatter_pool(batch)
            for fold in np.unique(folds[batch.places]):
                others = pool & (folds != fold) if (pool & (folds != fold)).any() else pool
                own = batch.places[folds[batch.places] == fold]
                widths[own] = np.hypot(uncertainty.scatter(residuals[others], fit_widths[others]), fit_widths[own])
        rooflines = self._joined([np.asarray(compare(each.chip, each.rows).roofline_log_ratio) for each in fitted])
        software = list(dict.fromkeys(batch.software for batch in fitted))
        results = RowResults(self.runnable, residuals, rooflines, widths, widths)
        columns = list(self.groups.columns) if held_out else []
        return summarised(self.dataset.chip, software, self.dataset.data, results, columns, [])

    def _scatter_pool(self, batch: Batch) -> np.ndarray:
        """The batch's own rows if they are enough, else all of its software's."""
        own, alike = (
            self.rows_of([batch]),
            self.rows_of([each for each in self.batches if each.software == batch.software]),
        )
        return own if own.sum() >= FEWEST_ROWS_FOR_OWN_SCATTER else alike if alike.any() else self.runnable

    def _joined(self, per_batch: Sequence[np.ndarray]) -> np.ndarray:
        joined = np.zeros((len(self.runnable), *per_batch[0].shape[1:]))
        for batch, values in zip(self.batches, per_batch, strict=True):
            joined[batch.places] = values
        joined[~self.runnable] = 0
        return joined
