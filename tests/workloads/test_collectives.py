"""Collectives against hand-worked figures."""

import pytest

import perfmodel as pm
from perfmodel.engine.run import run_program
from perfmodel.operators.kinds import Collective
from perfmodel.operators.program import Block, Program

IDEAL = pm.load_chip("h200", software="ideal")
OPS = ("all_reduce", "all_gather", "reduce_scatter", "alltoall")


def time_us(chip, **arguments):
    return float(pm.predict(chip, pm.workload("collective", **arguments)).time_s) * 1e6


@pytest.mark.parametrize(
    ("op", "steps", "sent_share"), [("all_reduce", 14, 14 / 8), ("all_gather", 7, 7 / 8), ("alltoall", 2, 7 / 8)]
)
def test_a_collective_takes_its_steps_and_its_bytes(op, steps, sent_share):
    chip = IDEAL.replace({"software.collective_step_us": 2})
    assert time_us(chip, op=op, devices=8, size_bytes=45_000_000) == pytest.approx(steps * 2 + sent_share * 100)


@pytest.mark.parametrize(("link_us", "added_us"), [(0.001, 0.002), (10, 10), (10_000, 20)])
def test_the_ramp_wastes_two_passes_of_a_short_message_and_a_fixed_time_of_a_long_one(link_us, added_us):
    chip, work = IDEAL.replace({"software.collective_ramp_us": 20}), {"devices": 4, "size_bytes": link_us * 450_000}
    assert time_us(chip, **work) - time_us(IDEAL, **work) == pytest.approx(added_us, rel=2e-3)


def test_one_device_pays_only_for_the_launch():
    chip = pm.load_chip("h200")
    assert time_us(chip, devices=1, size_bytes="1GB") == pytest.approx(float(chip.software.collective_launch_us))


@pytest.mark.parametrize("op", OPS)
def test_a_collective_costs_the_same_alone_and_in_a_step(op):
    terms = {"launch_us": 3, "step_us": 0.5, "efficiency": 0.8, "ramp_us": 15, "ramp_exponent": 1.5}
    both = {f"software.{kind}_{name}": value for kind in ("collective", "ccl") for name, value in terms.items()}
    chip = IDEAL.replace(both | {"software.collective_pair_loss": 0.3})
    for count, size_bytes in ((2, 2**10), (4, 2**20), (8, 2**30)):
        step = Block("step", {op: Collective(op, float(size_bytes), float(count))})
        in_step_ns = run_program(chip, Program((step,))).time_ns
        assert time_us(chip, op=op, devices=count, size_bytes=size_bytes) == pytest.approx(
            float(in_step_ns) / 1e3, rel=1e-5
        )
