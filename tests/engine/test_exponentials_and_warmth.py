"""The unit for exponentials, and what a benchmark's reruns leave in the cache."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import perfmodel as pm

HEADS = {"q_heads": 32, "kv_heads": 8, "head_dim": 128}
KERNELS = {
    "gemm": (pm.workload("gemm", m=16, n=1, k=256), "n", 2 * 256),
    "decode": (pm.workload("attention-decode", kv_len=1, **HEADS), "kv_len", 2 * 2 * 8 * 128),
    "latent": (pm.workload("attention-latent", tokens=1, heads=16, batch=4), "tokens", 4 * 2 * 576),
}
"""Each with the argument that sizes its weights or its cache, and their bytes for one of that."""
SIZES_BYTES = np.geomspace(2**20, 2**32, 25)


@pytest.fixture(scope="module")
def h200():
    return pm.load_chip("h200", software="ideal")


@given(rate=st.floats(0.01, 256), batch=st.integers(1, 64), tokens=st.integers(1, 32768))
def test_attention_is_never_faster_than_its_exponentials(h200, rate, batch, tokens):
    chip = h200.replace({"compute.exponentials_per_cycle": rate})
    found = pm.predict(chip, pm.workload("attention-prefill", batch=batch, seq_len=tokens, **HEADS))
    least_s = batch * 32 * tokens * (tokens + 1) / 2 / (rate * 132 * float(chip.compute.clock_ghz) * 1e9)
    assert found.time_s >= least_s * (1 - 1e-5)
    assert found.utilization["transcendental"] == pytest.approx(least_s / float(found.time_s), rel=1e-4)


@jax.jit
def _times_s(chip, work, sizes):
    return jax.vmap(lambda size: pm.predict(chip, work.replace(size)).time_s)(sizes)


def times_s(chip, name, copies=None):
    work, argument, bytes_each = KERNELS[name]
    work = work if copies is None else work.replace({"warm_copies": copies})
    return np.asarray(_times_s(chip, work, {argument: np.ceil(SIZES_BYTES / bytes_each).astype(np.float32)}))


@pytest.mark.parametrize("name", KERNELS)
def test_warm_data_is_never_slower_and_helps_only_while_it_fits_the_cache(h200, name):
    cold, five, one = (times_s(h200, name, copies) for copies in (None, 5, 1))
    assert (one <= five * (1 + 1e-5)).all() and (five <= cold * (1 + 1e-5)).all()
    shares = SIZES_BYTES / (float(h200.sram.shared_mib) * 2**20)
    assert (one >= cold * (1 - 1 / shares)).all(), "no more than the cache's size can be spared"
    fits_once = (shares > 0.22) & (shares < 0.39)
    assert fits_once.any() and (one[fits_once] < 0.99 * five[fits_once]).all()


@pytest.mark.parametrize("name", ["gemm", "decode"])
def test_reruns_do_not_fill_managed_sram(chip, name):
    assert times_s(chip, name, 1) == pytest.approx(times_s(chip, name), rel=1e-5)
