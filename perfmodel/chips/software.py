"""What the runtime and the kernels cost, kept apart so that it never hides in a hardware parameter."""

import equinox as eqx
from jax import Array

from perfmodel.components.fields import quantity


class Software(eqx.Module):
    """A software profile. All of its terms are empirical."""

    launch_us: Array = quantity("delay", "launch of a call", 0, 1e7)
    operator_us: Array = quantity("delay", "dispatch of each operator", 0, 1e6)
    compute_efficiency: Array = quantity("efficiency", "matrix kernel efficiency", 1e-4, 1)
    memory_efficiency: Array = quantity("efficiency", "kernel efficiency on DRAM", 1e-4, 1)
    overlap_exponent: Array = quantity("efficiency", "overlap of DMA with compute", 1, 64)
    softmax_ops_per_score: Array = quantity("loss", "softmax cost", 0, 1e4)
