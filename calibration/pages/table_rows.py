"""Rows of the accuracy pages' tables."""

import numpy as np


def row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def beside_the_roofline(figures: np.ndarray) -> tuple[str, str]:
    """Return the errors of rows of a measured figure, the predicted one and the roofline's."""
    errors_pct = np.percentile(100 * np.abs(figures[:, 1:] / figures[:, :1] - 1), [50, 90], axis=0)
    return "**{:.1f} / {:.1f}**".format(*errors_pct[:, 0]), "{:.1f} / {:.1f}".format(*errors_pct[:, 1])
