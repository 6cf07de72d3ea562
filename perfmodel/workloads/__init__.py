"""Workloads. Each is a module of arguments that lowers to commands, and one line here."""

import pkgutil
from collections import UserDict
from typing import Any

from perfmodel.operators.program import Workload


class _ImportedOnUse(UserDict[str, Any]):
    """Classes by name, each given as itself or as MODULE:CLASS. Importing them all would slow every command."""

    def __getitem__(self, name: str) -> type[Workload]:
        entry = self.data[name]
        return pkgutil.resolve_name(f"{__name__}.{entry}") if isinstance(entry, str) else entry


WORKLOADS = _ImportedOnUse(
    {
        "llm-step": "llm.step:LlmStep",
        "llm-batch": "llm.requests:LlmBatch",
        "llm-serving": "serving.llm_serving:LlmServing",
        "llm-training": "llm.training:LlmTraining",
        "graph": "graphs.graph:Graph",
        "gemm": "kernels.gemm:Gemm",
        "conv": "graphs.conv:Conv",
        "attention-prefill": "kernels.attention:AttentionPrefill",
        "attention-decode": "kernels.attention:AttentionDecode",
        "attention-latent": "kernels.attention:AttentionLatent",
        "moe": "kernels.moe:Moe",
        "collective": "kernels.collective:StandaloneCollective",
        "expert-exchange": "kernels.collective:TokenExchange",
        "bulk-read": "probes.memory:BulkRead",
        "stream": "probes.memory:Stream",
        "loaded-latency": "probes.memory:LoadedLatency",
        "pointer-chase": "probes.pointer_chase:PointerChase",
        "roofline": "shader.mix:Roofline",
        "instruction-mix": "shader.mix:InstructionMix",
        "shader": "shader.shader:Shader",
        "noc-burst": "noc.burst:NocBurst",
        "noc-flows": "noc.flows:NocFlows",
        "noc-trace": "noc.trace:NocTrace",
        "noc-pattern": "noc.pattern:NocPattern",
        "d2d-transfer": "probes.d2d_transfer:D2dTransfer",
        "operators": "kernels.operators:Operators",
    }
)
