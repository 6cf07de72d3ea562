"""Racks of Rebel100, B200 and MI355X serve GLM-5: tokens a dollar against each user's tokens a second.

    python experiments/racks.py

experiments/README.md has the conclusion.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import perfmodel as pm
from perfmodel.cli import compile_cache

DEVICES, LIFE_S, USD_PER_J = 64, 3 * 365 * 86400, 0.1 / 3.6e6
PER_USD, PER_USER = f"tokens_per_s / (cost_usd / {LIFE_S} + power_w * {USD_PER_J:.4g})", "1000 / tpot_ms"
WORK = {"name": "llm-serving", "model": "glm-5", "dtype": "fp8", "input_tokens": 2048, "output_tokens": 1024}
STUDY = {
    "workload": WORK | {"reserve_bytes": "8GB"},
    "vary": {
        "workload.tp": [1, 2, 4, 8],
        "workload.moe_ep": [8, 16, 32, 64],
        "workload.concurrency": {"from": 8, "to": 32768, "steps": 49, "scale": "log"},
    },
    "derive": {"workload.workers": f"{DEVICES} / workload.moe_ep"},
    "goal": {"maximize": [PER_USD, PER_USER], "limits": {"ttft_ms": 5000}},
}


def main() -> None:
    compile_cache.enable()
    figure = Figure(figsize=(7.5, 4.4), layout="constrained")
    axes = figure.subplots()
    for name in ("rebel100", "b200", "mi355x"):
        chip, rows = pm.load_chip(name), []
        for design in pm.sweep(STUDY | {"chip": chip}).front:
            own = {path.removeprefix("workload."): design[path] for path in design if path.startswith("workload.")}
            found = pm.interval(chip, WORK | own | {"reserve_bytes": "8GB"})
            rows.append(
                (design[PER_USER], design[PER_USD] / 1e6, found.time_s / found.high_s, found.time_s / found.low_s)
            )
            print(name, own, f"{design['cost_usd']:,.0f} USD", design["bottleneck"], np.round(rows[-1], 2))
        per_user, per_usd, slower, faster = np.transpose(rows)
        (line,) = axes.loglog(per_user, per_usd, ".-", label=name)
        # A time that is off by some factor moves a point along both axes.
        band = (np.concatenate([each * slower, (each * faster)[::-1]]) for each in (per_user, per_usd))
        axes.fill(*band, color=line.get_color(), alpha=0.15, linewidth=0)
    axes.set(xlabel="tokens a second for each user", ylabel="millions of output tokens a USD")
    axes.set_title(f"GLM-5 on {DEVICES} devices, with 90% intervals")
    axes.set_xticks(ticks := [5, 10, 20, 50, 100, 200], map(str, ticks))
    axes.legend(frameon=False)
    figure.savefig(Path(__file__).with_name("figures") / "racks.png", dpi=110)


if __name__ == "__main__":
    main()
