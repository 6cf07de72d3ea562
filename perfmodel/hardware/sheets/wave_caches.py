"""The caches of a GPU whose template describes its SIMDs. Those of each core are the template's own."""

from perfmodel.components.cache import KIB
from perfmodel.core.errors import InputError
from perfmodel.hardware.sheets.draft import Draft, around
from perfmodel.hardware.sheets.on_chip import SHARED_LEVELS

LEAST_LEAD_OVER_DRAM = 1.5
_FURTHER_LEVEL = {"line_bytes": 64, "ways": 16, "latency_cycles": 350}
"""As the RX 6900 XT's Infinity Cache."""


def add_shared_caches(draft: Draft) -> None:
    """The L2 is built of like slices, so its rate grows with its size. A further level lies in front of the memory's
    channels, so its rate grows with theirs. Each outruns the DRAM by half at least.
    """
    sheet, like = draft.sheet, draft.like
    if sheet.memory is None or sheet.memory.bandwidth_gb_s is None or sheet.dram is None or like.dram is None:
        raise InputError(f"a chip like {draft.like_name} has caches in front of DRAM. Give it a memory that is DRAM.")
    dram_bytes_per_cycle = sheet.memory.bandwidth_gb_s / (sheet.die_count * sheet.clock_ghz)
    like_bits = float(like.dram.stacks * like.dram.stack_width_bits * like.dram.pin_rate_gbps)
    dram_growth = dram_bytes_per_cycle * 8 * float(draft.like_figures["compute.clock_ghz"].value) / like_bits
    lent = [name for name in SHARED_LEVELS if f"{name}.size_kib" in draft.figures]
    levels = lent if sheet.cache_mib is None else SHARED_LEVELS[: len(sheet.cache_mib)]
    draft.figures = {
        path: each for path, each in draft.figures.items() if path.split(".")[0] not in {*lent} - {*levels}
    }
    for place, name in enumerate(levels):
        size_path, rate_path = f"{name}.size_kib", f"{name}.bytes_per_cycle"
        if sheet.cache_mib is None:
            size_kib = draft[size_path] * dram_growth
            draft.assume(size_path, size_kib, around(size_kib, 2), f"as on {draft.like_name}, for its memory's rate")
        else:
            size_mib = sheet.cache_mib[place]
            draft.state(
                size_path, size_mib * KIB / sheet.die_count, "cache_mib", f"{size_mib:,g} MiB in all", factor=1.5
            )
        rate = LEAST_LEAD_OVER_DRAM * dram_bytes_per_cycle
        if name in lent:
            growth = dram_growth if place else draft[size_path] / float(draft.like_figures[size_path].value)
            rate = max(rate, draft[rate_path] * growth)
        else:
            for key, value in _FURTHER_LEVEL.items():
                draft.assume(f"{name}.{key}", value, None, "as the RX 6900 XT's Infinity Cache")
        draft.assume(rate_path, rate, around(rate, 1.4), f"scaled from {draft.like_name}, and ahead of the memory")
