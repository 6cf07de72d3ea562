"""The speed of `graph`, as ratios to that of `llm-step` in the same run.

    python experiments/benchmarks/network_speed.py

docs/benchmarks.md has the method and the current figures. Exits with 1 if a target is missed.
"""

import statistics
import sys
import time
import tomllib
from pathlib import Path
from typing import Any

import jax
from checks import Check, report

import perfmodel as pm

sys.path.append(str(Path(__file__).parents[1]))
from jax_models import resnet50, vision_transformer

STUDY = tomllib.loads(Path(__file__).with_name("sweep.toml").read_text())
ROUNDS, LEAST_NODES = 3, 2000


def first_prediction_s(chip: pm.Chip, work: pm.Workload) -> float:
    """With nothing planned, traced or compiled."""
    jax.clear_caches()
    started = time.perf_counter()
    pm.predict(chip, work).time_s.block_until_ready()
    return time.perf_counter() - started


def predicting() -> list[Check]:
    chip, ratios = pm.load_chip("rebel100"), []
    for _ in range(ROUNDS):
        graph: Any = vision_transformer(batch=8, layers=40)
        ratios.append(
            first_prediction_s(chip, graph) / first_prediction_s(chip, pm.workload("llm-step", model="llama-3.1-70b"))
        )
    return [
        Check("nodes of the graph", len(graph.network.nodes), at_least=LEAST_NODES),
        Check("its first predict / that of llm-step", statistics.median(ratios), at_most=2),
    ]


def sweeping() -> list[Check]:
    of_images = STUDY | {"workload": resnet50(batch=8), "goal": {"minimize": ["time_s", "cost_usd"]}}
    rates = [[pm.sweep(study).points_per_s for study in (of_images, STUDY)] for _ in range(ROUNDS)]
    images, tokens = map(statistics.median, zip(*rates, strict=True))
    return [
        Check("sweep of ResNet-50, points/s", images),
        Check("sweep of Llama-3.1-70B, points/s", tokens),
        Check("ResNet-50 / Llama", images / tokens, at_least=1 / 5),
    ]


if __name__ == "__main__":
    sys.exit(not all([report(predicting()), report(sweeping())]))
