"""The `conv` workload."""

import math
from collections.abc import Iterator
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from perfmodel.core.dtypes import element_bytes
from perfmodel.core.errors import InputError
from perfmodel.core.fields import choice
from perfmodel.core.numerics import larger, largest, round_down, smaller
from perfmodel.hardware.chip import Chip
from perfmodel.hardware.machine import Machine
from perfmodel.operators.graph_kernels import WIDEST_ALIGNMENT, KernelRows, KernelTable, TableRow, TiledProduct, Traffic
from perfmodel.operators.program import Program, Workload
from perfmodel.operators.roofline import roofline_ns
from perfmodel.workloads.common import count, data_placement, data_type, single_kernel
from perfmodel.workloads.graphs.table_program import moved_bytes

_AXES = {"depth": "d", "height": "h", "width": "w"}


class Conv(Workload):
    """One convolution in one to three dimensions, or one of its two gradients, from DRAM to DRAM.

    The sizes are always those of the forward convolution. Its `input_gradient` is the transposed convolution.
    """

    name: ClassVar[str] = "conv"
    shape_arguments: ClassVar[tuple[str, ...]] = ("in_channels", "out_channels", "height", "width")

    in_channels: Array = count("channels of the input")
    out_channels: Array = count("channels of the result")
    height: Array = count("rows of the input", default=1)
    width: Array = count("columns of the input", default=1)
    depth: Array = count("planes of the input", default=1)
    kernel_h: Array = count("rows of a filter", default=1)
    kernel_w: Array = count("columns of a filter", default=1)
    kernel_d: Array = count("planes of a filter", default=1)
    stride_h: Array = count("step between rows", default=1)
    stride_w: Array = count("step between columns", default=1)
    stride_d: Array = count("step between planes", default=1)
    padding_h: Array = count("rows of zeros on each side", least=0, default=0)
    padding_w: Array = count("columns of zeros on each side", least=0, default=0)
    padding_d: Array = count("planes of zeros on each side", least=0, default=0)
    groups: Array = count("groups of channels", default=1)
    batch: Array = count("images", default=1)
    dtype: str = data_type("type of the operands and the result")
    direction: str = choice("what is computed", ("forward", "input_gradient", "weight_gradient"), default="forward")
    layout: str = choice("order of an image's axes in memory", ("nchw", "nhwc"), default="nhwc")
    placement: str = data_placement()

    def lower(self, chip: Chip) -> Program:
        kernel = self._kernel()
        product_type = "tf32" if self.dtype == "fp32" and Machine(chip).convolves_in_tf32 else self.dtype
        column = jax.tree.map(lambda each: jnp.asarray(each, float)[None], kernel)
        rows = KernelRows(column, jax.tree.map(jnp.zeros_like, column), jnp.ones(1))
        return Program(
            single_kernel("conv", TableRow(0), None),
            roofline_ns(chip, {product_type: kernel.operations}, moved_bytes(kernel)),
            memory_bytes=moved_bytes(kernel),
            rates={"tflops": kernel.operations * 1e-12},
            valid=sum(jnp.asarray(broken) for broken, _ in self._rules()) == 0,
            placement=self.placement,
            table=KernelTable({f"product {product_type}": rows}, 0.0),
        )

    def check(self) -> None:
        if faults := [message for broken, message in self._rules() if jnp.any(broken)]:
            raise InputError(*faults)

    def _axes(self) -> Iterator[tuple[Any, ...]]:
        for axis, letter in _AXES.items():
            yield getattr(self, axis), *(getattr(self, f"{each}_{letter}") for each in ("kernel", "stride", "padding"))

    def _rules(self) -> Iterator[tuple[Any, str]]:
        for name in ("in_channels", "out_channels"):
            yield getattr(self, name) % self.groups != 0, f"groups must divide {name}."
        for (axis, letter), (size, taps, _, padding) in zip(_AXES.items(), self._axes(), strict=True):
            yield taps > size + 2 * padding, f"kernel_{letter} must not exceed {axis} with its padding."

    def _kernel(self) -> TiledProduct:
        """The products are those that `graph` makes of a convolution and its gradients."""
        axes, width_bytes, groups = list(self._axes()), element_bytes(self.dtype), self.groups
        taps, pixels = math.prod(each[1] for each in axes), self.batch * math.prod(each[0] for each in axes)
        steps = (larger(round_down((size + 2 * pad - span) / stride), 0.0) + 1 for size, span, stride, pad in axes)
        results, ins, outs = self.batch * math.prod(steps), self.in_channels / groups, self.out_channels / groups
        image_bytes, result_bytes = (
            each * width_bytes for each in (pixels * self.in_channels, results * self.out_channels)
        )
        read_bytes = smaller(image_bytes, results * taps * self.in_channels * width_bytes)
        filter_bytes = self.out_channels * ins * taps * width_bytes
        if self.direction == "forward":
            written = Traffic(cold_write_bytes=result_bytes)
            kernel = TiledProduct(groups, results, outs, ins * taps, read_bytes, filter_bytes, written, taps=taps)
        elif self.direction == "input_gradient":
            phases, written = smaller(larger(pixels / results, 1.0), taps), Traffic(cold_write_bytes=image_bytes)
            sizes = results * phases, ins, outs * taps / phases
            kernel = TiledProduct(groups, *sizes, result_bytes, filter_bytes, written, taps=taps / phases)
        else:
            written = Traffic(cold_write_bytes=filter_bytes)
            kernel = TiledProduct(groups, ins * taps, outs, results, read_bytes, result_bytes, written)
            kernel = kernel._replace(right_is_cold=1.0, right_is_weight=0.0)
        is_turned = (self.layout == "nchw") & (smaller(ins, outs) > 1)
        return kernel._replace(
            left_is_cold=1.0,
            convolves=1.0,
            alignment=smaller(_alignment(ins), _alignment(outs)),
            is_gradient=float(self.direction != "forward"),
            relayout_bytes=is_turned * (image_bytes + result_bytes),
        )


def _alignment(channels: Array) -> Array:
    """Return the largest power of two that divides the channels, up to `WIDEST_ALIGNMENT`."""
    whole, powers = jnp.floor(channels), (2.0**each for each in range(WIDEST_ALIGNMENT.bit_length()))
    return largest(*(jnp.where(whole % power == 0, power, 1.0) for power in powers))
