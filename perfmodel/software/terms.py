"""What the runtime and the kernels cost, kept apart so that it never hides in a hardware parameter."""

from typing import Any

import equinox as eqx
from jax import Array

from perfmodel.core.fields import Kind, choice, optional_delay, optional_loss, quantity

KERNELS = "kernels"
GRAPH_RULES = ("fusing", "torch-compile", "torch-eager")
TF32_PRODUCTS = ("convolutions", "all", "none")
"""The first is the default of cuDNN, and so of PyTorch. A chip without a TF32 unit is the same under each."""
_PREFIXES = {
    "collective": "software.collective_",
    "bulk-read": "software.bulk_",
    "stream": "software.stream_",
    "shader": "software.shader_",
    "noc-burst": "software.burst_",
    "noc-flows": "software.flow_",
    "noc-trace": "software.trace_",
}
WORK_KINDS = (KERNELS, *_PREFIXES)
"""Each has parameters of its own, which one profile supplies."""


def _efficiency(noun: str, default: float = 1) -> Any:
    return quantity("efficiency", noun, 1e-4, 1, default=default)


def _usual(kind: Kind, noun: str, low: float, high: float, usual: float) -> Any:
    """A term that all software has. Its default is near what suits NVIDIA's libraries."""
    return quantity(kind, noun, low, high, default=usual)


class Software(eqx.Module):
    """The software for every kind of work. All of its terms are empirical, and most defaults add no cost.

    The functions that use a term give its equation.
    """

    launch_us: Array = quantity("delay", "launch of a call", 0, 1e7)
    operator_us: Array = quantity("delay", "dispatch of each operator", 0, 1e6)
    compute_efficiency: Array = quantity("efficiency", "matrix kernel efficiency", 1e-4, 1)
    memory_efficiency: Array = quantity("efficiency", "kernel efficiency on DRAM", 1e-4, 1)
    overlap_exponent: Array = quantity("efficiency", "overlap of DMA with compute", 1, 64)
    softmax_ops_per_score: Array = quantity("loss", "softmax cost", 0, 1e4)
    prefetch_share: Array = quantity("efficiency", "share of the buffers filled ahead of an operator", 0, 1, default=1)

    # Memory that whole models cannot use: operators/reserve.py
    runtime_gib: Array = quantity("loss", "memory that the runtime keeps", 0, 1e4, default=0)
    usable_memory_share: Array = quantity("shape", "share of all memory that a server uses", 0.01, 1, default=1)

    # Steps of language models: engine/auxiliaries.py and workloads/llm/requests.py
    step_us: Array = optional_delay("host's work for each step")
    sequence_us: Array = optional_delay("host's work for each sequence of a step")
    layer_us: Array = optional_delay("gaps and small kernels of each layer")
    prefill_layer_us: Array = optional_delay("further gaps of each layer in a prefill")
    scan_efficiency: Array = _efficiency("matrix efficiency of a recurrence's chunks", 0.1)
    serving_prefill_factor: Array = quantity(
        "loss", "time of a prefill in a server, over its kernels'", 0.8, 100, default=1
    )
    serving_host_layer_us: Array = optional_delay("host's work for each layer of a prefill, beside the device's")
    serving_step_tokens: Array = quantity("count", "most tokens of prompts in a step", 1, 2**31, default=8192)
    serving_max_running: Array = quantity("count", "most requests that a worker runs", 1, 2**31, default=2**20)
    serving_mixed_share: Array = quantity("shape", "share of the steps with prompts that also decode", 0, 1, default=1)
    serving_poll_steps: Array = quantity("shape", "steps between two looks for new requests", 1, 1e4, default=1)
    serving_handover_us: Array = optional_delay("handing a request from a prefill worker to one that decodes", 1e8)
    serving_memory_share: Array = quantity("shape", "share of the free memory given to the cache", 0.01, 1, default=1)
    serving_reserved_share: Array = quantity(
        "shape", "share of a request's output reserved at its start", 0.5, 1, default=1
    )
    serving_request_us: Array = optional_delay("front end's work for each request", 1e8)
    serving_routing_skew: Array = quantity(
        "shape", "variance of the experts' popularity in served text", 0, 100, default=0
    )
    serving_expert_overhead: Array = quantity(
        "loss", "share of the experts' helper kernels left in a server", 0, 4, default=1
    )

    # Training: workloads/llm/training_kernels.py and engine/run.py
    training_attention_loss: Array = optional_loss("further time of attention in training")
    training_traffic_loss: Array = optional_loss("further traffic between the products of training")
    training_overlap_exponent: Array = quantity("efficiency", "overlap of gradients' collectives", 1, 64, default=64)

    # Tokens on their way to experts and back: engine/mappers/collectives.py
    exchange_us: Array = optional_delay("start of an exchange of tokens")
    exchange_device_ns: Array = optional_delay("each device of an exchange of tokens")
    exchange_token_ns: Array = optional_delay("each token of an exchange")
    exchange_efficiency: Array = _efficiency("link efficiency of an exchange of tokens, relative to a collective")
    exchange_merged_share: Array = quantity(
        "shape", "share of a token's copies to one place that merge", 0, 1, default=1
    )
    exchange_combine_passes: Array = optional_loss("traffic of summing the experts' results")

    # Collectives inside a step: engine/mappers/collectives.py. Left out, each is the same profile's collective_ term.
    # Steps also read the collective_ terms that have no counterpart here.
    ccl_launch_us: Array = optional_delay("start of a collective in a step")
    ccl_step_us: Array = optional_delay("each ring step of a collective in a step")
    ccl_efficiency: Array = _efficiency("link efficiency of collectives in a step")
    ccl_ramp_us: Array = optional_delay("filling of a collective's pipeline in a step")
    ccl_ramp_exponent: Array = quantity("shape", "growth of that filling with the devices in a step", 0, 4, default=0)

    # Matrix products: engine/mappers/contraction.py
    gguf_inputs: str = choice("type in which inputs meet GGUF's quantised weights", ("bf16", "int8"), default="bf16")
    relative_8bit_efficiency: Array = _efficiency("8-bit matrix efficiency, relative to 16-bit")
    relative_4bit_efficiency: Array = _efficiency("4-bit matrix efficiency, relative to 16-bit")
    relative_32bit_efficiency: Array = _efficiency("32-bit matrix efficiency, relative to 16-bit")
    tf32_products: str = choice("fp32 products that take the TF32 unit", TF32_PRODUCTS, default="convolutions")
    tile_overhead_terms: Array = optional_loss("prologue and epilogue of a tile", 1e6)
    partial_wave_share: Array = quantity("loss", "cost of idle cores in the last wave", 0, 1, default=1)
    split_depth_terms: Array = quantity("loss", "depth at which idle cores share a tile", 1, 1e12, default=1e12)
    narrow_tile_efficiency: Array = _efficiency("efficiency of the narrowest tiles, relative to whole ones")
    vector_kernel_efficiency: Array = quantity("efficiency", "rate of a kernel for few rows", 0, 4, default=0)
    widening_ops: Array = _usual("loss", "vector work to unpack and scale a narrow value", 0, 1e3, 2)
    helper_ops_per_byte: Array = _usual("loss", "vector work for each byte that a helper kernel moves", 0, 1e3, 8)
    quantize_step_share: Array = _usual("loss", "share of the quantising that is left within a step", 0, 1, 0.5)
    quantize_8bit_us: Array = optional_delay("start of quantising an input")
    quantize_8bit_passes: Array = optional_loss("traffic of quantising an input")

    # Attention: engine/mappers/attention.py
    attention_efficiency: Array = _efficiency("matrix efficiency in attention")
    attention_8bit_efficiency: Array = _efficiency("8-bit attention efficiency, relative to 16-bit")
    softmax_exponential_share: Array = _usual("shape", "share of the softmax that goes with the exponential", 0, 1, 0.8)
    exponential_overlap_exponent: Array = _usual("efficiency", "overlap of exponentials with other work", 1, 64, 3)
    unfused_score_passes: Array = _usual("loss", "passes over the scores of attention that is not fused", 0, 100, 4)
    prefill_us: Array = optional_delay("start of prefill attention")
    prefill_job_cycles: Array = optional_delay("set-up of each block of queries")
    prefill_tail_jobs: Array = optional_loss("tail of prefill attention")
    prefill_passes: Array = optional_loss("extra traffic of prefill attention")
    decode_memory_efficiency: Array = _efficiency("DRAM efficiency of decode attention")
    decode_least_group: Array = quantity("count", "heads that a grouped decode kernel needs", 1, 2**16, default=1)
    decode_most_group: Array = quantity("count", "heads that a grouped decode kernel takes", 1, 2**16, default=2**16)
    decode_us: Array = optional_delay("start of decode attention")
    decode_job_cycles: Array = optional_delay("set-up of each group of heads")
    decode_query_elements: Array = _usual("size", "elements of queries that double that set-up", 1, 1e9, 3000)
    decode_8bit_us: Array = optional_delay("start of grouped decode attention on an 8-bit cache")
    decode_8bit_job_cycles: Array = optional_delay("set-up of a single head, or of a group on an 8-bit cache")
    decode_single_ops: Array = optional_loss("vector work per key element of a single head")
    decode_merge_us: Array = optional_delay("merging of partial results")
    decode_split_tokens: Array = quantity("size", "pieces of a split sequence", 1, 1e9, default=256)

    # Experts: engine/mappers/contraction.py
    moe_us: Array = optional_delay("routing and start of an expert layer")
    moe_memory_efficiency: Array = _efficiency("expert kernels' efficiency on DRAM")
    moe_compute_efficiency: Array = _efficiency("expert kernels' matrix efficiency")
    moe_hidden_passes: Array = optional_loss("passes over the tokens of an expert")
    moe_intermediate_share: Array = _usual("loss", "share of those passes between an expert's products", 0, 4, 0.5)
    moe_experts_per_start: Array = _usual("size", "experts that double the time of routing", 1, 1e9, 300)
    moe_reach_exponent: Array = _usual("shape", "spread of skewed tokens over the experts", 1, 8, 1.15)

    # Networks and convolutions: operators/graph/software_rules.py and engine/mappers/graph_kernels.py
    graph_rules: str = choice("how a network becomes kernels", GRAPH_RULES, default="fusing")
    host_operator_us: Array = optional_delay("host's work for each kernel of a network")
    strided_element_ops: Array = optional_loss("cost of each element that is moved alone", 1e5)
    reduced_element_ops: Array = optional_loss("cost of each element of a reduction", 1e5)
    channel_element_ops: Array = optional_loss("cost of each element of a batch norm's sums, channels first", 1e5)
    window_element_ops: Array = optional_loss("cost of each element of a pooling window", 1e5)
    unaligned_efficiency: Array = _efficiency("matrix efficiency on rows that are not aligned, relative to others")
    relayout_passes: Array = optional_loss("traffic of turning a convolution's images to channels last and back")
    channel_multiple: Array = quantity("count", "channels that a convolution takes at a time", 1, 4096, default=1)
    convolution_efficiency: Array = _efficiency("convolutions' matrix efficiency, relative to products")
    convolution_gradient_efficiency: Array = _efficiency("efficiency of a convolution's gradients, relative to it")
    direct_convolution_efficiency: Array = _efficiency("vector efficiency of grouped convolutions")

    # Collectives alone: engine/mappers/collectives.py
    collective_launch_us: Array = optional_delay("launch of a collective")
    collective_step_us: Array = optional_delay("each step of a collective")
    collective_efficiency: Array = _efficiency("collectives' efficiency on the link")
    collective_pair_loss: Array = optional_loss("loss of link rate between two devices", 0.9)
    collective_ramp_us: Array = optional_delay("filling of a collective's pipeline")
    collective_ramp_exponent: Array = quantity("shape", "growth of that filling with the devices", 0, 4, default=0)
    collective_short_passes: Array = _usual("loss", "crossings of the link that a short message wastes", 0, 100, 2)
    collective_direct_ramp_share: Array = _usual("loss", "share of the filling that an all-to-all pays", 0, 4, 0.4)
    collective_direct_ramp_bytes: Array = _usual("size", "all-to-all that pays half of that share", 1, 1e12, 2**16)

    # engine/streams.py
    bulk_launch_us: Array = optional_delay("start of a bulk read")
    bulk_issue_cycles: Array = optional_delay("issue of each request of a block")
    stream_launch_us: Array = optional_delay("launch of a streaming kernel")
    stream_memory_efficiency: Array = _efficiency("streaming kernels' efficiency on DRAM")
    stream_turnover_cycles: Array = optional_delay("turnover of a workgroup")
    stream_store_cycles: Array = optional_delay("each store that follows loads")
    stream_load_cycles: Array = optional_delay("each further load of a thread")
    stream_instructions: Array = optional_loss("vector instructions of a streaming thread", 1e6)

    # engine/waves.py, and the roofline workload
    shader_launch_us: Array = optional_delay("launch of a shader")
    shader_element_instructions: Array = optional_loss("vector instructions for each element of a roofline kernel")

    # The loops that issue NoC traffic: engine/mappers/noc_contention.py
    burst_start_cycles: Array = optional_delay("first issue and final wait of a burst")
    burst_read_cycles: Array = optional_delay("issue of a read from L1")
    burst_write_cycles: Array = optional_delay("issue of a write, or of any request to DRAM")
    burst_target_cycles: Array = optional_delay("change of target")
    burst_interleave_cycles: Array = optional_delay("address of an interleaved page")
    burst_skew_cycles: Array = optional_delay("skew between cores that start on DRAM")
    flow_start_cycles: Array = optional_delay("first issue and final wait of a flow")
    flow_issue_cycles: Array = optional_delay("issue of each further packet, or of a posted write")
    trace_start_cycles: Array = optional_delay("start and end of a traced kernel")
    trace_issue_cycles: Array = optional_delay("issue of a traced transfer or barrier")


def work_kind_of(path: str) -> str | None:
    """The kind of work that a software parameter belongs to; None for hardware."""
    if not path.startswith("software."):
        return None
    return next((kind for kind, prefix in _PREFIXES.items() if path.startswith(prefix)), KERNELS)
