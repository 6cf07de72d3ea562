import numpy as np
import pytest


def approx(expected, **tolerances):
    """`pytest.approx`, for JAX's arrays too."""
    return pytest.approx(np.asarray(expected).tolist(), **tolerances)
