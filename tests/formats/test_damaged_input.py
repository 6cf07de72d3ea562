"""Every reader, on mutated files and on files past its limits: only InputError may come out."""

import io
import json
import re
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from perfetto.trace_builder.proto_builder import TraceProtoBuilder

import perfmodel as pm
from perfmodel.formats.amdgpu.reuse_histogram import load_histogram
from perfmodel.formats.chips.chip_file import CHIP_PRESETS
from perfmodel.formats.tables import table
from perfmodel.formats.traces.profiler_trace import load_profile
from perfmodel.studies.designs import study_file
from perfmodel.studies.fitting.recipe_file import load_recipe
from tests.formats.tables.test_benchmark_output import CASES, OUTPUTS, read
from tests.test_docs import blocks
from tests.workloads.test_noc_workloads import DESCRIPTOR, event

CONFIG = {
    "model_type": "mixtral", "hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "vocab_size": 100,
    "num_attention_heads": 4, "num_key_value_heads": 2, "num_local_experts": 8, "num_experts_per_tok": 2,
    "sliding_window": 16, "layer_types": ["full_attention", "sliding_attention"], "tie_word_embeddings": False,
}  # fmt: skip
RUNS = "op;devices;Size (MiB);latency_us;framework\nall_reduce;2;1.024;9,5;nccl\nall_gather;8;4;25;nccl\n"
ODD_VALUES = [
    "", "0", "-1", "1.5", "1e400", "nan", "inf", "9" * 30, "9" * 5000, "true", "null", "[]", "{}", "[[1]]", '"x"', '""',
    "[1, 2]", '["a"]', "{ a = 1 }", '{"a": 1}', "1979-05-27", "\u00b2", "\u0663", '"\\u0000"', '"\\ud800"',
    "1,234", "*a",
]  # fmt: skip


def documented(page, name):
    return next(block for block in blocks(f"docs/{page}.md", "(?:toml|asm)") if name in block.splitlines()[0])


def parquet():
    pq.write_table(pa.table({"size_bytes": [8, 16], "time_us": [1.0, 2.0]}), buffer := io.BytesIO())
    return buffer.getvalue()


def perfetto_trace():
    builder = TraceProtoBuilder()
    track = builder.add_packet().track_descriptor
    track.uuid, track.name = 1, "Neural DMA"
    for time_ns, kind in ((10, 1), (50, 2)):
        packet = builder.add_packet()
        packet.timestamp, packet.trusted_packet_sequence_id = time_ns, 1
        packet.track_event.type, packet.track_event.track_uuid, packet.track_event.name = kind, 1, "load"
    return builder.serialize()


def workload_of(name, argument="file", **others):
    return lambda path: pm.workload(name, **{argument: path}, **others)


READERS = {
    "chip.toml": (documented("files", "slow-pins"), pm.load_chip),
    "profiles.toml": (documented("files", "my-stack"), pm.load_chip),
    "fitted.toml": (CHIP_PRESETS["wormhole"].read_text(), pm.load_chip),
    "study.toml": (documented("studies", "links"), study_file.load_study),
    "recipe.toml": (documented("calibration", "recipe"), load_recipe),
    "operators.toml": (documented("workloads", "operators"), workload_of("operators")),
    "soc.yaml": (DESCRIPTOR, pm.load_chip),
    "config.json": (json.dumps(CONFIG, indent=0), workload_of("llm-step", "model")),
    "trace.json": (json.dumps([event(), event("WRITE", 90)], indent=0), workload_of("noc-trace")),
    "flows.csv": ("src_x,src_y,dst_x,dst_y,txn_bytes,op\n1,2,3,4,64,read\n", workload_of("noc-flows")),
    "reuse.txt": ("8KiB:0.6,2MiB:0.3,inf:0.1", lambda path: load_histogram(path.read_text("latin-1"), path.parent)),
    "kernel.s": (documented("gpu", ".s"), workload_of("shader")),
    "runs.csv": (RUNS, lambda path: read(path, "collective", where="devices>1")),
    "runs.parquet": (parquet(), lambda path: read(path, "d2d-transfer")),
    "profile.pb": (perfetto_trace(), load_profile),
} | {
    f"{workload}-{file}": ((OUTPUTS / file).read_text(), lambda path, workload=workload: read(path, workload))
    for file, workload, *_ in CASES
}


@st.composite
def mutated(draw, content):
    """Values and lines of text change, so that most files get past the syntax. Bytes change too."""
    for _ in range(draw(st.integers(1, 2))):
        how = draw(st.sampled_from(["value", "value", "value", "line", "bytes"])) if isinstance(content, str) else ""
        spans = how and list(re.finditer(r'"[^"\n]*"|\[[^\[\]\n]*\]|[\w.+-]+' if how == "value" else r".*\n", content))
        if how in ("value", "line") and spans:
            start, end = draw(st.sampled_from(spans)).span()
            new = draw(st.sampled_from(ODD_VALUES if how == "value" else ["", content[start:end] * 2]))
        else:
            content = content.encode() if isinstance(content, str) else content
            start = draw(st.integers(0, len(content)))
            end, new = start + draw(st.sampled_from([0, 1, 4, len(content)])), draw(st.binary(max_size=2))
        content = content[:start] + new + content[end:]
    return content


@pytest.mark.parametrize("name", READERS)
def test_only_our_own_error_comes_out_of_a_mutated_file(write, monkeypatch, name):
    content, reader = READERS[name]
    write("runs.csv", RUNS)
    monkeypatch.setattr(study_file, "_metrics", lambda *_: ("time_s", "tokens_per_s", "cost_usd", "power_w"))
    reader(write(name, content))

    @settings(max_examples=40 if name.endswith(".toml") else 120, suppress_health_check=list(HealthCheck))
    @given(mutated(content))
    def check(damaged):
        with suppress(pm.InputError):
            reader(write(name, damaged))

    check()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("chip.toml", "a = " + "[" * 10**5, "64 levels"),
        ("chip.toml", "a" + ".a" * 10**5 + " = 1", "64 levels"),
        ("config.json", "[" * 99 + "1" + "]" * 99, "64 levels"),
        ("config.json", " " * 2**25, "16 MiB"),
        ("soc.yaml", "a: " + "[" * 10**5, "64 levels"),
        ("chip.toml", "base = 'chip.toml'", "base leads back"),
        ("runs.csv", "a," * 2000 + "\n" + "1," * 2000, "1,000 columns"),
        ("runs.csv", "size_bytes,time_us\n" + "8,1\n" * 1_001_000, "1,000,000 rows"),
        ("runs.csv", b"PK\x03\x04", "not a valid .xlsx workbook"),
    ],
    ids=lambda each: each[:16] if isinstance(each, str) else None,
)
def test_a_file_past_a_limit_is_refused(write, name, content, message):
    with pytest.raises(pm.InputError, match=message):
        READERS[name][1](write(name, content))


def test_a_parquet_file_is_refused_by_its_stated_size(write, monkeypatch):
    monkeypatch.setattr(table, "MOST_CELLS", 3)
    with pytest.raises(pm.InputError, match="3 cells"):
        read(write("runs.parquet", parquet()), "d2d-transfer")
