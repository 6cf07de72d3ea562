"""What training keeps for each parameter, and how data parallelism shares it out."""

from collections.abc import Iterator
from typing import NamedTuple

from perfmodel.core.numerics import Scalar
from perfmodel.operators.kinds import Collective

SHARDINGS = ("none", "zero1", "zero2", "zero3")


class StateBytes(NamedTuple):
    """For each parameter, in the order in which ZeRO's stages share them out (Rajbhandari et al., 2020)."""

    optimizer: int
    gradient: int
    weight: int


def state_bytes(dtype: str, *, wide_gradients: bool) -> StateBytes:
    """Adam keeps two 32-bit moments and, beside 16-bit weights, a 32-bit copy of them.

    Products in fp8 cast from 16-bit weights. Megatron-LM sums and keeps the gradients of those in 32 bits.
    """
    return StateBytes(8, 4, 4) if dtype in ("fp32", "tf32") else StateBytes(12, 4 if wide_gradients else 2, 2)


class Replicated(NamedTuple):
    """Some of a device's parameters, and the devices that have the same ones: so many, `stride` apart."""

    parameters: Scalar
    copies: Scalar
    stride: Scalar
    stage: int
    """Of ZeRO."""

    def kept(self, from_stage: int) -> Scalar:
        """Return for how many of the parameters the device keeps what ZeRO shares out from that stage on."""
        return self.parameters / self.copies if self.stage >= from_stage else self.parameters

    def memory_bytes(self, sizes: StateBytes, layers: Scalar) -> Scalar:
        """At stage 3 a device also holds the gathered weights of the layer that runs and of the next."""
        gathered_bytes = (self.parameters - self.kept(3)) / layers * 2 * sizes.weight
        return sum(size * self.kept(stage) for stage, size in enumerate(sizes, 1)) + gathered_bytes

    def collectives(self, sizes: StateBytes, layers: Scalar, passes: Scalar) -> Iterator[tuple[Collective, Scalar]]:
        """Yield each with its repeats, layer by layer.

        From stage 2 on, every micro-batch's gradients are scattered, and at stage 3 it gathers the weights for each of
        its two passes.
        """
        gradient_bytes, weight_bytes = (self.parameters / layers * size for size in sizes[1:])
        scattered = Collective("reduce_scatter", gradient_bytes, self.copies, self.stride)
        yield scattered, layers * (passes if self.stage > 1 else 1)
        gathered = Collective("all_gather", weight_bytes if self.stage else gradient_bytes, self.copies, self.stride)
        yield gathered, layers * (2 * passes if self.stage > 2 else 1)
