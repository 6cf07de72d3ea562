"""XLA's options for calling the model on millions of designs."""

from typing import Any

import jax

Options = dict[str, Any]


def for_many_designs() -> Options:
    """Every core already has a call of its own, so splitting a loop between them would only add waits."""
    on_cpu = {"xla_cpu_prefer_vector_width": 512, "xla_disable_hlo_passes": "cpu-parallel-task-assigner"}
    return on_cpu if jax.default_backend() == "cpu" else {}
