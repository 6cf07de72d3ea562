"""The public parts agree with the workloads, broadcast, and differentiate. Their docstrings check single values."""

import dataclasses
import sys

import jax
import jax.numpy as jnp
import jaxtyping
import numpy as np
import pytest

import perfmodel as pm
from perfmodel import parts
from tests.approximately import approx


@pytest.mark.parametrize("pattern", ["uniform", "neighbour", "transpose", "to-dram", "from-dram"])
def test_a_mesh_is_as_in_noc_pattern(chip, pattern):
    chip = chip.replace({"noc.virtual_channels": 2, "noc.buffer_flits": 4})
    found = pm.predict(chip, pm.workload("noc-pattern", pattern=pattern, load=0.05))
    assert parts.mesh_saturation(chip.noc, pattern) == approx(found.saturation, rel=1e-4)
    assert parts.mesh_latency_cycles(chip.noc, 0.05, pattern) == approx(found.latency_cycles, rel=1e-4)


def test_caches_are_as_in_a_pointer_chase():
    chip = dataclasses.replace(pm.load_chip("rx5700xt"), tlb=None)

    def chased(kib):
        return pm.predict(chip, pm.workload("pointer-chase", working_set_kib=kib, stride_bytes=128)).latency_cycles

    sizes_kib = np.array([4, 17, 64, 1024, 4300])
    ours = parts.cache_latency_cycles(parts.cache_hierarchy(chip), 1024 * sizes_kib, chased(2**26))
    assert ours.tolist() == approx(np.array([chased(each) for each in sizes_kib]), rel=1e-3)


def test_few_bytes_in_flight_get_littles_law():
    stack = parts.hbm3e_stack()
    assert parts.dram_bandwidth_gb_s(stack, 32, in_flight_bytes=256) == approx(
        256 / parts.dram_latency_ns(stack), rel=0.01
    )


def test_gcn_takes_four_cycles_however_many_waves_it_has():
    gcn = parts.rdna_simd(lanes=16, wave_size=64, cadence_cycles=4, vector_latency_cycles=4)
    assert parts.instruction_cycles(gcn, waves=jnp.arange(1, 5), wave_size=64).tolist() == [4] * 4


def test_a_gradient_is_a_part():
    link = parts.ucie_module(credit_kib=1024)
    slope = jax.grad(parts.ucie_bandwidth_gb_s)(link).lane_rate_gbps
    assert slope == approx(parts.ucie_bandwidth_gb_s(link) / 32, rel=1e-4)


@pytest.mark.skipif(sys.version_info >= (3, 15), reason="jaxtyping's import hook does not work here")
def test_shapes_are_checked_in_the_tests():
    with pytest.raises(jaxtyping.TypeCheckError):
        parts.dram_bandwidth_gb_s(parts.hbm3e_stack(), jnp.ones(3), jnp.ones(4))


def test_a_wrong_name_or_value_is_refused():
    with pytest.raises(pm.InputError, match="Did you mean 'pin_rate_gbps'"):
        parts.hbm3e_stack(pin_rate=9.6)
    with pytest.raises(pm.InputError, match="whole number"):
        parts.mesh(2, 2, buffer_flits=1.5)
