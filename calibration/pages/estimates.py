"""The presets' costs and I/O dies beside the public estimates of them."""

from collections.abc import Mapping

import perfmodel as pm
from pages.table_rows import row
from perfmodel.engine.prediction import predict_on_host

_EPOCH = "Epoch AI, second-hand"
_ESTIMATES = (
    ("b200", "cost_usd", None, "Making a B200, USD", "5,700 to 7,300", _EPOCH),
    ("b200", "cost_usd", "dram", "Its HBM", "2,900", _EPOCH),
    ("b200", "cost_usd", "package", "Its package", "1,100", _EPOCH),
    ("b200", "cost_usd", "dies", "Its logic", "900", _EPOCH),
    ("h100", "cost_usd", "package", "An H100's package", "750", "Silicon Analysts, second-hand"),
    ("rx7900xtx", "area_mm2", "io_dies", "The RX 7900 XTX's six memory dies, mm2", "222", "As commonly quoted"),
)


def estimate_rows(presets: Mapping[str, pm.Chip]) -> str:
    work, lines = pm.workload("gemm", m=1, n=1, k=1), []
    for name, total, part, label, *public in _ESTIMATES:
        parts = predict_on_host(presets[name], work).breakdown[total]
        lines.append(row(label, f"{float(sum(parts.values()) if part is None else parts[part]):,.0f}", *public))
    return "\n".join(lines)
