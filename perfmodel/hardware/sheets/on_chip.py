"""The shared memories and DMA engines of a chip from a data sheet. No sheet gives their rates.

Each rate is the other chip's for each core and cycle. It is raised where that would starve this chip's matrix units in
a large product, or hold back its DRAM: whoever built the chip will have balanced it at least so far.
"""

import math

from perfmodel.components import compute, dma, dram, sram
from perfmodel.components.cache import KIB
from perfmodel.components.sram import MIB
from perfmodel.hardware import die_area
from perfmodel.hardware.chip import CACHE_LEVELS, Chip, cache_levels
from perfmodel.hardware.chip_distance import die_ops_per_ns, shared_bytes
from perfmodel.hardware.machine import Machine
from perfmodel.hardware.sheets.data_sheet import DataSheet
from perfmodel.hardware.sheets.draft import Draft, around

SHARED_LEVELS = CACHE_LEVELS[2:]
"""The names of all shared levels but the last, which is [sram]."""
MANAGED_SCRATCHPAD_MIB = 1.0
"""No GPU's core has so much, and the accelerators among the presets have more."""
CACHE_WAYS = 16
LEAD_OVER_DRAM = (1.1, 2.0)
"""An on-chip path outruns the DRAM by at least the other chip's ratio, taken within these limits."""
WINDOWS_IN_FLIGHT = 5
"""Of bandwidth x idle latency. With so many, queueing costs a stream about 3% of the DRAM's rate."""
_HIT_CYCLES = 250
"""Of the nearest shared cache. A GPU's L2 takes 200 to 300."""
_LINE_BYTES = 128


def is_managed(sheet: DataSheet) -> bool | None:
    """Return whether software decides what the chip's memories hold, or None if the sheet does not show it."""
    if sheet.managed is not None or sheet.dram is None:
        return sheet.managed is not False
    return None if sheet.scratchpad_kib is None else sheet.scratchpad_kib >= MANAGED_SCRATCHPAD_MIB * KIB


def _is_managed(draft: Draft) -> bool:
    stated, like = is_managed(draft.sheet), draft.like.sram
    has_scratchpads = like is not None and like.cache_ways is None
    return has_scratchpads if stated is None else stated or (has_scratchpads and draft.sheet.managed is None)


def add_levels(draft: Draft) -> None:
    """Sizes and ways. Their rates stand at 1 until `add_rates` has seen the whole hierarchy."""
    sheet, dies = draft.sheet, draft.sheet.die_count
    sizes_mib = list(sheet.cache_mib or ())
    is_main_memory = sheet.memory is not None and sheet.dram is None
    for place, size_mib in enumerate(sizes_mib if is_main_memory else sizes_mib[:-1]):
        name, hit_cycles = SHARED_LEVELS[place], _HIT_CYCLES * (1 + place)
        draft.state(f"{name}.size_kib", size_mib * KIB / dies, "cache_mib", f"{size_mib:,g} MiB in all", factor=1.5)
        draft.assume(f"{name}.line_bytes", _LINE_BYTES, (64, 256), "as in most GPUs")
        draft.assume(f"{name}.ways", CACHE_WAYS, (8, 32), "as in most GPUs")
        draft.assume(f"{name}.latency_cycles", hit_cycles, around(hit_cycles, 2), "about a GPU's")
        draft.assume(f"{name}.bytes_per_cycle", 1, None, "")
    if sheet.memory is not None and is_main_memory:
        total_mib = sheet.memory.capacity_gb * 1e9 / MIB
        size_mib = max(total_mib - sheet.cores * draft["sram.scratchpad_mib"], 0)
        draft.state("sram.shared_mib", size_mib / dies, "memory.capacity", f"{total_mib:,g} MiB, less the scratchpads")
    elif sheet.cache_mib is not None:
        size_mib = sizes_mib[-1] if sizes_mib else 0
        draft.state("sram.shared_mib", size_mib / dies, "cache_mib", f"{size_mib:,g} MiB in all", factor=1.5)
    elif _is_managed(draft) and (sheet.scratchpad_kib is not None or not shared_bytes(draft.like)):
        draft.assume("sram.shared_mib", 0, None, "the sheet gives none, and the scratchpads are managed")
    else:
        ops_per_ns = draft.sheet.core_ops_per_cycle * sheet.cores * sheet.clock_ghz
        growth = math.sqrt(ops_per_ns / (float(draft.like.dies) * die_ops_per_ns(draft.like)))
        size_mib = shared_bytes(draft.like) / MIB * growth / dies
        note = f"that of {draft.like_name}, times the square root of the ratio of their matrix rates"
        draft.assume("sram.shared_mib", size_mib, around(size_mib, 4), note)
    draft.assume("sram.shared_gb_s", 1, None, "")
    if _is_managed(draft):
        for name in ("cache_ways", "shared_distinct_share", "shared_edge_width"):
            draft.figures.pop(f"sram.{name}", None)
    elif "sram.cache_ways" not in draft.figures:
        draft.assume("sram.cache_ways", CACHE_WAYS, (8, 32), "a cache that evicts, as in a GPU")
    draft.assume("dma.engines", draft["compute.cores"], None, "one for each core")
    for name in ("engine_gb_s", "in_flight_kib"):
        draft.assume(f"dma.{name}", 1, None, "")
    for name in ("setup_ns", "sync_ns"):
        if f"dma.{name}" not in draft.figures:
            draft.assume(f"dma.{name}", 0, None, "part of software.operator_us")


def add_rates(draft: Draft) -> None:
    chip, like, sheet = draft.chip(), draft.like, draft.sheet
    machine, like_machine, clock_ghz = Machine(chip), Machine(like), draft["compute.clock_ghz"]
    cores, like_cores = draft["compute.cores"], float(like_machine.units.cores)
    scale = cores * clock_ghz / (like_cores * float(like_machine.units.clock_ghz))
    memory_gb_s = 0.0 if sheet.memory is None else (sheet.memory.bandwidth_gb_s or 0.0) / sheet.die_count
    blocks_bytes = [machine.buffer_bytes, *(level.block_bytes for level in machine.levels)]
    feeding_gb_s = [_feeding_gb_s(chip, float(each)) for each in blocks_bytes]

    def balanced(lent_gb_s: float, like_gb_s: float, fed_gb_s: float, how: str) -> tuple[float, str]:
        lead = LEAD_OVER_DRAM[1] if like.dram is None else like_gb_s / float(dram.peak_gb_s(like.dram))
        return max(
            (lent_gb_s, how),
            (fed_gb_s, "what a large product needs to keep the matrix units busy"),
            (memory_gb_s * min(max(lead, LEAD_OVER_DRAM[0]), LEAD_OVER_DRAM[1]), "enough to stay ahead of the memory"),
            key=lambda option: round(math.log(max(option[0], 1e-9)), 3),
        )

    as_like = f"as on {draft.like_name} for each core and cycle"
    like_gb_s, nearest_gb_s = _nearest_shared_gb_s(like_machine), 0.0
    ports = [
        (level.name, fed) for level, fed in zip(machine.levels, feeding_gb_s, strict=False) if level.name != "multicast"
    ]
    for place, (name, fed_gb_s) in enumerate(ports):
        lent_gb_s, how = like_gb_s * scale, as_like
        if place:  # the further levels step down evenly, in proportion, towards the memory
            lent_gb_s = nearest_gb_s * (memory_gb_s / nearest_gb_s or 0.25) ** (place / len(ports))
            how = "between the nearest shared level's rate and the memory's"
        rate_gb_s, note = balanced(lent_gb_s, like_gb_s, fed_gb_s, how)
        nearest_gb_s = nearest_gb_s or rate_gb_s
        if name == "shared" and not draft["sram.shared_mib"] and sheet.dram is not None:
            draft.assume("sram.shared_gb_s", rate_gb_s, None, "there is no shared SRAM")
        elif name == "shared":
            draft.assume("sram.shared_gb_s", rate_gb_s, (max(rate_gb_s / 1.5, memory_gb_s), 2 * rate_gb_s), note)
        else:
            rate = rate_gb_s / clock_ghz
            draft.assume(f"{name}.bytes_per_cycle", rate, (max(rate / 1.5, memory_gb_s / clock_ghz), 2 * rate), note)
    if sheet.dram is None and memory_gb_s:
        draft.state("sram.shared_gb_s", memory_gb_s, "memory.bandwidth_gb_s")

    engines, like_dma_gb_s = draft["dma.engines"], 1 / float(dma.ns_per_byte(like_machine.loader))
    rate_gb_s, note = balanced(like_dma_gb_s * scale, like_dma_gb_s, feeding_gb_s[0], as_like)
    ends = max(rate_gb_s / 1.5, memory_gb_s) / engines, 2 * rate_gb_s / engines
    draft.assume("dma.engine_gb_s", rate_gb_s / engines, ends, note)
    latency_ns = 0.0 if chip.dram is None else float(dram.idle_latency_ns(chip.dram, chip.dram.burst_bytes))
    lent_bytes = float(dma.in_flight_bytes(like_machine.loader)) * cores / like_cores
    window_bytes, note = max(
        (min(lent_bytes, 2 * float(machine.prefetch_bytes)), f"as on {draft.like_name} for each core, if it has room"),
        (WINDOWS_IN_FLIGHT * memory_gb_s * latency_ns, "several times what the DRAM's rate and latency need"),
    )
    window_kib = window_bytes / engines / KIB
    draft.assume("dma.in_flight_kib", window_kib, around(window_kib, 2.5), note)
    _scale_other_rates(draft, like_gb_s)
    port, delivered = "sram.scratchpad_bytes_per_cycle", rate_gb_s / (cores * clock_ghz)
    note = "enough to take in what the DMA engines bring"
    if machine.operand_port_bytes is not None:
        operand_bytes = float(die_area.matrix_ops_per_cycle(chip) * compute.operand_bytes_per_op(machine.units))
        delivered, note = max((delivered, note), (2 * operand_bytes, "twice what the matrix unit takes"))
    if port in draft.figures and draft[port] < delivered:
        draft.assume(port, delivered, around(delivered, 2), note)


def _scale_other_rates(draft: Draft, like_shared_gb_s: float) -> None:
    """Any further rate of [sram] grows with the shared level's, or with the vector unit if it is for each cycle."""
    like_vector_ops = float(compute.vector_ops_per_cycle(Machine(draft.like).units))
    leaders = {
        "_gb_s": ("sram.shared_gb_s", like_shared_gb_s),
        "_per_cycle": ("compute.vector_ops_per_cycle", like_vector_ops),
    }
    for unit, (leader, like_value) in leaders.items():
        for path, figure in draft.like_figures.items():
            if path.startswith("sram.") and path.endswith(unit) and path != leader:
                rate = float(figure.value) * draft[leader] / like_value
                draft.assume(path, rate, around(rate, 2), f"in proportion to {leader}, as on {draft.like_name}")


def _feeding_gb_s(chip: Chip, block_bytes: float) -> float:
    """A square block of results with side s takes 4 s bytes of 16-bit operands for each 2 s^2 operations."""
    return 2 * die_ops_per_ns(chip) / float(sram.capacity(block_bytes).side)


def _nearest_shared_gb_s(machine: Machine) -> float:
    """Of one die. A chip with no level that all cores share is taken at its DMA engines' rate."""
    chip = machine.chip
    for level in cache_levels(chip).values():
        if level.shared_by_cores is None:
            return float(level.bytes_per_cycle * machine.units.clock_ghz)
    if chip.sram is not None and (chip.sram.shared_mib > 0 or chip.dram is None):
        return float(chip.sram.shared_gb_s)
    return 1 / float(dma.ns_per_byte(machine.loader))
