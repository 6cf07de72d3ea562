"""The speed of `graph`, as ratios to that of `llm-step` in the same run.

    python experiments/benchmarks/network_speed.py

docs/benchmarks.md has the method and the current figures. Exits with 1 if a target is missed.
"""

import statistics
import sys
import time
import tomllib
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import jax
from checks import Check, report

import perfmodel as pm

sys.path.append(str(Path(__file__).parents[1]))
from jax_models import resnet50, vision_transformer

STUDY = tomllib.loads(Path(__file__).with_name("sweep.toml").read_text())
ROUNDS, LEAST_NODES = 3, 2000


def first_prediction_s(of_graph: bool) -> float:
    chip = pm.load_chip("rebel100")
    work = vision_transformer(batch=8, layers=40) if of_graph else pm.workload("llm-step", model="llama-3.1-70b")
    jax.clear_caches()
    started = time.perf_counter()
    pm.predict(chip, work).time_s.block_until_ready()
    return time.perf_counter() - started


def predicting() -> list[Check]:
    """Each prediction has a fresh process, so that nothing is planned or traced."""
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        times_s = list(pool.map(first_prediction_s, [True, False] * ROUNDS))
    ratios = [graph_s / step_s for graph_s, step_s in zip(times_s[::2], times_s[1::2], strict=True)]
    graph: Any = vision_transformer(batch=8, layers=40)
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
