"""The array types of the public functions."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Real

Values = Real[ArrayLike, "*#batch"]
"""A number, or an array that broadcasts with the other arguments."""
Result = Float[Array, "..."]
"""In the shape to which the arguments and the part's leaves broadcast."""


def floats(values: Any) -> Array:
    return jnp.asarray(values, dtype=float)
