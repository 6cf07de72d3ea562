"""Which hardware parameters an architect chooses, and which a technology or a protocol fixes.

More of a design choice costs area or money. A property has no price, so a study that varies one learns what it is
worth, and not what to build.
"""

from perfmodel.components.compute import MATRIX_UNIT_BITS
from perfmodel.core.fields import specs
from perfmodel.hardware.chip import CACHE_LEVELS, COMPONENTS

_CACHES = (*CACHE_LEVELS, "scalar_cache", "instruction_cache")
_MATRIX_RATES = " ".join(f"{unit}_ops_per_cycle" for unit in MATRIX_UNIT_BITS)
_MATRIX_INSTRUCTIONS = " ".join(f"matrix_{unit}_ops_per_cycle" for unit in (*MATRIX_UNIT_BITS, "fp64"))

_CHOSEN = {
    "compute": f"cores clock_ghz tile_m tile_n tile_k vector_ops_per_cycle exponentials_per_cycle {_MATRIX_RATES}",
    "sram": "scratchpad_mib shared_mib shared_gb_s multicast_cores cache_ways scratchpad_bytes_per_cycle",
    "dma": "engines engine_gb_s in_flight_kib",
    "dram": "stacks pin_rate_gbps stack_capacity_gb queue_bursts",
    "noc": "columns rows clock_ghz flit_bytes virtual_channels buffer_flits",
    "d2d": "modules lanes lane_rate_gbps credit_kib",
    "io_die": "link_gb_s",
    "link": "bandwidth_gb_s host_gb_s",
    "network": "devices_per_node bandwidth_gb_s",
    "issue": f"simds lanes vliw_slots dual_issue texture_bytes_per_cycle {_MATRIX_INSTRUCTIONS}",
    "occupancy": "wave_slots vgpr_kib barriers workgroups_per_cycle sgprs",
    "lds": "size_kib banks",
    "tlb": "reach_mib",
    "power": "limit_w",
    **dict.fromkeys(_CACHES, "size_kib ways bytes_per_cycle banks lines_per_cycle"),
}
_FIXED = {
    "the process and the circuits": {
        "compute": "tile_fill_cycles",
        "sram": "scratchpad_latency_cycles shared_latency_cycles shared_far_latency_cycles shared_distinct_share "
        "shared_edge_width",
        "dma": "setup_ns sync_ns",
        "io_die": "latency_ns count cache_share",
        "noc": "hop_cycles port_cycles",
        "niu": " ".join(specs(COMPONENTS["niu"])),
        "d2d": "stack_latency_ns bit_error_rate supply_v",
        "issue": "cadence_cycles vector_latency_cycles scalar_latency_cycles packed_cycles transcendental_cycles "
        "transcendental_slot_cycles transcendental_latency_cycles int_multiply_cycles int_multiply_latency_cycles "
        "int64_cycles int64_latency_cycles fp64_cycles fp64_latency_cycles jump_cycles texture_latency_cycles "
        "contention matrix_hold_cycles",
        "occupancy": "wave_start_cycles turnover_cycles",
        "lds": "latency_cycles",
        "tlb": "miss_cycles",
        **dict.fromkeys(_CACHES, "latency_cycles edge_width write_cost idle_cycles foreign_gb_s"),
    },
    "the memory's standard and its controller": {
        "dram": "stack_width_bits enabled_share channels banks burst_bytes row_bytes latency_ns row_miss_ns "
        "row_cycle_ns activate_window_ns queue_ns refresh_ns refresh_interval_ns refresh_stall_share turnaround_loss "
        "efficiency bank_groups group_gap_ns interleave_bytes",
    },
    "a protocol": {
        "dma": "task_weight queued_calls",
        "link": "neighbour_gb_s",
        "network": "latency_us message_ns efficiency",
        "noc": "packet_flits header_flits wraparound",
        "d2d": "burst_bytes data_overhead request_bytes response_bytes",
    },
    "the architecture that its programs rely on": {
        "compute": "short_tile_m fp16_passes",
        "issue": "wave_size",
        "occupancy": "vgpr_granule wave_vgprs wgp_cores sgpr_granule",
        "lds": "workgroup_kib granule_bytes",
        "tlb": "page_kib",
        **dict.fromkeys(_CACHES, "line_bytes shared_by_cores holds_writes"),
    },
}


def _paths(names_by_component: dict[str, str]) -> list[str]:
    return [f"{component}.{name}" for component, names in names_by_component.items() for name in names.split()]


DESIGN_CHOICES = frozenset({"dies", *_paths(_CHOSEN)})
PROPERTIES = {path: owner for owner, names in _FIXED.items() for path in _paths(names)}
"""Each other numeric parameter of the hardware, with what fixes it."""

_POWERS_OF_TWO = {
    "noc": "flit_bytes buffer_flits virtual_channels packet_flits",
    "dram": "stack_width_bits channels burst_bytes row_bytes queue_bursts interleave_bytes",
    "d2d": "lanes burst_bytes",
    "sram": "cache_ways scratchpad_bytes_per_cycle",
    "issue": "lanes wave_size texture_bytes_per_cycle",
    "lds": "banks",
    **dict.fromkeys(_CACHES, "ways line_bytes banks"),
}
_ALSO_HALFWAY = {
    "compute": f"tile_m tile_n tile_k short_tile_m vector_ops_per_cycle exponentials_per_cycle {_MATRIX_RATES}",
    "issue": _MATRIX_INSTRUCTIONS,
}
MODEL_WIDTH_STEP, WIDEST_MODEL = 128, 2**22
_FACTORS = dict.fromkeys(_paths(_POWERS_OF_TWO), (2,)) | dict.fromkeys(_paths(_ALSO_HALFWAY), (2, 3))


def natural_values(path: str, low: float, high: float) -> tuple[float, ...] | None:
    """Return those of a range that designers build, or None if any value will do.

    Widths are powers of two. The sides and the rate of an array may also be three times one. A language model's
    widths are multiples of 128.

    >>> natural_values("compute.tile_m", 20, 100)
    (24.0, 32.0, 48.0, 64.0, 96.0)
    """
    if path.startswith("workload.") and path.endswith((".hidden", ".intermediate")) and high <= WIDEST_MODEL:
        return tuple(float(each) for each in range(0, int(high) + 1, MODEL_WIDTH_STEP) if each >= max(low, 1))
    if path not in _FACTORS:
        return None
    values = {1.0, *(float(factor << shift) for factor in _FACTORS[path] for shift in range(48))}
    return tuple(sorted(each for each in values if low <= each <= high))
