"""The shipped presets against the reference tables, and against the targets that they were built for."""

import hashlib
import re
import runpy
import tomllib
from pathlib import Path

import numpy as np
import pytest

import perfmodel as pm
from perfmodel.formats.chips.chip_file import CHIP_PRESETS
from perfmodel.hardware.chip import QUANTITIES, figures_of, origin_of
from perfmodel.hardware.totals import totals

ROOT = Path(__file__).parents[2]
RECIPES = ROOT / "calibration" / "recipes"
# Workload, table, rows, and the most for the median and the 90th percentile of the error in percent.
KERNEL_TARGETS = [
    ("gemm", "gemm.csv", ("dtype=bf16,fp8",), 6, 20),
    ("attention-prefill", "attention_prefill.csv", (), 9, 22),
    ("attention-decode", "attention_decode.csv", ("q_heads/kv_heads<=32",), 11.2, 31.9),
    ("moe", "moe.csv", ("routing=balanced",), 5, 24),
    ("collective", "collectives.csv", ("framework=nccl-2.29.2",), 8, 24),
]


def records(name):
    return [table for fit in origin_of(pm.load_chip(name)).fits for table in fit.tables]


def meets(result, median_pct, p90_pct):
    return (
        result.median_error_pct <= median_pct and result.p90_error_pct <= p90_pct and 0.85 <= result.coverage_90 <= 0.96
    )


@pytest.mark.parametrize(
    ("name", "published"),
    [  # capacities are the MiB that nvidia-smi reports
        ("h200", (989, 1978, 4814.3, 143_771 * 2**20 / 1e9)),
        ("h100", (989, 1978, 3352.3, 81_559 * 2**20 / 1e9)),
        ("b200", (2250, 4500, 7672.3, 183_359 * 2**20 / 1e9)),
    ],
)
def test_data_sheet_totals_follow_from_the_parameters(name, published):
    found = totals(pm.load_chip(name))
    names = ("fp16_peak_tflops", "fp8_peak_tflops", "dram_peak_gb_s", "dram_capacity_gb")
    assert [float(found[each]) for each in names] == pytest.approx(published, rel=1e-4)


def test_the_h100_is_the_h200_with_other_memory_and_no_measurement_of_its_own():
    h100, h200 = (pm.load_chip(name).parameters() for name in ("h100", "h200"))
    changed = {path for path in h200 if h100[path] != h200[path]}
    assert changed == {"dram.stacks", "dram.enabled_share", "dram.pin_rate_gbps", "dram.stack_capacity_gb"}
    for name in ("h100", "h200", "b200"):
        devices = [each for table in records(name) for each in (table.chip, *table.where)]
        assert any(each.startswith("device=") for each in devices) and "h100" not in devices
        assert not any("=h100" in each for each in devices)


def test_rebel100_takes_its_dram_behaviour_and_kernel_efficiencies_from_the_fits(chip):
    ours, theirs = figures_of(chip), figures_of(pm.load_chip("h200"))
    for path in ("dram.efficiency", "dram.queue_ns", "dram.turnaround_loss"):
        assert (ours[path].value, ours[path].source) == (theirs[path].value, "fitted")
        assert "not measured on this chip" in ours[path].note
    for path in (path for path in ours if path.startswith("software.") and path.endswith("efficiency")):
        if path == "software.ccl_efficiency" or theirs[path].source != "fitted":  # TensorRT-LLM's own; or not measured
            continue
        assert (ours[path].value, ours[path].source) == (pytest.approx(theirs[path].value, rel=5e-3), "assumed")
        assert QUANTITIES[path].high == 1


@pytest.mark.parametrize("name", ["h200", "b200"])
@pytest.mark.parametrize(("workload", "file", "where", "median_pct", "p90_pct"), KERNEL_TARGETS)
def test_kernel_tables(reference, name, workload, file, where, median_pct, p90_pct):
    """The preset was fitted to these rows, so this tests that it and today's model still belong together."""
    path, where = reference / "workloads" / file, (f"device={name}_sxm", *where)
    (record,) = (each for each in records(name) if (each.table, each.where) == (file, where))
    result = pm.validate(name, workload, path, where=where)
    assert (record.sha256, record.rows, result.skipped) == (
        hashlib.sha256(path.read_bytes()).hexdigest(),
        result.rows,
        0,
    )
    assert meets(result, median_pct, p90_pct)


def test_the_memory_recipe_meets_its_targets_and_gives_the_shipped_values(reference):
    result = pm.calibrate(RECIPES / "memory.toml")
    targets = {"bytes_in_flight": (3, 8), "transfer_size": (4, 10), "stream_occupancy": (6, 16)}
    targets |= {"latency_working_set": (2, 12), "read_bandwidth_working_set": (4, 12)}
    assert [(each.chip, each.table) for each in result.tables if not meets(each, *targets[Path(each.table).stem])] == []
    for name in ("rebel100", "h200", "b200"):
        shipped = figures_of(pm.load_chip(name))
        for path, figure in figures_of(result.chips[name]).items():
            if (name, path) == ("h200", "network.efficiency"):  # a later recipe fits it
                continue
            if path in QUANTITIES and (figure.source == "fitted" or not path.startswith("software.")):
                assert figure.value == pytest.approx(shipped[path].value, rel=5e-3), (name, path)


def test_every_recipe_has_one_place_in_the_order():
    order = tomllib.loads((ROOT / "calibration" / "order.toml").read_text())["steps"]
    assert sorted(set(order) - set(CHIP_PRESETS)) == sorted(path.stem for path in RECIPES.iterdir())


def test_a_product_of_a_shape_that_the_fit_did_not_see(reference):
    recipe = tomllib.loads((RECIPES / "gemm.toml").read_text())
    recipe["chips"] = {"b200": {"start": "b200", "free": recipe["chips"]["b200"]["free"]}}
    (result,) = pm.calibrate(recipe | {"tables": recipe["tables"][1:2], "starts": 1, "folds": 2}).tables
    assert list(result.held_out) == ["n", "k"] and meets(result, 6, 20)


def test_latency_under_load(reference):
    assert meets(pm.calibrate(RECIPES / "loaded-latency.toml").tables[0], 3, 8)


POOLED = ("tt-metal", "tt-metal-default", "vllm-2024")


def test_the_accuracy_pages_have_the_presets_errors():
    """ATOM's four rows are shown one by one, and the times to the first token of both servers together.

    Latent attention is shown by its phase, and a library that is fitted across chips by its vendor.
    """
    page = "".join((ROOT / "docs" / name).read_text() for name in ("accuracy.md", "network-accuracy.md"))
    for record in (each for name in CHIP_PRESETS for each in records(name) if each.chip == name != "atom"):
        if record.electrical == "ttft_ms" or record.workload == "attention-latent" or record.software in POOLED:
            continue
        cells = f"{record.chip} | {record.rows:,} | {', '.join(record.held_out)}"
        if record.workload == "graph":
            _, framework, phase = (each.partition("=")[2] for each in record.where)
            cells = f"{record.chip} | `{framework}`, {phase} | {record.rows:,}"
        start = re.escape(f"| {cells} | **")
        shown_pct = [float(each) for each in re.findall(start + r"([\d.]+) /", page)]
        assert pytest.approx(record.median_error_pct, abs=0.06) in shown_pct


@pytest.mark.parametrize(
    ("name", "workload", "file", "median_pct", "p90_pct"),
    [
        ("blackhole", "noc-burst", "blackhole_bursts.csv", 5, 25),
        ("wormhole", "noc-burst", "wormhole_b0_bursts.csv", 7, 28),
        ("blackhole", "noc-flows", "blackhole_flows.csv", 3, 26),
    ],
)
def test_noc_tables(reference, name, workload, file, median_pct, p90_pct):
    (record,) = (each for each in records(name) if each.table == file)
    result = pm.validate(name, workload, reference / "noc" / file)
    assert (record.rows, result.skipped) == (result.rows, 0)
    assert result.median_error_pct <= median_pct and result.p90_error_pct <= p90_pct
    if file == "blackhole_bursts.csv":
        alone = np.abs(result.columns["error_pct"][result.columns["init_w"] == "1"])
        assert (np.percentile(alone, [50, 90]) <= [3.5, 16]).all()


def test_single_packets_and_the_hop_latency_from_three_cycles(reference):
    recipe = tomllib.loads((RECIPES / "noc-flows.toml").read_text())
    start = ROOT / "calibration" / "chips" / "blackhole.toml"
    recipe["chips"] = {"blackhole": {"start": start, "set": {"noc.hop_cycles": 3}, "free": ["noc.hop_cycles"]}}
    result = pm.calibrate(recipe)
    assert result.parameters["noc.hop_cycles"].value == pytest.approx(9, rel=0.05)
    assert all(table.median_error_pct <= 2 and table.p90_error_pct <= 6 for table in result.tables[1:])


def test_replaying_a_layout_that_the_fit_did_not_see_beats_tt_npe(reference, reference_rows, tmp_path):
    """The fit starts from the priors, and every trace of tt-npe's is predicted by a fit without its layout."""
    table = runpy.run_path(str(ROOT / "calibration/converters/trace_files.py"))["write_traces"](reference, tmp_path)
    measured = {row["trace"]: float(row["duration_cycles"]) for row in reference_rows("noc/wormhole_b0_traces.csv")}
    header, *lines = table.read_text().splitlines()
    table.write_text("\n".join([header, *(line for line in lines if any(name in line for name in measured))]))
    peer = [
        float(row["tt_npe_predicted_cycles"]) / measured[row["trace"]]
        for row in reference_rows("noc/tt_npe_predictions.csv")
    ]
    recipe = tomllib.loads((RECIPES / "noc-traces.toml").read_text())
    priors = pm.load_chip(ROOT / "calibration" / "chips" / "wormhole.toml").parameters()
    start = {path: float(priors[path]) for path in recipe["shared"][0]["free"]}
    recipe["chips"] = {"wormhole": {"start": "wormhole", "set": start}}
    recipe["tables"] = [each | {"file": table} for each in recipe["tables"]]
    untimed, replayed = pm.calibrate(recipe).tables
    assert list(replayed.held_out) == ["layout"]
    assert untimed.median_error_pct <= 4.5 and untimed.p90_error_pct <= 15
    peer_pct = np.percentile(100 * np.abs(np.array(peer) - 1), [50, 90])
    assert replayed.median_error_pct < peer_pct[0] and replayed.p90_error_pct < peer_pct[1]
    real = pm.workload("noc-trace", file=reference / "noc" / "traces" / "DRAM_TO_2x4_HEIGHT.json", replay=True)
    assert pm.predict(pm.load_chip("wormhole"), real).cycles == pytest.approx(5066, rel=0.05)


@pytest.mark.parametrize(
    ("name", "workload", "file", "median_pct", "p90_pct"),
    [
        ("rx6900xt", "pointer-chase", "latency_vs_size.csv", 2, 5),
        ("rx6900xt", "stream", "stream_vs_size_and_occupancy.csv", 3, 9),
        ("rx5700xt", "roofline", "roofline_mixbench.csv", 2.5, 8),
        ("w6600", "shader", "convolution_tuning.csv", 12, 30),
    ],
)
def test_rdna_tables(reference, tmp_path, name, workload, file, median_pct, p90_pct):
    """All but the convolutions load as they stand."""
    (record,) = (each for each in records(name) if each.table == file)
    path, arguments = reference / "rdna" / file, {}
    if workload == "shader":
        write = runpy.run_path(str(ROOT / "calibration/converters/convolution_table.py"))["write_convolutions"]
        path = write(reference, tmp_path / file)
        arguments = {"file": ROOT / "experiments" / "kernels" / "convolution.s", "vgprs": 128}
    result = pm.validate(name, workload, path, where=record.where, arguments=arguments)
    assert record.held_out and (record.rows, result.skipped) == (result.rows, 0)
    assert meets(result, median_pct, p90_pct)


@pytest.mark.parametrize("name", ["rx5700xt", "vega64", "rx7900xtx"])
def test_latencies_that_nobody_measured_are_assumed(name):
    figures = figures_of(pm.load_chip(name))
    paths = [path for path in figures if "latency" in path and not path.startswith("issue.")]
    assert len(paths) >= 6 and {figures[path].source for path in paths} == {"assumed"}


@pytest.mark.parametrize(
    ("name", "workload", "file", "where", "median_pct", "p90_pct"),
    [
        ("rebel100", "llm-step", "rebel100_steps.csv", "phase=decode", 5, 12),
        ("rebel100", "llm-step", "rebel100_steps.csv", "phase=prefill", 10, 20),
        ("h200", "llm-serving", "llm_serving.csv", "framework=trtllm", 6, 14),
        ("h200", "llm-serving", "llm_serving.csv", "model=llama-3.1-70b", 6, 14),
        ("b200", "llm-serving", "llm_serving.csv", "framework=trtllm", 6, 14),
        ("b200", "llm-serving", "llm_serving.csv", "framework=vllm", 6, 14),
    ],
)
def test_llm_tables(reference, name, workload, file, where, median_pct, p90_pct):
    of_times = (each for each in records(name) if not each.electrical)
    (record,) = (each for each in of_times if (each.chip, each.table) == (name, file) and where in each.where)
    habits = {"requests_per_client": 10, "length_ratio": 0.8} if workload == "llm-serving" else {}
    result = pm.validate(name, workload, reference / "workloads" / file, where=record.where, arguments=habits)
    assert record.held_out and (record.rows, result.skipped, result.software) == (result.rows, 0, [record.software])
    assert result.median_error_pct <= median_pct and result.p90_error_pct <= p90_pct


def test_the_measured_steps_change_only_their_own_profile(chip):
    (fit,) = (fit for fit in origin_of(chip).fits if any(table.workload == "llm-step" for table in fit.tables))
    assert fit.parameters and all(name.endswith("@vllm-rbln") for name in fit.parameters)
    assert origin_of(chip).software() == "tuned"


def test_atoms_published_totals_follow_from_its_parameters():
    published = {
        "fp16_peak_tflops": 32, "int8_peak_tflops": 128, "int4_peak_tflops": 256, "sram_mib": 64,
        "dram_capacity_gb": 15.7 * 2**30 / 1e9, "dram_peak_gb_s": 256,
    }  # fmt: skip
    found = totals(pm.load_chip("atom"))
    assert {name: float(found[name]) for name in published} == pytest.approx(published, rel=1e-5)
