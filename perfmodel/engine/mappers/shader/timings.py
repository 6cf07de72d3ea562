"""What each kind of instruction takes on one chip, given where its data lies."""

from collections.abc import Mapping

from perfmodel.components import cache, issue, lds, matrix_core
from perfmodel.components.issue import Timing
from perfmodel.components.occupancy import Pool
from perfmodel.core.numerics import Scalar, larger
from perfmodel.engine.mappers.hierarchy import Hierarchy
from perfmodel.operators.probes import swept
from perfmodel.operators.shader.code import LOADS, Kind
from perfmodel.operators.shader.launches import Addressing

CONTIGUOUS = Addressing()


class Timer:
    def __init__(self, pool: Pool, hierarchy: Hierarchy, addressing: Addressing = CONTIGUOUS) -> None:
        self._pool, self._hierarchy, self._addressing = pool, hierarchy, addressing
        self._lanes = pool.needs.wave_size

    def timing(self, kind: Kind, constant_bytes: Scalar = 0.0) -> Timing:
        """Scalar loads read from `constant_bytes` in all."""
        rules, (_, lds_stride_bytes, lds_conflicts) = self._pool.issue, self._addressing
        if kind.matrix:
            return matrix_core.matrix_timing(rules, kind.matrix)
        match kind.name:
            case "end":
                return Timing(0.0, 0.0, {})
            case "control" | "barrier":
                return Timing(rules.cadence_cycles * kind.parts, 0.0, {})
            case "scalar":
                return issue.scalar_timing(rules)
            case "carry":
                return issue.vector_timing(rules, "vector", self._lanes)._replace(latency=rules.scalar_latency_cycles)
            case "jump":
                return issue.scalar_timing(rules)._replace(slot=larger(rules.jump_cycles, rules.cadence_cycles))
            case "scalar_load":
                level = self._hierarchy.chip.scalar_cache or self._pool.first_cache
                alu, port_cycles = issue.scalar_timing(rules), kind.lane_bytes / level.bytes_per_cycle
                latency = level.latency_cycles + self._miss_cycles(level, constant_bytes) + port_cycles
                return Timing(alu.slot, latency, alu.busy | {"scalar_cache": self._as_own(level, port_cycles)})
            case "lds":
                cycles = lds.access_cycles(self._pool.lds, self._lanes, kind.lane_bytes, lds_stride_bytes)
                busy: dict[str, Scalar] = {"lds": kind.parts * lds_conflicts * cycles}
                return issue.memory_timing(rules, self._lanes, self._pool.lds.latency_cycles, busy)
            case "load" | "sample" | "store" | "atomic":
                return self.vector_memory(kind.name, kind.lane_bytes)
            case _:
                return issue.vector_timing(rules, kind.name, self._lanes)

    def vector_memory(self, name: str, lane_bytes: Scalar) -> Timing:
        rules, level, stride_bytes = self._pool.issue, self._pool.first_cache, self._addressing.stride_bytes
        busy = {"cache": self._as_own(level, cache.access_cycles(level, self._lanes, lane_bytes, stride_bytes))}
        if name not in LOADS:
            return issue.memory_timing(rules, self._lanes, self._hierarchy.store_cycles(), busy)
        latency = self._hierarchy.load_cycles(self._lanes * (lane_bytes if stride_bytes is None else stride_bytes))
        if name == "sample":
            busy["texture"] = issue.texture_cycles(rules, self._lanes)
            latency += rules.texture_latency_cycles
        return issue.memory_timing(rules, self._lanes, latency, busy)

    def fetch(self, code_bytes: Scalar, run_bytes: Scalar) -> Timing:
        """What a wave waits to fetch `run_bytes` of instructions after a start or a barrier. Nothing hides a miss."""
        level = self._hierarchy.chip.instruction_cache
        if level is None:
            return Timing(0.0, 0.0, {})
        miss_cycles = self._miss_cycles(level, code_bytes) + cache.miss_share(level, code_bytes) * level.latency_cycles
        waiting = level.latency_cycles + run_bytes / level.line_bytes * miss_cycles
        return Timing(0.0, waiting, {"instruction_cache": self._as_own(level, run_bytes / level.bytes_per_cycle)})

    def _miss_cycles(self, level: cache.Cache, size_bytes: Scalar) -> Scalar:
        """The mean wait beyond a hit, for a cache that stands beside the first level and misses into the second."""
        machine = self._hierarchy.machine
        further = Hierarchy(machine, swept(size_bytes, machine.units.cores), past_first=True)
        beyond = further.load_cycles(level.line_bytes)
        return cache.miss_share(level, size_bytes) * larger(beyond - level.latency_cycles, 0.0)

    def _as_own(self, level: cache.Cache, cycles: Scalar) -> Scalar:
        """The time of a cache that several cores share, as that of a unit in each of them."""
        return cycles * cache.sharers(level, self._hierarchy.machine.units.cores)


def busy_cycles(timings: Mapping[Kind, Timing], counts: Mapping[Kind, Scalar]) -> dict[str, Scalar]:
    """How long so many instructions of each kind hold each unit."""
    busy: dict[str, Scalar] = {"vector": 0.0, "cache": 0.0}
    for kind, count in counts.items():
        for unit, cycles in timings[kind].busy.items():
            busy[unit] = busy.get(unit, 0.0) + count * cycles
    return busy
