"""A kernel of thousands of loops costs no more to compile than one of ten."""

import jax
import pytest

import perfmodel as pm
from perfmodel.engine.mappers.shader.listed import timed_wave
from perfmodel.hardware.machine import Machine

LOOP = """global_load_dword v1, v[2:3], off
.L{0}:
v_add_f32 v4, v4, v6
s_cbranch_scc1 .L{0}
s_waitcnt vmcnt(0)
"""


def kernel_of(write, loops, **trips):
    path = write(f"{loops}.s", "".join(map(LOOP.format, range(loops))) + "s_endpgm\n")
    return pm.workload("shader", file=path, grid_size=64, working_set_kib=1, **trips)


def test_the_traced_program_does_not_grow_with_the_loops(write):
    def equations(loops):
        traced = jax.make_jaxpr(lambda chip, shader: timed_wave(Machine(chip), shader.demand(chip)).issued_cycles)
        return len(traced(pm.load_chip("rx5700xt"), kernel_of(write, loops, trips=2)).eqns)

    assert equations(200) == equations(12)


def test_numbered_loops_keep_their_own_trips_among_many(write):
    """Once a loop hides its load, every further trip costs the same, and `trips` moves 11 of the 12 loops."""
    chip, shader = pm.load_chip("rx5700xt"), kernel_of(write, 12, trips=100, loop8_trips=100)
    cycles = jax.jit(lambda shader: timed_wave(Machine(chip), shader.demand(chip)).issued_cycles)
    one, others = (float(cycles(shader.replace({name: 200})) - cycles(shader)) for name in ("loop8_trips", "trips"))
    assert one > 100
    assert others == pytest.approx(11 * one, rel=1e-4)
