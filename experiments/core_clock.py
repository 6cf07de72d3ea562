"""How time and energy follow the core clock, against three decoders measured on an A100 PCIe at 510 to 1,410 MHz.

    PERFMODEL_REFERENCE=FOLDER python experiments/core_clock.py [CHIP]

CHIP is an A100's preset or file, `a100` by default. Nothing is fitted here. The runs had unfused attention and
eager kernels, which `llm-step` has not, so only ratios between the clocks of one case are compared.
"""

import csv
import json
import os
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

import perfmodel as pm
from perfmodel.hardware.totals import totals
from perfmodel.report.terminal import console, print_table

CARD_GB_S, CARD_GIB, CARD_W = 1555, 40, 250
ON_THE_DIE = ("sram.shared_gb_s", "dma.engine_gb_s")
"""Rates in GB/s, which `compute.clock_ghz` does not move."""


def _config(family: str, layers: int, hidden: int, heads: int, width: int, vocab: int, **others: int) -> dict:
    shape = {"num_hidden_layers": layers, "hidden_size": hidden, "num_attention_heads": heads}
    return shape | {"model_type": family, "intermediate_size": width, "vocab_size": vocab} | others


DECODERS = {
    "gpt2model_gpt2": _config("gpt2", 12, 768, 12, 3072, 50257, max_position_embeddings=1024),
    # OPT's layers have the form of GPT-2's.
    "optmodel_opt-1p3b": _config("gpt2", 24, 2048, 32, 8192, 50272, max_position_embeddings=2048),
    "qwen2model_qwen2-1p5b": _config("qwen2", 28, 1536, 12, 8960, 151936, num_key_value_heads=2),
}
NOT_A_DECODER = "not a decoder"
HOST_BOUND_CASE = "host-bound case: more than once, a clock 5% higher gains under 1%"
HOST_BOUND_ROW = "host-bound row: a clock 5% lower is within 1% of it, or faster"
IMPOSSIBLE = "cannot be right: it is faster than the same prompts in a smaller batch"


class Case(NamedTuple):
    model: str
    dtype: str
    batch: int
    tokens: int


class Runs(NamedTuple):
    """Of one case, by rising clock."""

    clock_ghz: np.ndarray
    time_s: np.ndarray
    energy_j: np.ndarray


def usable_runs(table: Path) -> tuple[dict[Case, Runs], Counter[str]]:
    """With the rows left out for each reason. The measurements alone decide that, and no prediction does."""
    rows = defaultdict(list)
    with table.open(newline="") as file:
        for row in csv.DictReader(file):
            figures = float(row["mean_clock_mhz"]) / 1e3, float(row["latency_ms"]) / 1e3, float(row["energy_j"])
            rows[Case(row["model"], row["dtype"], int(row["batch"]), int(row["seq_len"]))].append(figures)
    cases = {case: Runs(*np.array(sorted(each)).T) for case, each in rows.items()}
    kept, left_out = {}, Counter[str]()
    for case, runs in cases.items():
        clocks_ghz, times_s, _ = runs
        stalled = ((clocks_ghz[:, None] > 1.05 * clocks_ghz) & (times_s[:, None] > 0.99 * times_s)).any(axis=1)
        smaller = (own for other, own in cases.items() if other < case and other._replace(batch=case.batch) == case)
        if case.model not in DECODERS:
            left_out[NOT_A_DECODER] += len(times_s)
        elif stalled.sum() > 1:
            left_out[HOST_BOUND_CASE] += len(times_s)
        elif any(times_s.max() < each.time_s.min() for each in smaller):
            left_out[IMPOSSIBLE] += len(times_s)
        else:
            left_out[HOST_BOUND_ROW] += int(stalled.sum())
            kept[case] = Runs(*(each[~stalled] for each in runs))
    return kept, left_out


def pcie_card(chip: pm.Chip) -> pm.Chip:
    own = chip.parameters()
    pin_rate_gbps = float(own["dram.pin_rate_gbps"]) * CARD_GB_S / float(totals(chip)["dram_peak_gb_s"])
    stack_gb = CARD_GIB * 2**30 / 1e9 / float(own["dram.stacks"])
    return chip.replace(
        {"dram.pin_rate_gbps": pin_rate_gbps, "dram.stack_capacity_gb": stack_gb, "power.limit_w": CARD_W}
    )


def predicted_runs(card: pm.Chip, cases: dict[Case, Runs], following: Sequence[str] = ()) -> dict[Case, Runs]:
    """The parameters in `following` are scaled with the clock."""
    own, predicted = card.parameters(), {}
    with tempfile.TemporaryDirectory() as folder:
        for case, runs in cases.items():
            (config := Path(folder, f"{case.model}.json")).write_text(json.dumps(DECODERS[case.model]))
            work = pm.workload(
                "llm-step", model=config, phase="prefill", batch=case.batch, new_tokens=case.tokens,
                weight_dtype=case.dtype, kv_dtype=case.dtype,
            )  # fmt: skip
            found = []
            for share in runs.clock_ghz / float(own["compute.clock_ghz"]):
                changes = {path: share * float(own[path]) for path in ("compute.clock_ghz", *following)}
                prediction = jax.device_get(pm.predict(card.replace(changes), work))
                found.append((prediction.time_s, prediction.energy_j))
            predicted[case] = Runs(runs.clock_ghz, *np.array(found).T)
    return predicted


def ratio_errors_pct(measured: dict[Case, Runs], predicted: dict[Case, Runs], figure: str, base: int) -> np.ndarray:
    """Of each run's `figure` over that of its case's run number `base`: 0 at the lowest clock, -1 at the highest."""
    ratios = (getattr(predicted[case], figure) / getattr(runs, figure) for case, runs in measured.items())
    return 100 * np.concatenate([np.delete(each / each[base] - 1, base) for each in ratios])


def report(chip: pm.Chip, table: Path) -> None:
    out, (measured, left_out), rows = console(), usable_runs(table), []
    out.print(f"{sum(len(each.time_s) for each in measured.values())} rows of {len(measured)} cases are compared.")
    print_table(out, ("Left out", "Rows"), ((reason, str(count)) for reason, count in left_out.items()), " r")
    for name, following in (("cores", ()), ("cores, L2 and copies", ON_THE_DIE)):
        predicted = predicted_runs(pcie_card(chip), measured, following)
        for clock, base in (("lowest", 0), ("highest", -1)):
            errors = (ratio_errors_pct(measured, predicted, figure, base) for figure in ("time_s", "energy_j"))
            cells = (
                f"{np.median(abs(each)):.1f} / {np.percentile(abs(each), 90):.1f} ({np.median(each):+.1f})"
                for each in errors
            )
            rows.append((name, clock, *cells))
    out.print("\nErrors of the ratios in percent: median / 90th percentile (signed median). The target is 10.")
    print_table(out, ("The clock moves", "Against the clock", "Time", "Energy"), rows, "  rr")


if __name__ == "__main__":
    if len(sys.argv) > 2 or not os.environ.get("PERFMODEL_REFERENCE"):
        sys.exit(__doc__)
    try:
        report(
            pm.load_chip((sys.argv[1:] or ["a100"])[0]), Path(os.environ["PERFMODEL_REFERENCE"], "chips/core_clock.csv")
        )
    except pm.InputError as error:
        sys.exit(str(error))
