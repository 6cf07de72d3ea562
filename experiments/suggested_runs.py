"""Do the runs that `suggest` picks calibrate an unseen chip better than runs picked at random?

    PERFMODEL_REFERENCE=FOLDER python experiments/suggested_runs.py [CHIP...]

Each chip comes from its data sheet, with a library that was fitted to the other chips alone. `calibrate` chooses its
own parameters, and the error is that of the GEMM rows that it was not given. It takes about three minutes.
"""

import csv
import os
import sys
from pathlib import Path
from typing import Any

import jax
import numpy as np
from matplotlib.figure import Figure

import perfmodel as pm
from perfmodel.formats.tables.measurements import Selection, load_measurements
from perfmodel.studies.validation.batches import batches_of, compare

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "calibration"))
from generated_files import PRESETS  # noqa: E402
from libraries.members import Chips  # noqa: E402
from libraries.population import POPULATIONS, PopulationFit  # noqa: E402
from pages.left_out import left_out_chip  # noqa: E402

TABLES = {
    "h200": ("workloads", "h200_sxm"),
    "a100": ("chips", "a100_sxm"),
    "l40s": ("chips", "l40s"),
    "b60": ("chips", "b60"),
}
RUNS, RANDOM_DRAWS = (6, 12, 24, 48), 5
Columns = dict[str, np.ndarray]


def measured_rows(name: str) -> Columns:
    folder, device = TABLES[name]
    with Path(os.environ["PERFMODEL_REFERENCE"], folder, "gemm.csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["device"] == device and row["dtype"] in ("bf16", "fp8")]
    return {column: np.array([row[column] for row in rows]) for column in rows[0]}


def median_error_pct(chip: pm.Chip, table: Columns, given: Any) -> float:
    """Of all rows but those given, after a fit to those."""
    if len(given):
        chip = pm.calibrate(chip, "gemm", {name: each[given] for name, each in table.items()}, folds=0).chip
    errors = np.zeros(len(table["m"]))
    for batch in batches_of(chip, load_measurements("gemm", table, Selection()), by_framework=True):
        errors[batch.places] = np.abs(np.expm1(compare(batch.chip, batch.rows).log_ratio))
    return 100 * float(np.median(np.delete(errors, given)))


def curves(name: str, chip: pm.Chip) -> tuple[float, np.ndarray]:
    """Return the error before any run, and for each number of runs that of the suggested and of each random draw."""
    table = measured_rows(name)
    candidates = {column: each for column, each in table.items() if column != "latency_us"}
    before, errors = median_error_pct(chip, table, []), []
    for runs in RUNS:
        picks = [[run["line"] - 1 for run in pm.suggest(chip, "gemm", candidates, runs=runs).runs]]
        picks += [
            np.random.default_rng(seed).permutation(len(table["m"]))[:runs].tolist() for seed in range(RANDOM_DRAWS)
        ]
        errors.append([median_error_pct(chip, table, each) for each in picks])
        print(
            f"{name}: {len(table['m']):,} rows, {before:.1f}% at first; {runs} runs: {np.round(errors[-1], 1)}",
            flush=True,
        )
    jax.clear_caches()
    return before, np.array(errors)


def main() -> None:
    names = sys.argv[1:] or list(TABLES)
    chips = Chips({path.stem: pm.load_chip(path.stem) for path in PRESETS.glob("*.toml")})
    fit = PopulationFit(POPULATIONS["gpu-kernels"], chips)
    figure = Figure(figsize=(3.2 * len(names) + 0.6, 3.6), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        before, errors = curves(name, left_out_chip(fit, chips, name))
        axes.fill_between(
            RUNS, errors[:, 1:].min(axis=1), errors[:, 1:].max(axis=1), color="#e8853a", alpha=0.2, linewidth=0
        )
        axes.plot(
            RUNS, np.median(errors[:, 1:], axis=1), "o-", color="#e8853a", label=f"at random: {RANDOM_DRAWS} draws"
        )
        axes.plot(RUNS, errors[:, 0], "o-", color="#1f66ad", label="suggested")
        axes.axhline(before, color="grey", linestyle=":", label="data sheet alone")
        axes.set(title=name, xscale="log", xlabel="runs measured", ylim=(0, None))
        axes.set_xticks(RUNS, map(str, RUNS))
        axes.minorticks_off()
    figure.axes[0].set_ylabel("median error of the other rows, %")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(HERE / "figures" / "suggested.png", dpi=110)


if __name__ == "__main__":
    main()
