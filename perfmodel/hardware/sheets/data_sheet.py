"""The figures that a vendor publishes about a chip. Rates are dense, and all but `die_mm2` are for the whole chip."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from perfmodel.components.compute import MATRIX_UNIT_BITS
from perfmodel.core.sourced_value import SourcedValue
from perfmodel.technology.catalogue import MemoryStandard

SRAM = "SRAM"


@dataclass(frozen=True)
class Memory:
    """The main memory. Without a `standard` it is SRAM, and its capacity includes the scratchpads."""

    standard: MemoryStandard | None
    capacity_gb: float
    bandwidth_gb_s: float | None = None
    stacks: int | None = None


@dataclass(frozen=True)
class DataSheet:
    """None stands for a figure that the sheet does not give."""

    name: str
    cores: int
    clock_ghz: float
    tflops: Mapping[str, float]
    """By matrix unit. That of fp16 also serves bf16."""
    description: str = ""
    like: str | None = None
    architecture: str | None = None
    process: str | None = None
    dies: int | None = None
    vector_tflops: float | None = None
    exponentials_per_cycle: float | None = None
    scratchpad_kib: float | None = None
    cache_mib: tuple[float, ...] | None = None
    """The levels that cores share, nearest first."""
    managed: bool | None = None
    """Whether the software decides what the last of them holds."""
    memory: Memory | None = None
    tdp_w: float | None = None
    link_gb_s: float | None = None
    link_topology: str | None = None
    host_gb_s: float | None = None
    devices_per_node: int | None = None
    network_gb_s: float | None = None
    d2d_gb_s: float | None = None
    die_mm2: float | None = None
    assumed: frozenset[str] = frozenset()
    """The keys whose figures are recalled or guessed, such as `clock_ghz` or `memory.stacks`."""
    derived: frozenset[str] = frozenset()
    """The keys whose figures were worked out from the others, such as the clock at which the peak rates hold."""
    source: str = "the data sheet"
    """Where the remaining figures were published."""
    decimal_sizes: tuple[str, ...] = ()
    """The keys whose sizes were written in kB, MB or GB, which vendors mostly use for KiB, MiB and GiB."""
    die_links: Mapping[str, SourcedValue] = field(default_factory=dict)
    """The template for what joins its dies, if it has several."""

    @property
    def die_count(self) -> int:
        return self.dies or 1

    @property
    def dram(self) -> MemoryStandard | None:
        return None if self.memory is None else self.memory.standard

    @property
    def core_ops_per_cycle(self) -> float:
        """16-bit matrix operations of one core. Without such a rate, the others count by their widths."""
        rates = {unit: 1e3 * tflops / (self.cores * self.clock_ghz) for unit, tflops in self.tflops.items()}
        return rates.get("fp16") or max(rate * MATRIX_UNIT_BITS[unit] / 16 for unit, rate in rates.items())

    def publishes(self, key: str) -> bool:
        return self.assumed.isdisjoint((key, key.partition(".")[0]))
