"""The tape equals XLA on the kinds of work and chip that the tests of physics do not compare them on."""

import jax
import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import perfmodel as pm
from perfmodel.hardware.chip import QUANTITIES
from tests.graphs.models import SIDE, jax_network, jax_weights, shaped
from tests.tape.agreement import assert_tape_gives, log_time_and_prediction

READ = {"src_x": 1, "src_y": 2, "dst_x": 4, "dst_y": 5, "txn_bytes": 4096, "txns": 9}
CASES = {
    "llm-batch": ("b200", {"model": "llama-3.1-8b", "input_tokens": 900, "output_tokens": 70, "batch": 5}),
    "llm-training": ("a100", {"model": "llama-3.1-8b", "devices": 16, "tp": 2, "pp": 2, "seq_len": 2048}),
    "graph": ("rtx4090", {"function": jax_network, "inputs": (jax_weights(), shaped(3, SIDE, SIDE, 3))}),
    "conv": ("atom", {"in_channels": 64, "out_channels": 96, "height": 28, "kernel_h": 3}),
    "expert-exchange": ("mi300x", {"tokens": 300, "hidden": 7168, "top_k": 8, "devices": 8}),
    "instruction-mix": ("vega64", {"vector": 200, "loads": 8}),
    "noc-burst": ("blackhole", {"txn_bytes": 2048, "txns_per_initiator": 64, "memory": "dram_interleaved"}),
    "noc-flows": ("wormhole", {"transfers": [READ, READ | {"src_x": 2}]}),
    "noc-pattern": ("blackhole", {"size_bytes": 10**5}),
}
WITH_SLOPES = jax.jit(jax.value_and_grad(log_time_and_prediction, has_aux=True))


def assert_tape_equals_xla(chip, work):
    values = jax.device_get(chip.parameters())
    paths = [path for path in values if QUANTITIES[path].kind in ("rate", "delay")]

    @settings(max_examples=5, phases=[Phase.generate])
    @given(seed=st.integers(0, 2**32))
    def holds(seed):
        factors = zip(paths, 2 ** np.random.default_rng(seed).uniform(-2, 2, len(paths)), strict=True)
        changed = chip.replace({p: np.clip(values[p] * by, QUANTITIES[p].low, QUANTITIES[p].high) for p, by in factors})
        (_, expected), slopes = WITH_SLOPES(changed, work)
        assert_tape_gives(changed, work, expected, slopes.parameters())

    holds()


@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients(name):
    chip, arguments = CASES[name]
    with jax.numpy_rank_promotion("allow"):
        work = pm.workload(name, **arguments)
    assert_tape_equals_xla(pm.load_chip(chip), work)
