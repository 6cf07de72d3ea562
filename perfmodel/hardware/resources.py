"""A machine as one list of resources, each with the time that a unit of work holds it."""

from perfmodel.components import dram, ucie
from perfmodel.core.numerics import Scalar, materialise
from perfmodel.hardware import routes
from perfmodel.hardware.chip import cache_levels
from perfmodel.hardware.machine import Machine

Resource = dict[str, Scalar]
"""The ns for which one unit of work holds each part that it passes, by the part's name in a prediction's
`utilization`. The name is empty where the work itself says what it holds."""


def resources_of(machine: Machine) -> dict[str, Resource]:
    """Return those that the chip has, from the host inwards. All instances of each are taken to work at once.

    | Resource | Unit of work |
    |---|---|
    | `delay` | A microsecond that the software or a user's component states |
    | `host_link`, `link`, `network` | A byte |
    | `core`, `noc` | A cycle |
    | `vector`, `exponential` | An operation |
    | `scratchpad`, each of `Machine.levels`, `dma`, `dram_pins` | A byte |
    | `transfer` | The wait for the first byte of a DMA transfer from DRAM |
    | `d2d`, `d2d_crossing` | A byte on the wires; the latency of one link |

    The way to DRAM depends on the size of the accesses, so `Machine.memory_path` gives it.
    """
    chip, found = machine.chip, dict[str, Resource](delay={"": 1e3})
    if (link := chip.link) is not None:
        found["host_link"] = {"link": 1 / (link.bandwidth_gb_s if link.host_gb_s is None else link.host_gb_s)}
        found["link"] = {"link": 1 / link.bandwidth_gb_s}
    if chip.network is not None:
        found["network"] = {"network": 1 / chip.network.bandwidth_gb_s}
    if chip.compute is not None:
        found |= _of_the_cores(machine)
    if chip.noc is not None:
        found["noc"] = {"noc": 1 / chip.noc.clock_ghz}
    if chip.d2d is not None:
        found["d2d"] = {"d2d": ucie.wire_ns_per_byte(chip.d2d)}
        found["d2d_crossing"] = {"latency": ucie.latency_ns(chip.d2d)}
    if chip.dram is not None:
        found["dram_pins"] = {"dram": 1 / dram.peak_gb_s(chip.dram)}
    return found


def _of_the_cores(machine: Machine) -> dict[str, Resource]:
    chip, units = machine.chip, machine.units
    cycle_ns = materialise(1 / units.clock_ghz)
    found = dict[str, Resource](core={"": cycle_ns})
    if units.vector_ops_per_cycle is not None:
        found["vector"] = {"vector": materialise(cycle_ns / (units.cores * units.vector_ops_per_cycle))}
    if units.exponentials_per_cycle is not None:
        found["exponential"] = {"transcendental": cycle_ns / (units.cores * units.exponentials_per_cycle)}
    if chip.sram is None and not cache_levels(chip):
        return found
    if chip.sram is not None:
        rate, part = chip.sram.scratchpad_bytes_per_cycle, "sram" if chip.sram.cache_ways is None else "cache"
        found["scratchpad"] = {} if rate is None else {part: cycle_ns / (units.cores * rate)}
    found |= {level.name: level.busy_ns_per_byte for level in machine.levels}
    if chip.dma is not None:
        found["dma"] = {"dma": 1 / (machine.loader.engines * chip.dma.engine_gb_s)}
    if chip.dram is not None and (chip.dma is not None or cache_levels(chip)):
        round_trip_ns = routes.memory_path(chip, machine.placement, dram.STREAMING_ACCESS_BYTES).round_trip_ns
        found["transfer"] = {"latency": machine.loader.setup_ns + round_trip_ns}
    return found
