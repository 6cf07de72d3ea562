"""A traced JAX function as a flat list of scalar operations, and the ways to run and transform such a list.

Nothing here knows of chips. `flatten` makes a tape, `interpreter` and `native` run one, `reverse` differentiates it,
and `enclosure` turns it into one that bounds its results over a box. `function` wraps the first three like `jax.jit`.
"""
