"""What a node's topology leaves of its links, against the bytes that the busiest wire must carry."""

import pytest

import perfmodel as pm
from tests.approximately import approx

SIZE_BYTES, RATE = 2.0**30, 448e9
NODE = pm.load_chip("h200", software="ideal").replace({"link.bandwidth_gb_s": 448, "network.devices_per_node": 8})


def least_s(chip, op, devices):
    return pm.predict(chip, pm.workload("collective", op=op, size_bytes=SIZE_BYTES, devices=devices))._roofline_s


@pytest.mark.parametrize(
    ("topology", "op", "devices", "buffers", "wire_share"),
    [
        ("switch", "all_reduce", 2, 1, 1),
        ("mesh", "all_reduce", 2, 1, 1 / 7),
        ("mesh", "all_reduce", 4, 2 / 4, 1 / 7),
        ("mesh", "all_reduce", 8, 2 / 8, 1 / 7),
        ("mesh", "alltoall", 4, 1 / 4, 1 / 7),
        ("ring", "all_gather", 8, 7 / 16, 1 / 2),
        ("ring", "all_gather", 4, 3 / 4, 1 / 2),
        ("ring", "alltoall", 8, 8 / 8, 1 / 2),
        ("line", "all_gather", 8, 7 / 8, 1 / 2),
        ("line", "alltoall", 8, 16 / 8, 1 / 2),
        ("line", "alltoall", 2, 1 / 2, 1 / 2),
    ],
)
def test_the_busiest_wire(topology, op, devices, buffers, wire_share):
    chip = NODE.replace({"link.topology": topology})
    assert least_s(chip, op, devices) == approx(buffers * SIZE_BYTES / (wire_share * RATE), rel=1e-5)


@pytest.mark.parametrize(("name", "peer_gb_s"), [("mi300x", 64), ("mi355x", 76.8)])
def test_two_instinct_devices_have_one_link_between_them(name, peer_gb_s):
    work = pm.workload("collective", op="all_reduce", size_bytes=SIZE_BYTES, devices=2)
    wire_s = SIZE_BYTES / (peer_gb_s * 1e9)
    assert least_s(pm.load_chip(name), "all_reduce", 2) == approx(wire_s, rel=1e-5)
    assert wire_s <= pm.predict(name, work).time_s < 3 * wire_s


def test_a_step_on_two_devices_of_a_mesh_is_that_on_a_seventh_of_a_switch():
    mesh = pm.load_chip("mi300x")
    switch = mesh.replace({"link.topology": "switch", "link.bandwidth_gb_s": 64})
    step = pm.workload("llm-step", model="llama-3.1-70b", weight_dtype="fp8", phase="prefill", new_tokens=8192, tp=2)
    assert pm.predict(mesh, step).time_s == approx(pm.predict(switch, step).time_s, rel=2e-3)
