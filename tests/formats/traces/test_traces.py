"""Perfetto traces: ours, parsed here without our reader, and ones built to the profiler's description."""

import gzip
import json
import random
import zlib
from collections import defaultdict

import pytest
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

import perfmodel as pm
from perfmodel.report.profile import profile_report

BEGIN, END = TrackEvent.TYPE_SLICE_BEGIN, TrackEvent.TYPE_SLICE_END
ON_DEVICE = {
    "Neural Engine Clusters", "Neural DMA", "Task DMA", "External HDMA", "Device HDMA", "Device Sync",
    "General Compute Engine",
}  # fmt: skip
TINY = {
    "model_type": "mixtral", "hidden_size": 1024, "num_hidden_layers": 4, "num_attention_heads": 8, "vocab_size": 8000,
    "intermediate_size": 2048, "num_local_experts": 8, "num_experts_per_tok": 2, "first_k_dense_replace": 1,
}  # fmt: skip
OPERATORS = [
    {"name": "a", "operations": 1e10, "exchange_bytes": 1e8},
    {"name": "=b", "bytes": 1e8, "weight_bytes": 1e7},
    {"name": "c", "operations": 1e10, "dependencies": ["a", "=b"]},
]


class Parsed:
    """Checks that parents exist, slices nest and flows pair up and point forwards."""

    def __init__(self, path):
        packets = Trace.FromString(path.read_bytes()).packet
        tracks = {
            each.track_descriptor.uuid: each.track_descriptor for each in packets if each.HasField("track_descriptor")
        }
        self.children, self.slices = defaultdict(set), []
        paths = {0: ()}
        for uuid, track in tracks.items():
            paths[uuid] = (*paths[track.parent_uuid], track.name)
            self.children[paths[track.parent_uuid]].add(track.name)
        opened, clocks, sources, targets = defaultdict(list), defaultdict(int), {}, {}
        for packet in (each for each in packets if each.HasField("track_event")):
            event = packet.track_event
            assert packet.timestamp >= clocks[event.track_uuid]
            clocks[event.track_uuid] = packet.timestamp
            if event.type == BEGIN:
                opened[event.track_uuid].append(packet)
                targets |= dict.fromkeys(event.terminating_flow_ids, packet.timestamp)
            else:
                begin = opened[event.track_uuid].pop()
                sources |= dict.fromkeys(begin.track_event.flow_ids, packet.timestamp)
                self.slices.append((paths[event.track_uuid], begin.track_event.name, begin.timestamp, packet.timestamp))
        assert not any(opened.values())
        assert sources and sources.keys() == targets.keys()
        assert all(sources[flow] <= targets[flow] for flow in sources)

    def on(self, *path):
        return sorted((each for each in self.slices if each[0] == path), key=lambda each: each[2])


@pytest.fixture
def traced(cli, tmp_path, write):
    def trace(chip, workload, *arguments):
        model = [f"model={write('config.json', json.dumps(TINY))}"] * workload.startswith("llm")
        path = tmp_path / "run.pb"
        predicted = cli.json("predict", chip, workload, *model, *arguments, "--trace", path)
        parsed, read = Parsed(path), cli.json("trace", path)
        assert max(each[3] for each in parsed.slices) == pytest.approx(predicted["time_s"] * 1e9, rel=1e-5, abs=1)
        assert read["length_s"] == pytest.approx(predicted["time_s"], rel=1e-4)
        assert read["busy_by_command_s"] == pytest.approx(predicted["busy_by_command_s"])
        assert (tmp_path / "run.timeline.png").read_bytes().startswith(b"\x89PNG")
        return parsed, predicted

    return trace


def test_rebel100_has_every_kind_of_command_and_calls_that_overlap(traced):
    cramped = "--set=sram.shared_mib=1", "--set=sram.scratchpad_mib=0.25"  # or the tiny model would stay on the chip
    parsed, predicted = traced("rebel100", "llm-step", "tp=2", "pp=2", "calls=2", "batch=4", "--commands", *cramped)
    assert parsed.children[()] == {f"Device {each}" for each in range(4)}
    chiplets = {f"Chiplet {each}" for each in range(4)}
    assert parsed.children["Device 3",] == {"Host", "Device Workload", "CCL Workload", "CCL", *chiplets}
    assert parsed.children["Device 3", "CCL"] == {"CCL Command"}
    assert all(parsed.children["Device 0", chiplet] == ON_DEVICE for chiplet in chiplets)
    assert set(predicted["busy_by_command_s"]) == {"Host", *ON_DEVICE}
    first, second = parsed.on("Device 0", "Device Workload")
    assert (first[1], second[1]) == ("Device Workload_0", "Device Workload_1")
    assert second[2] < parsed.on("Device 3", "Device Workload")[0][3]
    assert [each[1] for each in parsed.on("Device 0", "Host")] == ["0_launch_0", "1_launch_0"]
    decided = [each[1] for each in parsed.on("Device 2", "Chiplet 1", "General Compute Engine")]
    assert [name.rpartition("_")[0] for name in decided[:2]] == ["0_W0_layer2.router", "0_W0_layer3.router"]
    # The engines run one command at a time, so their union is the sum over the schedule's blocks.
    engines_s = sum(
        block["repeats"] * (each["end_s"] - each["start_s"])
        for block in predicted["blocks"]
        for each in block["commands"]
        if each["kind"] == "Neural Engine Clusters"
    )
    assert predicted["busy_by_command_s"]["Neural Engine Clusters"] == pytest.approx(engines_s, rel=1e-3)


def test_atom_is_flat(traced):
    parsed, _ = traced("atom", "llm-serving", "concurrency=8", "input_tokens=64", "output_tokens=32")
    assert dict(parsed.children) == {(): {"Device 0"}, ("Device 0",): {"Host", *ON_DEVICE}}
    assert [each[1] for each in parsed.on("Device 0", "Host")] == [
        "0_prefill.launch_0", "Device Workload_0", "1_decode.launch_0", "Device Workload_1",
    ]  # fmt: skip
    assert not parsed.on("Device 0", "Device HDMA")


def test_transfers_that_overlap_on_one_track_and_no_ccl_tracks_without_collectives(traced, write):
    parsed, _ = traced("rebel100", "operators", f"file={write('list.json', json.dumps(OPERATORS))}", "repeats=2")
    exchange, move = parsed.on("Device 0", "Chiplet 0", "Task DMA")[:2]
    assert move[2] < exchange[3] and not any("CCL" in name for name in parsed.children["Device 0",])


def test_our_traces_become_a_table_that_calibrate_accepts(cli, tmp_path):
    files = [tmp_path / f"{size}.pb" for size in (256, 1024, 4096)]
    for file in files:
        cli.text(
            "predict",
            "atom",
            "gemm",
            f"m={file.stem}",
            "n=4096",
            "k=4096",
            "--software=tuned",
            "--set",
            "software.launch_us=250",
            "--trace",
            file,
        )
    cli.text("trace", *files, "label==1+1", "--out", tmp_path / "runs.csv")
    assert "'=1+1" in (tmp_path / "runs.csv").read_text()
    fit = pm.calibrate(
        "atom", "gemm", tmp_path / "runs.csv", free="software.launch_us", software="tuned", folds=0, starts=1
    )
    assert fit.parameters["software.launch_us"].value == pytest.approx(250, rel=0.1)


def test_a_file_of_another_kind_is_not_replaced_and_a_huge_trace_is_refused(cli, write, tmp_path):
    notes, command = write("notes.txt", "mine"), ("predict", "atom", "gemm", "m=1", "n=4096", "k=4096", "--trace")
    assert "exists and is not" in cli.refusal(*command, notes) and notes.read_text() == "mine"
    many = ("predict", "rebel100", "collective", "size_bytes=1", "devices=1000000", "--trace", tmp_path / "t.pb")
    assert "over 1,000,000 slices" in cli.refusal(*many)


# Track, name, start and end in microseconds.
PROFILED = [
    ("Host", "3_reshape_0", 0, 10),
    ("Host", "Device Workload_0", 10, 100),
    ("Neural DMA", "4_linear_196_0", 10, 50),
    ("Neural Engine Clusters", "4_linear_196_1", 30, 60),
    ("Task DMA", "4_fused(add+relu)_0", 75, 100),
    ("Task DMA", "4_fused(add+relu)_1", 80, 90),
    ("Host", "Profiling Overhead", 100, 400),
    ("Host", "Device Workload_1", 405, 425),
    ("Neural DMA", "5_linear_196_0", 405, 425),
]


def profiled(style):
    trace, names = Trace(), list(dict.fromkeys(name for _, name, *_ in PROFILED))
    numbers = {track: number for number, track in enumerate(dict.fromkeys(each[0] for each in PROFILED), 2)}
    top = trace.packet.add().track_descriptor
    top.uuid, top.process.pid, top.process.process_name = 1, 7, "RBLN-CA25"
    for track, number in numbers.items():
        packet = trace.packet.add(trusted_packet_sequence_id=number, sequence_flags=1)
        for iid, name in enumerate(names, 1):
            packet.interned_data.event_names.add(iid=iid, name=name)
        if style == "named tracks":
            packet.track_descriptor.uuid, packet.track_descriptor.parent_uuid = number, 1
            packet.track_descriptor.name = track
            continue
        thread = packet.thread_descriptor if style == "legacy" else packet.track_descriptor.thread
        thread.pid, thread.tid, thread.thread_name = 7, number, track
        if style != "legacy":
            packet.track_descriptor.uuid = packet.trace_packet_defaults.track_event_defaults.track_uuid = number
        if style == "own clock":
            packet.trace_packet_defaults.timestamp_clock_id = 64
            snapshot = trace.packet.add(trusted_packet_sequence_id=number).clock_snapshot
            snapshot.clocks.add(clock_id=6, timestamp=10**12)
            snapshot.clocks.add(clock_id=64, timestamp=5, is_incremental=True, unit_multiplier_ns=1000)
    edges = [(start, BEGIN, track, name, end) for track, name, start, end in PROFILED]
    edges += [(end, END, track, "", end) for track, _, _, end in PROFILED if style != "legacy"]
    last = defaultdict(int)
    for time_us, kind, track, name, end_us in sorted(edges, key=lambda each: (each[0], each[1] == BEGIN)):
        packet = trace.packet.add(trusted_packet_sequence_id=numbers[track])
        event, step_us, last[track] = packet.track_event, time_us - last[track], time_us
        if name:
            event.name_iid = names.index(name) + 1
        if track == "Neural DMA" and name:
            event.debug_annotations.add(name="Slice Arguments", string_value='{"transfer": ["DRAM:4096Byte"]}')
        if style == "legacy":
            event.timestamp_delta_us, event.legacy_event.phase = step_us, ord("X")
            event.legacy_event.duration_us = end_us - time_us
        else:
            event.type, packet.timestamp = kind, step_us if style == "own clock" else 1000 * time_us
        if style == "named tracks":
            event.track_uuid = numbers[track]
    return trace


def compressed(data):
    trace = Trace()
    trace.packet.add(compressed_packets=zlib.compress(data))
    return trace.SerializeToString()


@pytest.mark.parametrize("packing", [bytes, gzip.compress, compressed])
@pytest.mark.parametrize("style", ["named tracks", "thread tracks", "own clock", "legacy"])
def test_the_profilers_trace_is_summed_as_unions_without_its_overhead(write, style, packing):
    found = profile_report(write("rbln.pb", packing(profiled(style).SerializeToString())))

    def in_us(times_s):
        return {name: round(each * 1e6) for name, each in times_s.items()}

    busy = {"Host": 10, "Neural Engine Clusters": 30, "Neural DMA": 60, "Task DMA": 25}
    assert in_us(found["busy_by_command_s"]) == in_us(found["busy_by_chiplet_s"]["RBLN-CA25"]) == busy
    assert in_us(found["busy_by_layer_s"]) == {"linear_196": 70, "fused(add+relu)": 25, "reshape": 10}
    totals = {"length_s": 125, "overlap_s": 20, "idle_s": 20, "profiler_overhead_s": 300}
    assert in_us({name: found[name] for name in totals}) == totals
    assert [in_us(gap) for gap in found["idle_gaps"]] == [
        {"start_s": 60, "length_s": 15},
        {"start_s": 400, "length_s": 5},
    ]
    assert [round(call["latency_s"] * 1e6) for call in found["calls"]] == [100, 20]
    assert found["transferred_bytes"] == {"Neural DMA": 8192}


def without(*places):
    trace = profiled("named tracks")
    for place in places:
        del trace.packet[place]
    return trace.SerializeToString()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds no slices"),
        (without()[:-3], "cut short, damaged or not a Perfetto protobuf"),
        (b'{"traceEvents": []}', "is JSON, not"),
        (gzip.compress(without())[:-12], "compressed data is cut short"),
        (without(-1), "never ends"),
        (without(5), "never began"),
        (without(1), "is used but never given"),
        (without(0), "track 1 is used but never described"),
    ],
    ids=range(8),
)
def test_a_damaged_trace_is_refused_with_the_cause(cli, write, content, message):
    refusal = cli.refusal("trace", write("bad.pb", content))
    assert "bad.pb: " in refusal and message in refusal


def test_mutated_traces_give_only_our_error(write):
    draw, outcomes = random.Random(0), set()
    for style in ("named tracks", "own clock", "legacy") * 150:
        data = bytearray(profiled(style).SerializeToString())
        data[draw.randrange(len(data))] = draw.randrange(256)
        try:
            outcomes.add(bool(json.dumps(profile_report(write("t.pb", bytes(data))))))
        except pm.InputError:
            outcomes.add(False)
    assert outcomes == {True, False}


def test_a_trace_is_validated_by_the_busy_time_of_each_kind_of_command_and_calibrates(cli, tmp_path):
    step, slow = ("llm-step", "model=llama-3.1-8b"), pm.load_chip("rebel100").replace({"dram.pin_rate_gbps": 4.7})
    written = cli.json("predict", "rebel100", *step, "--trace", trace := tmp_path / "step.pb")
    own, halved = (pm.validate(chip, "llm-step", trace).by_command for chip in ("rebel100", slow))
    assert own.pop("all")["measured_s"] == pytest.approx(written["time_s"], rel=1e-4)
    for kind, times in own.items():
        assert [*times.values()] == pytest.approx([written["busy_by_command_s"][kind]] * 2, rel=2e-3)
    ratios = {kind: times["predicted_s"] / times["measured_s"] for kind, times in halved.items()}
    assert ratios["Host"] == pytest.approx(1, rel=1e-3) and 1.8 < ratios["Neural DMA"] <= 2
    fit = pm.calibrate(slow, "llm-step", trace, free="dram.pin_rate_gbps", folds=0, starts=2)
    assert fit.parameters["dram.pin_rate_gbps"].value == pytest.approx(
        float(pm.load_chip("rebel100").dram.pin_rate_gbps), rel=0.01
    )
