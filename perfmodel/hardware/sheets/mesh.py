"""The NoC of a chip from a data sheet whose template has one."""

import math

from perfmodel.components import dram, topology
from perfmodel.components.floorplan import Floorplan
from perfmodel.hardware import routes
from perfmodel.hardware.chip import QUANTITIES
from perfmodel.hardware.sheets.draft import Draft


def add_mesh(draft: Draft) -> None:
    """Keep the template's floorplan if the cores fit its tiles. Otherwise give each core a router of a square mesh.

    The flits are the template's, doubled until the NoC carries what the DRAM and the shared SRAM deliver.
    """
    cores, plan = draft["compute.cores"], draft.like.floorplan
    if plan is not None and draft.sheet.dram is not None and cores <= _core_tiles(plan):
        draft.floorplan = plan
    else:
        rows = math.ceil(math.sqrt(cores))
        for name, routers in (("rows", rows), ("columns", math.ceil(cores / rows))):
            draft.assume(f"noc.{name}", routers, (routers, 2 * routers), "a router for each core")
    draft.assume("noc.clock_ghz", draft.sheet.clock_ghz, None, "as the cores")
    flit_bytes, widest_bytes = draft["noc.flit_bytes"], QUANTITIES["noc.flit_bytes"].high
    while flit_bytes < widest_bytes and not _carries_the_memories(draft):
        flit_bytes *= 2
        note = "the least power of two that carries the memories' rates"
        draft.assume("noc.flit_bytes", flit_bytes, (flit_bytes / 2, 2 * flit_bytes), note)


def _core_tiles(plan: Floorplan) -> int:
    columns, rows = plan.live_lines
    return len(columns) * len(rows)


def _carries_the_memories(draft: Draft) -> bool:
    """A shared SRAM beside DRAM has an assumed rate, of which half is enough."""
    chip = draft.chip()
    assert chip.sram is not None
    shared_gb_s = 0.0 if chip.dram is not None and not chip.sram.shared_mib else float(chip.sram.shared_gb_s)
    if shared_gb_s * routes.spread_ns_per_byte(chip, topology.one()) > (1 if chip.dram is None else 2):
        return False
    if chip.dram is None:
        return True
    busy = routes.memory_path(chip, "local", dram.STREAMING_ACCESS_BYTES).busy_ns_per_byte
    return bool(busy["noc"] <= busy["dram"])
