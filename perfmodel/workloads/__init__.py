"""Workloads. Each is a module of arguments that lowers to commands, and one line here."""

from perfmodel.engine.program import Workload
from perfmodel.workloads.kernels.attention import AttentionDecode, AttentionLatent, AttentionPrefill
from perfmodel.workloads.kernels.collective import Collective, TokenExchange
from perfmodel.workloads.kernels.gemm import Gemm
from perfmodel.workloads.kernels.moe import Moe
from perfmodel.workloads.kernels.operators import Operators
from perfmodel.workloads.llm.requests import LlmBatch
from perfmodel.workloads.llm.serving import LlmServing
from perfmodel.workloads.llm.step import LlmStep
from perfmodel.workloads.llm.training import LlmTraining
from perfmodel.workloads.networks.conv import Conv
from perfmodel.workloads.networks.graph import Graph
from perfmodel.workloads.noc.burst import NocBurst
from perfmodel.workloads.noc.flows import NocFlows
from perfmodel.workloads.noc.pattern import NocPattern
from perfmodel.workloads.noc.trace import NocTrace
from perfmodel.workloads.probes.d2d_transfer import D2dTransfer
from perfmodel.workloads.probes.memory import BulkRead, LoadedLatency, Stream
from perfmodel.workloads.probes.pointer_chase import PointerChase
from perfmodel.workloads.shader.mix import InstructionMix, Roofline
from perfmodel.workloads.shader.shader import Shader

WORKLOADS: dict[str, type[Workload]] = {
    kind.name: kind
    for kind in (
        LlmStep,
        LlmBatch,
        LlmServing,
        LlmTraining,
        Graph,
        Gemm,
        Conv,
        AttentionPrefill,
        AttentionDecode,
        AttentionLatent,
        Moe,
        Collective,
        TokenExchange,
        BulkRead,
        Stream,
        LoadedLatency,
        PointerChase,
        Roofline,
        InstructionMix,
        Shader,
        NocBurst,
        NocFlows,
        NocTrace,
        NocPattern,
        D2dTransfer,
        Operators,
    )
}
