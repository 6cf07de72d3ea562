"""The public functions inside a caller's program: under its `jax.jit`, and when its user presses Ctrl-C."""

import gc
import os
import signal
import time

import jax
import pytest

import perfmodel as pm
from perfmodel import parts
from perfmodel.core.interrupts import interruptible

PRODUCT = {"name": "gemm", "m": 64, "n": 4096, "k": 4096}
LOADING = {
    "predict": lambda m: pm.predict("rebel100", PRODUCT | {"m": m}).time_s,
    "rdna_simd": lambda waves: parts.instruction_cycles(parts.rdna_simd(), waves=waves),
    "cache_hierarchy": lambda mib: parts.cache_miss_share(parts.cache_hierarchy()["l2"], mib * 2**20),
}
posix = pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="sends a POSIX signal")


@pytest.mark.parametrize("name", LOADING)
def test_a_preset_loads_under_jit(name):
    assert jax.jit(LOADING[name])(4.0) == pytest.approx(float(LOADING[name](4.0)), 1e-5)


def test_a_workloads_plain_arguments_are_checked_under_jit():
    def traced(tp):
        return jax.eval_shape(lambda: pm.workload("llm-step", model="llama-3.1-8b", tp=2).replace({"tp": tp}).tp)

    assert traced(4).shape == ()
    with pytest.raises(pm.InputError, match="must divide the model's 32 query heads"):
        traced(3)


@pytest.fixture
def default_handler():
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, earlier) is signal.default_int_handler


def press_ctrl_c_while_collecting():
    def press(phase, _):
        if phase == "start":
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(1)

    gc.callbacks.append(press)
    try:
        gc.collect(0)
    finally:
        gc.callbacks.remove(press)


class SlowPath:
    def __fspath__(self):
        press_ctrl_c_while_collecting()
        time.sleep(5)
        raise SystemExit("the interrupt was lost")


@posix
@pytest.mark.parametrize(
    "call",
    [
        lambda path: pm.predict(path, PRODUCT),
        lambda path: pm.explain(path, PRODUCT),
        lambda path: pm.interval(path, PRODUCT),
        lambda path: pm.compare([path, path], PRODUCT),
        lambda path: pm.new_chip(path),
        lambda path: pm.sweep(path),
        lambda path: pm.optimize(path),
        lambda path: pm.validate(path, "gemm", path),
        lambda path: pm.calibrate(path, "gemm", path),
        lambda path: pm.suggest(path, "gemm", path),
    ],
)
def test_ctrl_c_inside_the_garbage_collector_stops_every_verb(call, default_handler):
    with pytest.raises(KeyboardInterrupt):
        call(SlowPath())


@posix
def test_an_interrupt_that_is_dropped_at_the_very_end_is_raised_once(default_handler):
    with pytest.raises(KeyboardInterrupt), interruptible():
        press_ctrl_c_while_collecting()
    time.sleep(0.2)  # a second one would arrive here
