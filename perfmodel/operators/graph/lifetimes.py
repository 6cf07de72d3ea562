"""The memory that a network's tensors take at once, at any batch."""

from collections.abc import Sequence

import numpy as np

from perfmodel.operators.graph.graph import Tensor
from perfmodel.operators.graph.kernels import GraphKernel

_BATCHES = 4.0 ** np.arange(-2, 10)
"""At each of these, the fullest moment is kept. Between them, the peak of a third moment is very rarely missed."""


def peak_bytes(kernels: Sequence[GraphKernel], results: set[Tensor], saved: set[Tensor], batch: int) -> np.ndarray:
    """Return rows of (fixed bytes, bytes for each sample). The largest at a batch is its peak, without the weights.

    A tensor lives from the kernel that writes it to the last that reads it, and one of the `results` to the end. One
    that a loop `saved` for the backward pass is held for each trip.
    """
    lives = dict[Tensor, list[float]]()
    for moment, kernel in enumerate(kernels):
        for tensor in (each for each in (*kernel.reads, *kernel.writes) if each.role in ("input", "result")):
            copies = kernel.repeats if tensor in saved else 1.0
            lives.setdefault(tensor, [moment * (tensor.role == "result"), moment, copies])[1] = moment
    changes = np.zeros((len(kernels) + 1, 2))
    for tensor, (first, last, copies) in lives.items():
        size_bytes = copies * tensor.elements * tensor.width_bytes / (batch if tensor.batched else 1)
        changes[int(first), int(tensor.batched)] += size_bytes
        changes[len(kernels) if tensor in results else int(last) + 1, int(tensor.batched)] -= size_bytes
    live = np.cumsum(changes, axis=0)
    return live[(live[:, :1] + live[:, 1:] * _BATCHES).argmax(axis=0)]
