"""One law costs all NoC traffic: its properties, whichever workload states the demand."""

import dataclasses
import json

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import perfmodel as pm
from perfmodel.components import torus
from perfmodel.components.floorplan import Floorplan
from perfmodel.workloads.noc import streams
from perfmodel.workloads.noc.transfers import routes_of

PREFIXES = ("software.burst_", "software.flow_", "software.trace_")
TILES = [(x, y) for x in (1, 2, 3, 11) for y in (2, 3, 9)]
DRAM_TILES = [(0, 2), (0, 3), (9, 11)]


@pytest.fixture(scope="module")
def blackhole():
    """The fitted hardware, under the same software terms for every workload."""
    issues = ("burst_read", "burst_write", "flow_issue", "trace_issue")
    terms = dict.fromkeys(issues, 30) | dict.fromkeys(("burst_start", "flow_start", "trace_start"), 70)
    terms |= dict.fromkeys(("burst_target", "burst_interleave", "burst_skew"), 0)
    return pm.load_chip("blackhole").replace({f"software.{name}_cycles": value for name, value in terms.items()})


@jax.jit
def _cycles(chip, work):
    return pm.predict(chip, work).cycles


def on_shared_code(chip, work):
    """The workload with its routes as arrays of one length, so that one compilation serves any traffic."""
    geometry = {
        name: np.resize(each, 64).astype(np.float32) if np.ndim(each) and "order_" not in name else np.float32(each)
        for name, each in work.routed(chip.floorplan).items()
    }
    if work.name == "noc-burst":
        return dataclasses.replace(work, geometry=geometry, init_w=1, init_h=1, tgt_w=1, tgt_h=1, noc=0)
    field = "transfers" if work.name == "noc-flows" else "events"
    return dataclasses.replace(work, geometry=geometry, **{field: None})


def cycles(chip, name, **arguments):
    return float(_cycles(chip, on_shared_code(chip, pm.workload(name, **arguments))))


def flow(source, target, **columns):
    return dict(zip(("src_x", "src_y", "dst_x", "dst_y"), (*source, *target), strict=True)) | columns


def as_events(flows):
    return [
        {"proc": "BRISC", "noc": f"NOC_{each['noc']}", "type": each["op"].upper(), "timestamp": 0}
        | {"sx": each["src_x"], "sy": each["src_y"], "dx": each["dst_x"], "dy": each["dst_y"]}
        | {"num_bytes": each["txn_bytes"]}
        for each in flows
        for _ in range(each["txns"])
    ]


SIDES = st.tuples(st.integers(1, 3), st.integers(1, 3))


@pytest.mark.parametrize(
    ("op", "memory"), [("write", "l1"), ("read", "l1"), ("read", "dram_interleaved"), ("write", "dram_sharded")]
)
def test_the_same_transfers_cost_the_same_as_a_burst_as_flows_and_as_a_trace(blackhole, tmp_path, op, memory):
    plan, path = blackhole.floorplan, tmp_path / "trace.json"

    def tiles(sides):
        return [plan.raw((x, y), "logical") for y in range(sides[1]) for x in range(sides[0])]

    @settings(max_examples=12)
    @given(senders=SIDES, receivers=SIDES, noc=st.integers(0, 1), size=st.integers(1, 40_000), txns=st.integers(1, 9))
    def holds(senders, receivers, noc, size, txns):
        remotes = tiles(receivers) if memory == "l1" else [bank[noc] for bank in plan.live_banks]
        flows = [
            flow(tile, target, op=op, noc=noc, txn_bytes=size, txns=txns)
            for number, tile in enumerate(tiles(senders))
            for target in ([remotes[number % len(remotes)]] if memory == "dram_sharded" else remotes)
        ]
        path.write_text(json.dumps(as_events(flows)))
        burst = cycles(
            blackhole, "noc-burst", op=op, memory=memory, noc=noc, includes_self=1, txn_bytes=size,
            txns_per_initiator=txns * len(flows) // len(tiles(senders)), init_w=senders[0], init_h=senders[1],
            tgt_x0=0, tgt_y0=0, tgt_w=receivers[0], tgt_h=receivers[1],
        )  # fmt: skip
        assert cycles(blackhole, "noc-flows", transfers=flows) == pytest.approx(burst, rel=1e-4)
        # A trace also knows the order of its reads from L1, which can only hold them up.
        most = 1.3 if (op, memory) == ("read", "l1") else 1 + 1e-4
        assert 1 - 1e-4 < cycles(blackhole, "noc-trace", file=path) / burst < most

    holds()


@pytest.mark.parametrize("mechanism", ["multicast", "multicast_linked"])
def test_a_multicast_costs_the_same_as_a_burst_and_as_a_flow(blackhole, mechanism):
    rectangle = {"tgt_x0": 0, "tgt_y0": 1, "tgt_w": 4, "tgt_h": 3}
    burst = cycles(blackhole, "noc-burst", mechanism=mechanism, txn_bytes=20_000, txns_per_initiator=7, **rectangle)
    flows = [flow((1, 2), (1, 3), dst_x2=4, dst_y2=5, mechanism=mechanism, txn_bytes=20_000, txns=7)]
    assert cycles(blackhole, "noc-flows", transfers=flows) == pytest.approx(burst, rel=1e-5)


def test_a_pattern_costs_the_same_as_its_flows(blackhole):
    """But for the latency, which is the mean route's in a pattern."""
    chip = blackhole.replace({"noc.columns": 5, "noc.rows": 3, "software.flow_issue_cycles": 0})
    chip = dataclasses.replace(chip, floorplan=Floorplan(("TTTTT",) * 3))
    tiles = [(x, y) for x in range(5) for y in range(3)]
    flows = [
        flow(source, target, op="posted_write", noc=noc, txn_bytes=2**14, txns=64)
        for source in tiles
        for target in tiles
        for noc in (0, 1)
    ]
    pattern = pm.predict(chip, pm.workload("noc-pattern", pattern="all-to-all", size_bytes=2**21))
    assert cycles(chip, "noc-flows", transfers=flows) == pytest.approx(float(pattern.cycles), rel=1e-4)


FLOWS = st.lists(
    st.builds(
        flow, st.sampled_from(TILES), st.sampled_from(TILES + DRAM_TILES), op=st.sampled_from(["read", "write"]),
        noc=st.integers(0, 1), txn_bytes=st.integers(1, 40_000), txns=st.integers(1, 3000),
    ),
    min_size=1,
    max_size=40,
)  # fmt: skip


def test_any_flows_keep_their_bounds_gain_from_bandwidth_and_have_finite_gradients(blackhole):
    slopes = jax.jit(jax.grad(_cycles))
    wider = [
        blackhole.replace({path: factor * float(blackhole.parameters()[path])})
        for path in ("noc.flit_bytes", "dram.pin_rate_gbps")
        for factor in (1.1, 4)
    ]

    @given(flows=FLOWS)
    def holds(flows):
        work = on_shared_code(blackhole, pm.workload("noc-flows", transfers=flows))
        link_bytes, endpoint_reads, controller_bytes = np.zeros(2 * 4 * 17 * 12), {}, np.zeros(8)
        for each in flows:
            here, there, reading = (each["src_x"], each["src_y"]), (each["dst_x"], each["dst_y"]), each["op"] == "read"
            size_bytes = each["txns"] * each["txn_bytes"]
            link_bytes[torus.route((17, 12), each["noc"], *((there, here) if reading else (here, there)))] += size_bytes
            if there in DRAM_TILES:
                controller_bytes[blackhole.floorplan.controller_of[there]] += size_bytes
                endpoint_reads[there, each["noc"]] = (
                    endpoint_reads.get((there, each["noc"]), 0) + each["txns"] * reading
                )
        found = float(_cycles(blackhole, work))
        assert found >= link_bytes.max() / 64
        assert found >= controller_bytes.max() / 64 * 1.35
        assert found >= max(endpoint_reads.values(), default=0) * float(blackhole.niu.dram_read_cycles)
        assert all(_cycles(chip, work) <= found * (1 + 1e-6) for chip in wider)
        assert np.isfinite(jax.tree.leaves(jax.device_get(slopes(blackhole, work)))).all()

    holds()


def test_small_pages_meet_a_dram_endpoints_request_rate():
    """An endpoint takes one read in 16.4 cycles (tt-metal issue 55898), where this run took about 80,300."""
    flows = [flow((x, 2), (0, 2), op="read", txn_bytes=576, txns=1024) for x in (1, 2, 3, 4)]
    prediction = pm.predict(pm.load_chip("blackhole"), pm.workload("noc-flows", transfers=flows))
    assert 4 * 1024 * 16.4 <= prediction.cycles <= 80_300
    assert prediction.bottleneck == "dram"


def test_writes_to_dram_crowd_into_its_column_on_a_mesh(chip):
    """On 8 x 8, the middle link of the memory's column carries half of what the 32 routers above it send."""
    mesh = chip.replace({"noc.columns": 8, "noc.rows": 8, "noc.header_flits": 0, "dram.pin_rate_gbps": 1e4})
    mesh = dataclasses.replace(mesh, noc=dataclasses.replace(mesh.noc, virtual_channels=None, buffer_flits=None))
    mesh = mesh.replace(
        {"dram.group_gap_ns": 0, "dram.queue_bursts": 2**20, "dram.row_bytes": 1e7, "power.limit_w": 1e9}
    )
    found = pm.predict(mesh, pm.workload("noc-pattern", pattern="to-dram", size_bytes=2**30)).cycles
    assert found == pytest.approx(16 * 2**30 / float(mesh.noc.flit_bytes), rel=1e-3)


def test_many_flows_reduce_to_a_few_streams_that_give_nearly_the_same_time(blackhole):
    random, plan = np.random.default_rng(0), blackhole.floorplan
    tiles = [(x, y) for x in plan.live_lines[0] for y in plan.live_lines[1]] + DRAM_TILES
    ends = np.array(tiles)[random.integers(0, [len(tiles) - len(DRAM_TILES), len(tiles)], (3000, 2))].reshape(-1, 4)
    columns = dict(zip(("src_x", "src_y", "dst_x", "dst_y"), ends.T.tolist(), strict=True))
    columns |= {"txn_bytes": random.integers(1, 9999, 3000).tolist(), "noc": random.integers(0, 2, 3000).tolist()}
    work = pm.workload("noc-flows", transfers=columns)
    every = streams.with_mean_sizes(streams.Streams(plan, routes_of(work.transfers, plan, "raw")).geometry())
    assert len(work.routed(plan)["hops"]) <= 64
    unpruned = dataclasses.replace(work, geometry=every | {"all_bytes": 1.0})
    assert cycles(blackhole, "noc-flows", transfers=columns) == pytest.approx(
        float(_cycles(blackhole, unpruned)), rel=0.01
    )


def test_ten_software_terms_are_in_use_and_each_has_an_effect(tmp_path):
    chip, path = pm.load_chip("blackhole"), tmp_path / "trace.json"
    flows = [flow((1, 2), (2, 2), op="read", noc=0, txn_bytes=64, txns=9)]
    path.write_text(json.dumps(as_events(flows)))
    burst = {"txn_bytes": 64, "txns_per_initiator": 9, "init_w": 9}
    works = [
        pm.workload("noc-burst", op="read", tgt_x0=0, tgt_y0=1, tgt_w=2, **burst),
        pm.workload("noc-burst", memory="dram_interleaved", **burst),
        pm.workload("noc-flows", transfers=flows),
        pm.workload("noc-trace", file=path),
    ]
    slopes = jax.jit(jax.grad(lambda chip: sum(pm.predict(chip, work).cycles for work in works)))(chip).parameters()
    terms = {path for path in slopes if path.startswith(PREFIXES)}
    assert {path for path in terms if slopes[path] > 0} == terms
    assert len(terms) == 10


def test_a_convoy_is_no_slower_than_all_of_its_traffic_in_turn(blackhole):
    """The blocking among readers grows as a power of the load, which would otherwise pass this bound."""
    chip = blackhole.replace({"niu.read_blocking_slope": 100, "niu.l1_read_efficiency": 1, "niu.packet_gap_cycles": 0})
    everyone = {"init_w": 3, "init_h": 3, "tgt_x0": 0, "tgt_y0": 0, "tgt_w": 3, "tgt_h": 3, "includes_self": 1}
    found = cycles(chip, "noc-burst", op="read", txn_bytes=2**14, txns_per_initiator=900, **everyone)
    assert found == pytest.approx(9 * 900 * 256, rel=0.005)


def test_many_writers_to_one_bank_get_its_whole_rate():
    """Tenstorrent's ISA documentation measures 22.0 GB/s for 12 tiles that each write 1 MiB to one Wormhole channel."""
    flows = [flow((x, y), (0, 1), txn_bytes=8192, txns=128) for x in (1, 3, 7) for y in (2, 4, 8, 9)]
    prediction = pm.predict(pm.load_chip("wormhole"), pm.workload("noc-flows", transfers=flows))
    assert prediction.bandwidth_gb_s == pytest.approx(22.0, rel=0.03)
