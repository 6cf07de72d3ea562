"""NoC workloads against hand-worked figures, their physics, and their input."""

import json
import re

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import perfmodel as pm
from perfmodel.components.niu import Niu
from perfmodel.core.fields import specs
from perfmodel.hardware.chip import QUANTITIES

ONE = {"src_x": 1, "src_y": 2, "dst_x": 2, "dst_y": 2, "txn_bytes": 6400}
START = 2**40
IDEAL_NIU = {name: spec.high if spec.kind == "efficiency" else spec.low for name, spec in specs(Niu).items()}
DESCRIPTOR = """
grid: {x_size: 4, y_size: 3}
arch_name: BLACKHOLE
dram: [[0-0, 0-1], [0-2]]
eth: [1-0]
functional_workers: [1-1, 2-1, 1-2, 2-2]
harvested_workers: [3-1, 3-2]
worker_l1_size: 1048576
"""
UNTHROTTLED = {"power.limit_w": 1e7}
"""Under a power limit, a faster part may draw what another needs."""


@pytest.fixture(scope="module")
def blackhole():
    return pm.load_chip("blackhole")


@pytest.fixture(scope="module")
def ideal():
    """Only the documented links: 5 + 9 a hop + 5 cycles, and a flit a cycle."""
    least = {f"niu.{name}": value for name, value in IDEAL_NIU.items()}
    return pm.load_chip("blackhole", software="ideal").replace(
        least | {"dram.efficiency": 1, "dram.refresh_stall_share": 0, "dram.latency_ns": 0}
    )


def cycles(chip, name, **arguments):
    return float(pm.predict(chip, pm.workload(name, **arguments)).cycles)


def event(kind="READ", time=0, **fields):
    return {
        "proc": "NCRISC",
        "noc": "NOC_0",
        "sx": 1,
        "sy": 2,
        "dx": 2,
        "dy": 2,
        "num_bytes": 6400,
        "type": kind,
        "timestamp": START + time,
    } | fields


@pytest.fixture
def trace(write):
    return lambda *events: write("trace.json", json.dumps(events))


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"op": "posted_write"}, 10 + 9 + 101),
        ({"op": "posted_write", "noc": 1}, 10 + 16 * 9 + 101),
        ({"op": "write"}, 20 + 17 * 9 + 101),
        ({"op": "read", "dst_x": 16, "dst_y": 11}, 20 + 29 * 9 + 101),
        ({"op": "posted_write", "txn_bytes": 16385}, 10 + 9 + 257 + 2),
        ({"op": "atomic", "dst_x": 1, "dst_y": 3, "txn_bytes": 4}, 20 + 12 * 9 + 2),
    ],
)
def test_one_packet_takes_the_documented_time(ideal, changes, expected):
    assert cycles(ideal, "noc-flows", transfers=[ONE | changes]) == pytest.approx(expected)


def test_the_two_nocs_are_independent_and_a_controllers_tiles_are_not(ideal):
    long = ONE | {"txn_bytes": 16384, "txns": 1000}
    other = long | {"src_x": 3}
    assert cycles(ideal, "noc-flows", transfers=[long, other]) == pytest.approx(2 * 257_000, rel=1e-3)
    assert cycles(ideal, "noc-flows", transfers=[long, other | {"noc": 1}]) == pytest.approx(257_000, rel=1e-3)
    reads = [long | {"op": "read", "src_x": x, "dst_x": 0, "dst_y": y} for x, y in ((1, 0), (2, 1), (3, 11))]
    assert cycles(ideal, "noc-flows", transfers=reads) == pytest.approx(3 * 16_384_000 / 64 * 1.35, rel=2e-3)


def test_a_short_transfer_beside_a_long_one_adds_only_its_own_flits(ideal):
    """A load is rounded to whole flits at its mean size, so each of the 11 transactions may be a flit off."""
    long = ONE | {"txn_bytes": 16384, "txns": 10}
    assert cycles(ideal, "noc-flows", transfers=[long, ONE | {"txn_bytes": 1}]) == pytest.approx(173 + 2570 + 2, abs=11)


def test_linking_saves_every_reservation_but_one(ideal):
    chip = ideal.replace({"niu.reserve_hop_cycles": 14})
    burst = {"tgt_x0": 1, "tgt_y0": 0, "tgt_w": 3, "tgt_h": 3, "txn_bytes": 6400, "txns_per_initiator": 11}
    each, linked = (cycles(chip, "noc-burst", mechanism=name, **burst) for name in ("multicast", "multicast_linked"))
    assert (linked, each - linked) == pytest.approx((20 + 29 * 9 + 11 * 101 + 5 * 14, 10 * 5 * 14))


def test_dram_is_best_read_on_noc_0_and_written_on_noc_1(blackhole):
    """Measured: 256 and 157 bytes a cycle for reads, 118 and 192 for writes."""
    everyone = {"memory": "dram_interleaved", "init_w": 11, "init_h": 10, "txn_bytes": 8192, "txns_per_initiator": 256}
    rates = [
        110 * 8192 * 256 / cycles(blackhole, "noc-burst", op=op, noc=noc, **everyone)
        for op in ("read", "write")
        for noc in (0, 1)
    ]
    assert rates == pytest.approx([256, 157, 118, 192], rel=0.2)
    assert rates[0] > rates[1] and rates[3] > rates[2]


def test_tori_beat_a_mesh_on_uniform_traffic_in_a_sweep_of_the_grid():
    study = {
        "chip": "blackhole",
        "set": {f"niu.{name}": value for name, value in IDEAL_NIU.items()},
        "workload": {"name": "noc-pattern", "size_bytes": 2**28},
        "vary": {"noc.wraparound": [0, 1], "noc.columns": [16, 32]},
    }
    found = {
        (row["noc.wraparound"], row["noc.columns"]): row["cycles"] / (2**22 * 257 / 256) for row in pm.sweep(study).best
    }
    assert found == pytest.approx({(0, 16): 4, (0, 32): 8, (1, 16): 15 / 4, (1, 32): 31 / 4}, rel=1e-3)


def test_a_replay_uses_issue_times_only_and_the_default_uses_none(ideal, trace):
    def both(issued, ended):
        zone = {"proc": "NCRISC", "zone": "KERNEL", "zone_phase": "begin", "sx": 1, "sy": 2, "timestamp": START - 50}
        path = trace(
            zone, event(), event(time=issued), event("READ_BARRIER_START", issued + 1), event("READ_BARRIER_END", ended)
        )
        return [cycles(ideal, "noc-trace", file=path, replay=replay) for replay in (False, True)]

    untimed, replayed = both(5000, 9000)
    assert replayed == pytest.approx(50 + 5000 + 20 + 17 * 9 + 101, rel=1e-3)
    assert both(5000, 99_000) == [untimed, replayed]
    assert both(10, 9000) == pytest.approx([untimed, 50 + 20 + 17 * 9 + 202], rel=0.01)


def test_every_kind_of_event_moves_the_bytes_that_it_should(blackhole, trace):
    nowhere = {"dx": -1, "dy": -1, "num_bytes": 0}
    rectangle = {"mcast_start_x": 4, "mcast_start_y": 3, "mcast_end_x": 0, "mcast_end_y": 2}
    path = trace(
        event("WRITE_SET_STATE", dx=5, num_bytes=100),
        event("WRITE_WITH_STATE", **nowhere),
        event("WRITE_WITH_STATE", **nowhere),
        event("READ_SET_STATE", dx=6),
        event("READ_WITH_STATE", dx=-1, num_bytes=7),
        event("WRITE_", dx=7, num_bytes=30),
        event("WRITE_MULTICAST", num_bytes=1000, **rectangle),
        event("SEMAPHORE_INC", dx=10, num_bytes=0),
        event("SEMAPHORE_WAIT", **nowhere),
        event("SEMAPHORE_SET", **nowhere),
        event("WRITE_FLUSH", **nowhere),
        event("WRITE_BARRIER_START", **nowhere),
        event("FABRIC_UNICAST_WRITE", num_bytes=64, fabric_send={"num_hops": 1, "eth_chan": 2}),
    )
    received = pm.workload("noc-trace", file=path).traffic(blackhole.floorplan).places[0, 3]
    assert received[2, :11].tolist() == [0, 1007, 1000, 1000, 1000, 200, 0, 30, 0, 0, 4]
    assert (received[1, 2], received[3].sum()) == (64, 4000)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"dx": 17}, "tile (17, 2) is off the grid, which is 17 x 12"),
        ({"dx": 9, "dy": 6}, "tile (9, 6) is harvested"),
        (
            {"type": "WRITE_MULTICAST", "mcast_start_x": 8, "mcast_start_y": 0, "mcast_end_x": 9, "mcast_end_y": 11},
            "the multicast rectangle from (8, 0) to (9, 11) holds no live Tensix tile",
        ),
        ({"type": "RAED"}, "unknown event type 'RAED'. Did you mean 'READ'"),
        ({"type": "READ_WITH_STATE"}, "READ_WITH_STATE has no earlier SET_STATE"),
        ({"num_bytes": "many"}, "num_bytes must be a whole number"),
        ({"noc": "NOC_2"}, "noc must be NOC_0 or NOC_1"),
    ],
)
def test_a_bad_event_is_named(cli, trace, fields, message):
    path = trace(event(), event() | fields)
    assert f"trace.json: event 2: {message}" in cli.refusal("predict", "blackhole", "noc-trace", f"file={path}")


def test_a_truncated_trace_names_the_event_that_is_cut(cli, trace):
    path = trace(event(), event(), event())
    path.write_text(path.read_text()[:-20])
    assert "event 3 is cut off" in cli.refusal("predict", "blackhole", "noc-trace", f"file={path}")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("blackhole noc-burst txn_bytes=64", "need tgt_x0 and tgt_y0"),
        ("blackhole noc-burst txn_bytes=64 tgt_x0=0 tgt_y0=0", "the only target is the initiator itself"),
        (
            "blackhole noc-burst txn_bytes=64 tgt_x0=10 tgt_y0=0 tgt_w=5",
            "targets: logical tile (14, 0) is off the grid",
        ),
        ("blackhole noc-burst txn_bytes=64 memory=dram_sharded mechanism=multicast", "a multicast can only write"),
        ("blackhole noc-burst txn_bytes=64 memory=dram_sharded noc=2", "noc must be a whole number from 0 to 1"),
        ("rebel100 noc-burst txn_bytes=64 memory=dram_sharded", "needs the component [niu]"),
    ],
)
def test_a_bad_burst_is_refused(cli, words, message):
    assert message in cli.refusal("predict", *words.split())


def test_predict_names_the_busiest_and_draws_each_noc(cli, write):
    path = write(
        "flows.csv",
        "src_x,src_y,dst_x,dst_y,txn_bytes,txns,noc\n1,2,4,2,16KiB,99,0\n2,2,3,3,16KiB,99,0\n2,5,1,5,64,1,1",
    )
    words = ["predict", "blackhole", "noc-flows", f"file={path}"]
    report, text = cli.json(*words), cli.text(*words)
    assert report["busiest"]["name"] == "the +x link from tile (2, 2) on NoC 0"
    assert report["noc_loads"][0]["x_links"][2][:5] == pytest.approx([0, 0.5, 1, 0.5, 0], abs=0.02)
    assert re.search(r" 2 D    T>49 T>9[89] T>49 T ", text) and " 5 D    T<1  T " in text
    dram = cli.json("predict", "blackhole", "noc-burst", "memory=dram_sharded", "txn_bytes=16KiB")
    assert dram["busiest"]["name"] == "DRAM controller 0"


def test_a_soc_descriptor_loads_as_a_chip(write):
    chip = pm.load_chip(write("soc.yaml", DESCRIPTOR))
    assert chip.floorplan.tiles == ("DE..", "DTTT", "DTTT")
    assert (chip.floorplan.harvested_columns, chip.floorplan.live_banks) == ((3,), [((0, 0), (0, 0)), ((0, 2), (0, 2))])
    assert (chip.compute.cores, chip.dram.stacks, chip.sram.scratchpad_mib, chip.noc.flit_bytes) == (4, 2, 1, 64)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("BLACKHOLE", "QUASAR", "unknown arch_name"),
        ("[1-0]", "[4-0]", "tile 4-0 is off the 4 x 3 grid"),
        ("[1-0]", "[1-1]", "listed as two kinds"),
        ("[1-0]", "[one]", "eth holds 'one'"),
        ("[1-0]", "[1-0", "not valid YAML"),
        ("grid:", "grids:", "lacks grid"),
    ],
)
def test_a_bad_descriptor_is_refused(write, old, new, message):
    with pytest.raises(pm.InputError, match=rf"soc\.yaml: .*{message}"):
        pm.load_chip(write("soc.yaml", DESCRIPTOR.replace(old, new)))


@pytest.mark.parametrize(("name", "file"), [("blackhole", "blackhole_140_arch"), ("wormhole", "wormhole_b0_8x10")])
def test_the_presets_have_the_descriptors_grids(reference, name, file):
    ours, theirs = (pm.load_chip(each).floorplan for each in (name, reference / "noc" / "soc" / f"{file}.yaml"))
    assert (ours.tiles, ours.dram_controllers, ours.dram_banks) == (
        theirs.tiles,
        theirs.dram_controllers,
        theirs.dram_banks,
    )


MANY = {"init_w": 3, "init_h": 3, "txn_bytes": 3000, "txns_per_initiator": 40}
TO_L1 = {"tgt_x0": 0, "tgt_y0": 0, "tgt_w": 4, "tgt_h": 2}
CASES = {
    "reads": ("noc-burst", MANY | TO_L1 | {"op": "read"}),
    "multicast": ("noc-burst", MANY | TO_L1 | {"mechanism": "multicast"}),
    "dram": ("noc-burst", MANY | {"memory": "dram_interleaved"}),
    "flows": (
        "noc-flows",
        {
            "transfers": [
                ONE | {"txns": 9},
                ONE | {"dst_x": 0, "op": "read"},
                ONE | {"mechanism": "multicast", "dst_x2": 5},
            ]
        },
    ),
    "trace": ("noc-trace", {}),
    "replay": ("noc-trace", {"replay": True}),
    "uniform": ("noc-pattern", {"size_bytes": 10**5}),
    "pattern": ("noc-pattern", {"pattern": "to-dram", "size_bytes": 10**6}),
}


@pytest.mark.parametrize("case", CASES)
def test_physics(blackhole, trace, case):
    """Finite, never below the roofline, never slower for a better part, and gradients as finite differences."""
    name, arguments = CASES[case]
    events = {"file": trace(*(event(time=99 * each, dx=each % 8, sy=2 + each % 3) for each in range(40)))}
    work, base = pm.workload(name, **arguments, **(events if name == "noc-trace" else {})), blackhole.parameters()
    parts = ("noc.", "niu.", "dram.", "software.burst_", "software.flow_", "software.trace_")
    paths = [
        path
        for path in base
        if path.startswith(parts) and QUANTITIES[path].kind in ("rate", "delay", "efficiency", "loss")
    ]
    paths.append("noc.flit_bytes")
    helps = np.array([1 if QUANTITIES[path].kind in ("rate", "size", "efficiency") else -1 for path in paths])
    smooth, start = (
        np.array([QUANTITIES[path].kind != "size" for path in paths]),
        np.array([base[path] for path in paths]),
    )
    free = np.array([QUANTITIES[path].kind in ("rate", "delay", "size") for path in paths])

    def log_time(logs):
        result = pm.predict(
            blackhole.replace(dict(zip(paths, start * jax.numpy.exp(logs), strict=True)) | UNTHROTTLED), work
        )
        return jax.numpy.log(result.time_s * 1e6), result

    evaluate = jax.jit(jax.vmap(jax.value_and_grad(log_time, has_aux=True)))

    @given(seed=st.integers(0, 2**32))
    def holds(seed):
        logs, steps = np.random.default_rng(seed).uniform(-4, 4, len(paths)) * free, 0.01 * np.diag(helps)
        (times, results), slopes = jax.device_get(
            evaluate(np.vstack([logs, logs + steps, logs - steps]).astype(np.float32))
        )
        assert np.isfinite(times).all() and np.isfinite(slopes).all()
        assert results.time_s[0] >= results._roofline_s[0] * (1 - 1e-5)
        assert all(share[0] <= 1 for share in results.utilization.values())
        better, worse = (times[1:].reshape(2, -1) - times[0]) / 0.01
        assert [path for path, change in zip(paths, better, strict=True) if change > 1e-3] == []
        slope, low, high = slopes[0] * helps, np.minimum(better, -worse) - 2e-3, np.maximum(better, -worse) + 2e-3
        assert np.array(paths)[smooth & ((slope < low) | (slope > high))].tolist() == []

    holds()
