"""Methods by which chips, predictions and results show themselves.

The model must not import the code that draws it, so these look that code up only when they are called.
"""

from importlib import import_module
from typing import Any


class Presentable:
    """Prints as a short table, displays in a notebook, gives a DataFrame, and plots itself."""

    def __repr__(self) -> str:
        return import_module("perfmodel.report.views").as_text(self)

    def _repr_html_(self) -> str:
        return import_module("perfmodel.report.views").as_html(self)

    def to_frame(self) -> Any:
        """Return all rows of the table that is printed, as a `pandas.DataFrame`. It needs the extra `pandas`."""
        return import_module("perfmodel.report.views").as_frame(self)

    def plot(self, path: Any = None) -> Any:
        """Return a matplotlib figure, which a notebook displays.

        Args:
            path: A `.png` file to write it to as well.
        """
        return import_module("perfmodel.report.figures").plot(self, path)
