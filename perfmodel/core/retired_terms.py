"""The `software.*` terms that earlier releases had, each with what took its place.

Stored files that give one are migrated, and anywhere else its name is an error that says what to use.
"""

from typing import NamedTuple


class Retired(NamedTuple):
    successor: str | None = None
    """The path of the software term that now does its job, in the same unit."""
    replaced_by: str = ""
    """Without a successor: the physics that took over, in words that name its parameters."""

    @property
    def replacement(self) -> str:
        return self.successor or self.replaced_by


_QUANTISING = "quantising to 8 bits (software.quantize_8bit_us and software.quantize_8bit_passes)"
_ROUTING = "the law of the workload's own `routing`"

RETIRED: dict[str, Retired] = {
    # Kernels and language models
    "software.decision_us": Retired(replaced_by="software.operator_us, as a decision is dispatched like an operator"),
    "software.step_quantize_share": Retired(replaced_by=f"software.quantize_step_share of {_QUANTISING}"),
    "software.quantize_4bit_us": Retired(replaced_by=f"a share of {_QUANTISING}"),
    "software.quantize_4bit_passes": Retired(replaced_by=f"a share of {_QUANTISING}"),
    "software.convert_ops": Retired(replaced_by="software.widening_ops, at compute.vector_ops_per_cycle"),
    **dict.fromkeys(
        ("software.decode_spill_us", "software.decode_8bit_spill_us"),
        Retired(replaced_by="what stays in sram.shared_mib between a benchmark's runs: see the argument warm_copies"),
    ),
    "software.decode_single_us": Retired("software.decode_us"),
    "software.decode_single_job_cycles": Retired("software.decode_8bit_job_cycles"),
    "software.decode_query_cycles": Retired(replaced_by="software.decode_job_cycles, which grows with a job's queries"),
    "software.moe_expert_ns": Retired(replaced_by="software.moe_us, which grows with the experts"),
    "software.moe_overlap_exponent": Retired(replaced_by="software.overlap_exponent, which holds for all kernels"),
    "software.moe_token_passes": Retired(replaced_by="the tokens' own traffic, which follows from sram.shared_mib"),
    "software.moe_intermediate_passes": Retired("software.moe_hidden_passes"),
    "software.moe_skew": Retired(replaced_by=_ROUTING),
    "software.moe_spread_exponent": Retired(replaced_by=f"{_ROUTING}, with software.moe_reach_exponent"),
    "software.serving_stall_share": Retired(
        replaced_by="steps that mix prefill with decode, and software.serving_prefill_factor"
    ),
    "software.serving_burst_share": Retired(replaced_by="a benchmark's start: see the argument requests_per_client"),
    # Collectives and memory probes
    **dict.fromkeys(
        ("software.ccl_ramp_mib", "software.collective_ramp_mib"),
        Retired(replaced_by="the bytes that link.bandwidth_gb_s carries in the ramp's time"),
    ),
    "software.ccl_pair_loss": Retired(replaced_by="software.collective_pair_loss, which steps now read too"),
    "software.collective_direct_steps": Retired(replaced_by="an all-to-all's two steps of software.collective_step_us"),
    **dict.fromkeys(
        ("software.collective_direct_ramp_us", "software.collective_direct_ramp_mib"),
        Retired(replaced_by="software.collective_direct_ramp_share of software.collective_ramp_us"),
    ),
    "software.bulk_stage_cycles": Retired(replaced_by="the queue of a block's stages for software.bulk_issue_cycles"),
    "software.bulk_tma_cycles": Retired(replaced_by="the set-up of a DMA transfer, dma.setup_ns"),
    **dict.fromkeys(
        ("software.bulk_tma_kib_cycles", "software.stream_kib_cycles"),
        Retired(
            replaced_by="the time of the bytes in a core's ports, dma.engine_gb_s and sram.scratchpad_bytes_per_cycle"
        ),
    ),
    # The NoC
    "software.burst_multicast_cycles": Retired("software.burst_write_cycles"),
    "software.burst_dram_read_cycles": Retired("software.burst_write_cycles"),
    "software.burst_dram_write_cycles": Retired("software.burst_write_cycles"),
    "software.burst_stateful_write_cycles": Retired(
        replaced_by="the address registers that a stateful loop does not load again, niu.address_cycles"
    ),
    "software.burst_stagger_cycles": Retired(
        replaced_by="the time that blocking takes to spread, niu.blocking_onset_cycles"
    ),
    "software.flow_posted_start_cycles": Retired("software.flow_issue_cycles"),
    **dict.fromkeys(
        ("software.burst_efficiency", "software.trace_efficiency", "software.trace_replay_efficiency"),
        Retired(
            replaced_by="the rates at which L1 feeds the NoC, niu.l1_read_efficiency and niu.l1_write_efficiency, "
            "and niu.packet_gap_cycles"
        ),
    ),
    "software.trace_dram_wait_share": Retired(replaced_by="the whole of dram.latency_ns on each route to DRAM"),
    "software.trace_end_cycles": Retired(
        replaced_by="the wait of the last packet for other routes, niu.drain_packets, and one trace_issue_cycles"
    ),
}
