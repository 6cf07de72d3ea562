"""Bounds over a box hold at each point in it, on small functions and on whole studies."""

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from perfmodel.components import power
from perfmodel.core import numerics
from perfmodel.core.monotonic import DECLARED, EITHER, signs_of
from perfmodel.studies.designs.study_file import load_study
from perfmodel.studies.exact.incumbents import SLACK
from perfmodel.tape.enclosure import enclosure
from perfmodel.tape.function import Taped
from perfmodel.tape.rewriting import runnable
from perfmodel.tape.runner import Runner
from tests.tape.test_operations import FUNCTIONS, tape_of


class Bounded:
    def __init__(self, tape, outputs, widest):
        bounding, bounds = enclosure(tape, outputs, widest)
        self._points = Runner(tape, outputs)
        self._boxes = Runner(bounding, [*(each.low for each in bounds), *(each.high for each in bounds)])

    def __call__(self, lows, points, highs):
        """Return the lower bounds, the values and the upper bounds."""
        count = points.shape[1]
        low, high = np.split(self._boxes([*lows, *highs], count), 2)
        return low, self._points(list(points), count), high


def assert_enclosed(low, values, high, absolute=0.0):
    """A NaN bound says nothing, so only a number on the wrong side is a fault."""
    with np.errstate(invalid="ignore"):
        slack = np.where(np.isfinite(values), SLACK * np.abs(values), 0) + absolute
        assert np.argwhere((low > values + slack) | (high < values - slack)).tolist() == []


def sorted_triples(draw, inputs, count=4000):
    """Shares from 0 to 1: a box's first corner, a point and its last corner. A third of the sides have no width."""
    shares = np.sort(draw.random((3, inputs, count)), axis=0)
    narrowed = shares[1] + (shares - shares[1]) * draw.choice([0, 0.05, 1], (inputs, count))
    return np.stack([narrowed[0], shares[1], narrowed[2]])


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("widest", [(-6, 6), (0, 6), (-1e30, 1e30)])
def test_bounds_on_small_functions(name, widest):
    tape = tape_of(FUNCTIONS[name])
    shares = sorted_triples(np.random.default_rng(0), 2)
    corners = (widest[0] + shares * (widest[1] - widest[0])).astype(np.float32)
    low, values, high = Bounded(tape, tape.outputs, [widest] * 2)(*corners)
    assert_enclosed(low, values, high, absolute=1e-6 * widest[1])
    if widest[1] < 10:
        is_point = (corners[0] == corners[2]).all(axis=0)
        np.testing.assert_allclose(low[:, is_point], high[:, is_point])


def test_a_term_that_cancels_inside_a_maximum_does_not_widen_the_bounds():
    tape = tape_of(FUNCTIONS["cancelling sums"])
    corners = np.array([[[0], [2]], [[50], [2.5]], [[100], [3]]], np.float32)
    low, _, high = Bounded(tape, tape.outputs, [(0, 100), (0, 3)])(*corners)
    assert (low.item(), high.item()) == (4, 9)


def test_a_box_in_which_a_result_is_not_a_number_may_still_meet_a_limit():
    tape = tape_of(lambda x, y: (jnp.sqrt(x) + y * y * y - y * y * y <= 1).astype(float))
    corners = np.array([[[-1, 0], [0, 0]], [[0, 0], [0, 0]], [[9, 9], [0, 1e30]]], np.float32)
    _, values, high = Bounded(tape, tape.outputs, [(-1, 9), (0, 1e30)])(*corners)
    assert values.tolist() == high.tolist() == [[1, 1]]


WIDE = {
    "dies": (1, 16), "compute.cores": (1, 512), "compute.clock_ghz": (0.2, 4), "dram.stacks": (1, 8),
    "dram.pin_rate_gbps": (0.5, 30), "sram.scratchpad_mib": (0.05, 64), "sram.shared_mib": (0.5, 1024),
    "noc.flit_bytes": (16, 4096), "d2d.lane_rate_gbps": (2, 64), "power.limit_w": (20, 3000), "dma.engines": (1, 64),
}  # fmt: skip
GPU = {path: WIDE[path] for path in ("compute.cores", "compute.clock_ghz", "dram.pin_rate_gbps", "power.limit_w")}
STUDIES = {
    "decode": ("rebel100", {"name": "llm-step", "model": "llama-3.1-8b"}, WIDE | {"workload.batch": (1, 4096)}),
    "serving": (
        "h200", {"name": "llm-serving", "model": "mixtral-8x7b", "tp": 2}, GPU | {"workload.concurrency": (1, 512)},
    ),
    "gemm": ("blackhole", {"name": "gemm", "n": 4096, "k": 4096}, GPU | {"workload.m": (1, 1e5)}),
    "stream": ("rx6900xt", {"name": "stream"}, GPU | {"workload.working_set_kib": (1, 1e7)}),
}  # fmt: skip


@pytest.mark.parametrize("name", STUDIES)
def test_bounds_on_every_result_of_a_study_hold_in_wide_boxes(name):
    chip, workload, ranges = STUDIES[name]
    study = load_study({"chip": chip, "workload": workload, "vary": {path: [*ends] for path, ends in ranges.items()}})
    outcome = Taped(lambda values: study.variants[0].outcome(dict(zip(ranges, values, strict=True))))
    traced, _ = outcome.traced([np.float32(1)] * len(ranges))
    rows = {name: row for name, row in traced.result_rows().items() if name != "bottleneck"}
    bounded, ends = Bounded(traced.tape, list(rows.values()), list(ranges.values())), np.array(list(ranges.values()))
    is_whole = np.array([isinstance(low, int) for low, _ in ranges.values()])[:, None]

    # These are small differences of large numbers, so their own rounding goes with the size of those.
    is_difference = np.isin(list(rows), ["memory_reserved_bytes", "dram_bytes", "l3_busy_share"])[:, None]

    @settings(max_examples=5, phases=[Phase.generate])
    @given(seed=st.integers(0, 2**32))
    def holds(seed):
        shares = sorted_triples(np.random.default_rng(seed), len(ranges))
        corners = np.clip(ends[:, :1] * (ends[:, 1:] / ends[:, :1]) ** shares, ends[:, :1], ends[:, 1:])
        low, values, high = bounded(*np.where(is_whole, corners.round(), corners).astype(np.float32))
        assert_enclosed(low, values, high, absolute=1e-4 * values.max(axis=1, keepdims=True) * is_difference)
        least_shares = np.nan_to_num(low[place := list(rows).index("time_s")] / values[place])
        # A queue multiplies and divides the times of several steps, so its bounds are wider.
        assert np.median(least_shares) > (0.02 if name == "serving" else 0.1), "the bounds say too little"

    holds()


def power_arguments(draw, count):
    """A box's corners pair any leakage with any limit, and any energy with any number of cycles."""
    limit_w, slope, least = 10 ** draw.uniform(1, 3, count), draw.uniform(0, 1, count), draw.uniform(0.6, 1, count)
    least, static_w = np.maximum(least, 1 - slope), limit_w * 10 ** draw.uniform(-2, 0.5, count)
    core_nj, other_nj = 10 ** draw.uniform(2, 7, (2, count))
    volt_ns = (core_nj + other_nj) / limit_w * 10 ** draw.uniform(-3, 3, count)
    return [limit_w, static_w, 1 - slope, 0 * slope, least, 0.98 / least, core_nj, other_nj, volt_ns]


def least_time_ns(*arguments):
    return power._monotonic_time_ns(power.Supply(*arguments[:6]), *arguments[6:])


def times(number):
    return lambda draw, count: [*10 ** draw.uniform(-3, 9, count) * 10 ** draw.uniform(-2, 2, (number, count))]


CLAIMS = {
    "core.numerics.closed_loop_time": (numerics.closed_loop_time, times(3)),
    "core.numerics.smooth_max": (numerics.smooth_max, times(4)),
    "core.numerics.overlapped": (numerics.overlapped, lambda draw, n: [*times(2)(draw, n), draw.uniform(1, 16, n)]),
    "components.power._monotonic_time_ns": (least_time_ns, power_arguments),
}  # fmt: skip


def test_every_declaration_is_tested():
    assert {name.removeprefix("monotonic perfmodel.") for name in DECLARED} == set(CLAIMS)


@pytest.mark.parametrize("name", CLAIMS)
def test_a_function_that_is_declared_monotonic_is(name):
    (function, drawn), draw = CLAIMS[name], np.random.default_rng(0)
    arguments = np.array(drawn(draw, 50_000), np.float32)
    run = Runner(runnable(tape_of(function, len(arguments))))
    before = run(list(arguments), arguments.shape[1])[0]
    for place, sign in enumerate(signs_of(f"monotonic perfmodel.{name}", len(arguments))):
        if sign != EITHER:
            raised = arguments.copy()
            raised[place] *= 1 + 10 ** draw.uniform(-3, 1, len(before))
            change = run(list(raised), len(before))[0] / before - 1
            assert (sign * change).min() > -SLACK, place
