"""A network's prediction layer by layer, under the model's own names."""

from collections import Counter
from typing import Any

import jax

from perfmodel.components import compute, dram
from perfmodel.engine.prediction import predict_on_host
from perfmodel.hardware.chip import Chip
from perfmodel.hardware.machine import Machine
from perfmodel.operators.graph.plan import Plan
from perfmodel.operators.graph_kernels import Traffic
from perfmodel.operators.program import Workload
from perfmodel.workloads.graphs.table_program import at_batch, layer_names, moved_bytes, without_idle_groups


def layer_details(chip: Chip, workload: Workload, plan: Plan, batch: int) -> dict[str, Any]:
    """The layers, costliest first; the unknown operators' shares of the time; and the corners of the roofline."""
    prediction, chip = predict_on_host(chip, workload), jax.device_get(chip)
    time_s, kernel_times_s = float(prediction.time_s), prediction._operator_times_s[1:-1].tolist()
    amounts = list[tuple[float, float]]()
    for _, rows in sorted(without_idle_groups(plan.geometry["rows"], batch).items()):
        kernels = at_batch(rows, batch)
        operations = 0 * rows.repeats if isinstance(kernels, Traffic) else kernels.operations
        amounts += zip(operations.tolist(), moved_bytes(kernels).tolist(), strict=True)
    layers, unknown = dict[str, dict[str, Any]](), Counter[str]()
    for kernel, name, number, own_s in zip(
        plan.kernels, layer_names(plan), plan.row_numbers, kernel_times_s, strict=True
    ):
        layer = layers.setdefault(name, {"name": name, "operators": [], "time_s": 0, "operations": 0, "bytes": 0})
        layer["operators"] += [op for op in kernel.ops if op not in layer["operators"]]
        for key, amount in zip(("operations", "bytes"), amounts[number], strict=True):
            layer[key] += round(kernel.repeats * amount)
        layer["time_s"] += own_s
        unknown.update({kernel.ops[0]: own_s / time_s} if kernel.is_unknown else {})
    types = {label.split()[-1] for label in plan.geometry["rows"] if not label.startswith("traffic")}
    fixed, per_sample = plan.geometry["operations"]
    return {
        "matrix_operations": round(fixed + batch * per_sample),
        "kernels": round(sum(kernel.repeats for kernel in plan.kernels)),
        "layers": sorted(layers.values(), key=lambda layer: -layer["time_s"]),
        "unknown_operators": dict(unknown.most_common()),
        "peak_tflops": {
            dtype: float(chip.dies * compute.peak_ops_per_ns(Machine(chip).units, dtype)) / 1e3
            for dtype in sorted(types)
        },
        "peak_dram_gb_s": None if chip.dram is None else float(chip.dies * dram.peak_gb_s(chip.dram)),
    }
