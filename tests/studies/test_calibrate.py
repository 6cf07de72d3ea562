"""`calibrate` on synthetic tables, made from the model with known parameters."""

import hashlib
import json
import tomllib

import jax
import numpy as np
import pytest

import perfmodel as pm
from perfmodel.hardware.chip import figures_of, origin_of
from perfmodel.report.fit_summary import fit_findings

TRUE = {"software.operator_us": 3.0, "software.compute_efficiency": 0.3, "dram.pin_rate_gbps": 5.0}
THREE_TIMES_OFF = {"software.operator_us": 1.0, "software.compute_efficiency": 0.9, "dram.pin_rate_gbps": 15.0}
LAUNCH, STEP, EFFICIENCY = (f"software.collective_{name}" for name in ("launch_us", "step_us", "efficiency"))
LINK = "link.bandwidth_gb_s"


def synthetic(chip, work, columns, seed, outliers=0.05):
    """3% noise, and a share of rows that took 2 to 10 times as long."""
    random, rows = np.random.default_rng(seed), len(next(iter(columns.values())))
    arrays = {name: jax.numpy.asarray(values, float) for name, values in columns.items()}
    time_us = 1e6 * np.asarray(jax.vmap(lambda row: pm.predict(chip, work.replace(row)).time_s)(arrays))
    slowdown = np.where(random.permutation(rows) < outliers * rows, random.uniform(2, 10, rows), 1)
    return columns | {"latency_us": time_us * slowdown * np.exp(random.normal(0, 0.03, rows))}


def gemms(chip, seed):
    shapes = dict(zip("mnk", 2 ** np.random.default_rng(seed).integers(4, 15, (3, 400)), strict=True))
    return synthetic(chip, pm.workload("gemm", m=1, n=1, k=1), shapes, seed)


def collectives(chip, seed=0, outliers=0.0):
    grid = {"size_bytes": np.repeat(2 ** np.arange(10, 30), 6), "devices": np.tile([2, 4, 8], 40)}
    return synthetic(chip, pm.workload("collective", size_bytes=1, devices=2), grid, seed, outliers)


def as_csv(table):
    return "\n".join([",".join(table), *(",".join(map(str, row)) for row in zip(*table.values(), strict=True))])


@pytest.fixture(scope="module")
def h200():
    return pm.load_chip("h200")


@pytest.fixture(scope="module")
def recovered(h200):
    return pm.calibrate(h200.replace(THREE_TIMES_OFF), "gemm", gemms(h200.replace(TRUE), 0), free=list(TRUE))


def test_known_parameters_are_recovered_from_three_times_off_despite_outliers(recovered):
    assert (recovered.converged, recovered.undetermined, recovered.at_bound, recovered.notes) == (True, [], [], [])
    for path, true in TRUE.items():
        found = recovered.parameters[path]
        assert true * 0.95 < found.low < true < found.high < true * 1.05, path
    # The median of |N(0, 3%)| is 2.02%; with 5% of the rows beyond it, 2.15%.
    assert recovered.tables[0].median_error_pct == pytest.approx(2.15, abs=0.3)
    assert recovered.tables[0].held_out == ["n", "k"]
    assert all(row["error_pct"] < -45 for row in recovered.tables[0].worst)


def test_the_saved_chips_intervals_cover_nine_in_ten_new_rows(h200, recovered, tmp_path):
    recovered.save(tmp_path / "fitted.toml")
    chip = pm.load_chip(tmp_path / "fitted.toml")
    assert chip.parameters() == recovered.chip.parameters()
    assert figures_of(chip)["dram.pin_rate_gbps"].source == "fitted"
    assert (
        0.85
        <= np.mean([pm.validate(chip, "gemm", gemms(h200.replace(TRUE), seed)).coverage_90 for seed in (1, 2)])
        <= 0.96
    )
    assert 0.85 <= recovered.tables[0].coverage_90 <= 0.96


def test_parameter_intervals_have_the_width_that_repeated_fits_show(h200):
    fits = [
        pm.calibrate(
            h200, "collective", collectives(h200, seed, 0.05), free=[LAUNCH, STEP, EFFICIENCY], folds=0
        ).parameters
        for seed in range(12)
    ]
    in_half_widths = [(each.value - each.start) / (each.high - each.value) for fit in fits for each in fit.values()]
    assert 0.6 < 2.576 * np.sqrt(np.mean(np.square(in_half_widths))) < 1.3


def test_a_product_an_idle_parameter_and_a_bound_are_named(h200):
    h200 = h200.replace({"software.collective_ramp_us": 0})  # the ramp depends on the link alone
    table = collectives(h200.replace({LINK: 300, LAUNCH: 0, STEP: 0.5}))
    result = pm.calibrate(h200, "collective", table, free=[LINK, EFFICIENCY, LAUNCH, "dram.queue_ns"])
    assert [(each.parameters, each.only_as) for each in result.trade_offs] == [((LINK, EFFICIENCY), "product")]
    assert {LINK, EFFICIENCY, "dram.queue_ns"} <= set(result.undetermined)
    assert (result.at_bound, result.status) == ([LAUNCH], "converged")
    assert figures_of(result.chip)["dram.queue_ns"] == figures_of(h200)["dram.queue_ns"]
    assert "No row depends on dram.queue_ns: left unchanged." in result.notes


def test_an_efficiency_stops_at_one(h200):
    result = pm.calibrate(h200, "collective", collectives(h200.replace({LINK: 900})), free=[LAUNCH, STEP, EFFICIENCY])
    assert 0.995 < result.parameters[EFFICIENCY].value <= result.parameters[EFFICIENCY].high == 1
    assert EFFICIENCY in result.at_bound
    assert not result.converged


def test_a_fit_that_a_bound_holds_back_is_no_success_but_can_be_used(h200):
    """The link ran a tenth faster than the chip's can at an efficiency of 1."""
    table = collectives(h200.replace({LINK: 1.1 * h200.parameters()[LINK], EFFICIENCY: 1}))
    result = pm.calibrate(h200, "collective", table, free=[LAUNCH, STEP, EFFICIENCY])
    assert (result.status, result.converged) == ("on_bound", False)
    assert f"{EFFICIENCY} ran to its bound, 1," in result.notes[0]
    assert origin_of(result.chip).fits[-1].converged


@pytest.mark.parametrize(
    ("slowed", "status", "note"),
    [
        (lambda us: us / 1000, "gross_errors", "still off by a factor of"),
        (lambda us: us * np.where(np.arange(120) % 3, 1, 10), "gross_errors", "33% of the rows by more than 2"),
        (None, "implausible", f"{EFFICIENCY} went from"),
    ],
)
def test_a_fit_to_a_table_in_the_wrong_unit_is_no_success(h200, cli, write, tmp_path, slowed, status, note):
    table = collectives(h200 if slowed else h200.replace({EFFICIENCY: 0.005}))
    path = write("runs.csv", as_csv(table | ({"latency_us": slowed(table["latency_us"])} if slowed else {})))
    out = tmp_path / "mine.toml"
    report = cli.json("calibrate", "h200", "collective", path, "--free", f"{LAUNCH},{STEP},{EFFICIENCY}", "--out", out)
    assert (report["status"], report["converged"]) == (status, False)
    assert note in report["notes"][0]
    assert fit_findings(report)[0].startswith("The fit failed")
    assert not origin_of(pm.load_chip(out)).fits[-1].converged


def test_a_count_comes_out_whole(h200):
    table = synthetic(
        h200.replace({"compute.cores": 40}), pm.workload("stream"), {"workgroup_size": 32 * np.arange(1, 33)}, 0, 0
    )
    assert pm.calibrate(h200, "stream", table, free="compute.cores").parameters["compute.cores"].value == 40


def test_held_out_rows_are_unseen_and_a_seed_repeats(h200):
    """Half the sizes ran with twice the step, so a fit to either half is far off on the other."""
    slow, fast = (collectives(h200.replace({STEP: step})) for step in (20, 10))
    half = np.arange(120) // 6 % 2
    table = fast | {"half": half, "latency_us": np.where(half, slow["latency_us"], fast["latency_us"])}
    first, second = (
        pm.calibrate(h200, "collective", table, free=[LAUNCH, STEP, EFFICIENCY], hold_out="half") for _ in "12"
    )
    small = table["size_bytes"] < 10**5
    errors = first.tables[0].columns["error_pct"]
    assert (errors[small & (half == 1)] < -35).all() and (errors[small & (half == 0)] > 55).all()
    assert first.parameters == second.parameters


def test_it_says_when_it_did_not_converge(h200):
    result = pm.calibrate(
        h200.replace({STEP: 1000}), "collective", collectives(h200), free=[LAUNCH, STEP, EFFICIENCY], iterations=1
    )
    assert not result.converged
    assert "did not converge" in result.notes[0]
    assert not origin_of(result.chip).fits[-1].converged


def test_the_command_starts_a_new_profile_and_records_the_table(h200, cli, write, tmp_path):
    table = write("runs.csv", as_csv(collectives(h200.replace({STEP: 3})) | {"framework": ["=mpi 5"] * 120}))
    out = tmp_path / "fits" / "mine.toml"
    words = ["calibrate", "h200", "collective", table, "--free", f"{LAUNCH},{STEP},{EFFICIENCY}", "--out", out]
    report = cli.json(*words)
    assert report["parameters"][STEP]["low"] < 3 < report["parameters"][STEP]["high"]
    record = tomllib.loads(out.read_text())["fits"][-1]["tables"][0]
    assert (record["sha256"], record["rows"]) == (hashlib.sha256(table.read_bytes()).hexdigest(), 120)
    assert record["median_error_pct"] == pytest.approx(report["median_error_pct"], abs=1e-3)
    assert out.with_suffix(".fit.png").read_bytes().startswith(b"\x89PNG")
    predicted = cli.json("predict", out, "collective", "devices=4", "size_bytes=1MB")
    assert (predicted["software"], predicted["notes"]) == ("=mpi 5", [])
    assert pm.load_chip(out, software="nccl").parameters() == h200.parameters()
    assert "99% interval" in cli.text(*words)


RECIPE = """
[[shared]]
free = ["software.collective_step_us"]
[chips.fast]
start = "h200"
free = ["link.bandwidth_gb_s"]
out = "fast.toml"
[chips.slow]
start = "h200"
free = ["link.bandwidth_gb_s"]
[chips.unbuilt]
start = "h100"
out = "unbuilt.toml"
[[tables]]
chip = "fast"
workload = "collective"
file = "fast.csv"
[[tables]]
chip = "slow"
workload = "collective"
file = "$RUNS/slow.csv"
"""


def test_a_recipe_shares_some_parameters_and_lends_them_to_a_chip_without_a_table(
    h200, cli, write, tmp_path, monkeypatch
):
    for seed, (name, rate) in enumerate({"fast": 900, "slow": 100}.items()):
        write(f"{name}.csv", as_csv(collectives(h200.replace({LINK: rate, STEP: 2}), seed)))
    recipe = write("recipe.toml", RECIPE)
    assert "needs the environment variable RUNS" in cli.refusal("calibrate", recipe)
    monkeypatch.setenv("RUNS", str(tmp_path))
    found = {label: each["value"] for label, each in cli.json("calibrate", recipe)["parameters"].items()}
    assert found == pytest.approx({STEP: 2, f"fast:{LINK}": 900, f"slow:{LINK}": 100}, rel=0.03)
    lent = figures_of(pm.load_chip(tmp_path / "unbuilt.toml"))[STEP]
    assert (lent.value, lent.note) == (found[STEP], "fitted on fast, slow; not measured on this chip")
    assert "Calibrated on fast" in json.dumps(
        cli.json("predict", tmp_path / "unbuilt.toml", "collective", "devices=2", "size_bytes=1MB")
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (f"--free {LAUNCH},{STEP}", "too few rows: column latency_us has 3 that can be used (line 2 to 4)"),
        ("--free software.collective_step", f"Did you mean '{STEP}'"),
        ("--free d2d.package", "is a choice"),
        ("--free noc.hop_cycles", "h200 has no noc.hop_cycles"),
        (f"--free {STEP} --hold-out devices", "every row has the same devices"),
        (f"--free {STEP} --hold-out size", "Did you mean 'size_bytes'"),
        (f"--free {STEP} --folds 1", "folds must be 2 or more"),
        (f"--free {STEP} --starts 0", "starts must be greater than zero"),
        (f"--free {STEP} --out runs.csv", "runs.csv exists and is not a .toml file"),
        (f"--free {STEP} --out runs.csv/chip.toml", "cannot write"),
    ],
)
def test_bad_input_is_refused_and_overwrites_nothing(cli, write, tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    files = {"runs.csv": "devices,size_bytes,latency_us\n2,1,5\n2,1000,6\n2,1000000,9\n", "out.toml": "kept"}
    for name, text in files.items():
        write(name, text)
    assert message in cli.refusal("calibrate", "h200", "collective", "runs.csv", "--out", "out.toml", *words.split())
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[[shared]]", "[shared]", "shared must be a list"),
        ('start = "h100"', 'strat = "h100"', r"\[chips.unbuilt\]: .*Did you mean 'start'"),
        ('start = "h100"', f'start = "h100"\nfree = "{STEP}"', "freed twice for unbuilt"),
        ('chip = "fast"', 'chip = "fats"', "table 1: .*Did you mean 'fast'"),
        ('chip = "fast"', "", "table 1: lacks chip"),
        ("fast.csv", "absent.csv", "table 1: .*absent.csv: cannot be read"),
        (RECIPE, 'base = "h200"', "a recipe needs"),
    ],
)
def test_a_bad_recipe_is_named_with_the_place(write, old, new, message):
    with pytest.raises(pm.InputError, match=rf"recipe\.toml: .*{message}"):
        pm.calibrate(write("recipe.toml", RECIPE.replace(old, new)))


SIZES = 2.0 ** np.linspace(6, 20, 60).round(1)
HARDWARE = {
    "dram.pin_rate_gbps": ("h200", "stream", {"working_set_kib": 2**15 * np.arange(8, 68)}, {}),
    "d2d.stack_latency_ns": ("rebel100", "d2d-transfer", {"size_bytes": SIZES.round()}, {}),
    "noc.hop_cycles": ("blackhole", "noc-burst", {"txn_bytes": 32 * np.arange(1, 61)}, {"tgt_x0": 9, "tgt_y0": 8}),
    "issue.transcendental_cycles": ("rx6900xt", "instruction-mix", {"transcendental": 8 * np.arange(1, 61)}, {}),
    "l2.size_kib": ("rx6900xt", "pointer-chase", {"working_set_kib": np.geomspace(512, 2**15, 60).round()}, {}),
}


@pytest.mark.parametrize("path", HARDWARE)
def test_a_changed_hardware_parameter_is_recovered_inside_its_interval(path):
    name, kind, columns, arguments = HARDWARE[path]
    chip, work = pm.load_chip(name), pm.workload(kind, **arguments, **{key: each[0] for key, each in columns.items()})
    true = 0.6 * float(chip.parameters()[path]) if path.startswith("dram") else 1.7 * float(chip.parameters()[path])
    table = synthetic(chip.replace({path: true}), work, columns, 0, outliers=0)
    found = pm.calibrate(chip, kind, table, arguments=arguments, free=[path], folds=0).parameters[path]
    assert 0.8 * true < found.low < true < found.high < 1.25 * true
