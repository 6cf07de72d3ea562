"""A layer of experts as batched contractions."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtri

from perfmodel.core.dtypes import element_bytes, result_bytes
from perfmodel.core.numerics import Scalar, ceil_with_slope, larger, overlapped, smaller
from perfmodel.operators.kinds import Contraction, Lifetime

GATE_OPS = 8
"""For each element of silu(gate) x up or of a GELU, with four for the exponential."""
FEW_TOKENS_POPULARITY_RATIO = 200.0
POPULARITY_RATIO_PER_TOKEN = 0.8
"""The most popular expert's weight over the least one's, as in AIConfigurator's collector."""


def expected_largest(count: Scalar) -> Array:
    """Of so many standard normal values (Blom, 1958). It is 0 for one."""
    return ndtri((count - 0.375) / (count + 0.25))


def balanced_load(tokens: Scalar, top_k: Scalar, experts: Scalar, devices: Scalar) -> tuple[Array, Array]:
    """The (token, expert) pairs on the busiest device, and the experts that they reach there, if all take turns."""
    pairs = ceil_with_slope(tokens * top_k / devices)
    return pairs, smaller(pairs, experts / devices)


def power_law_load(
    tokens: Scalar, top_k: Scalar, experts: Scalar, devices: Scalar, reach: Scalar
) -> tuple[Array, Array]:
    """The same where each expert's popularity has a density of 1 / x over a ratio R, with L = ln R.

    Relative to its mean, a popularity then has the variance v = (L / 2) / tanh(L / 2) - 1. Each
    device holds E experts, and the busiest is z deviations above the mean, with z from `expected_largest`:

        pairs = mean pairs x (1 + z sqrt(v / E))

    Those p pairs reach p E / (p^s + E^s)^(1/s) experts, with the empirical exponent s = `reach`.
    """
    all_pairs, held = tokens * top_k, experts / devices
    ratio = jnp.where(all_pairs > experts, POPULARITY_RATIO_PER_TOKEN * tokens, FEW_TOKENS_POPULARITY_RATIO)
    half_span = jnp.log(larger(ratio, 1.5)) / 2
    excess = expected_largest(devices) * jnp.sqrt((half_span / jnp.tanh(half_span) - 1) / held)
    pairs = smaller(all_pairs / devices * (1 + excess), tokens * smaller(top_k, held))
    pairs = larger(pairs, ceil_with_slope(all_pairs / devices))
    return pairs, larger(pairs * held / overlapped(pairs, held, reach), pairs / tokens)


def missed_share(tokens: Scalar, top_k: int, experts: Scalar, skew: Scalar | None) -> Array:
    """Return the share of the experts that no token picks. With equal popularity it is exp(-x) = (1 - k / E)^tokens.

    If popularities follow a gamma distribution of mean 1 and variance v, the `skew`, it is (1 + v x)^(-1 / v).
    """
    share = top_k / experts
    hits = -tokens * (
        math.log1p(-min(share, 1 - 1e-9)) if isinstance(share, float) else jnp.log1p(-smaller(share, 1 - 1e-6))
    )
    return jnp.exp(-hits if skew is None else -jnp.log1p((skew + 1e-6) * hits) / (skew + 1e-6))


class ExpertBatch(NamedTuple):
    """On one device, `pairs` of a token and an expert fall on `reached` experts."""

    tokens: Scalar
    pairs: Scalar
    reached: Scalar
    hidden: Scalar
    width: Scalar
    input_dtype: str
    weight_dtype: str
    even: bool = False
    """Whether every expert gets as many."""
    gated: bool = True
    stored_bytes: float | None = None
    helper_share: Scalar = 1.0

    @property
    def expert_weights(self) -> Scalar:
        return (2 + self.gated) * self.hidden * self.width

    @property
    def expert_bytes(self) -> Scalar:
        return self.expert_weights * (self.stored_bytes or element_bytes(self.weight_dtype))

    @property
    def token_bytes(self) -> Scalar:
        """Of the tokens that reach this device."""
        return smaller(self.tokens, self.pairs) * self.hidden * result_bytes(self.input_dtype)

    @property
    def operations(self) -> Scalar:
        return 2 * self.expert_weights * self.pairs

    def contractions(self, tokens: Lifetime) -> list[Contraction]:
        """The dies share out each expert's width, so they must sum the results afterwards."""
        rows, distinct = self.pairs / self.reached, smaller(self.tokens / self.pairs, 1.0)
        first = Contraction(
            rows, (1 + self.gated) * self.width, self.hidden, self.input_dtype, self.weight_dtype, self.reached,
            inputs=tokens, input_share=distinct, output_share=1 / (1 + self.gated), epilogue_ops=GATE_OPS,
            experts="first", ragged=not self.even, stored_bytes=self.stored_bytes,
        )  # fmt: skip
        second = Contraction(
            rows, self.hidden, self.width, self.input_dtype, self.weight_dtype, self.reached, split="depth",
            outputs=tokens, output_share=distinct, experts="second", ragged=not self.even,
            stored_bytes=self.stored_bytes,
        )  # fmt: skip
        return [each._replace(helper_share=self.helper_share) for each in (first, second)]
