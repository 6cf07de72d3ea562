"""The `bulk-read`, `stream` and `loaded-latency` workloads: microbenchmarks of the memory that kernels use."""

from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from perfmodel.components.cache import KIB
from perfmodel.components.dram import STREAMING_ACCESS_BYTES
from perfmodel.core.errors import InputError
from perfmodel.core.fields import choice, quantity
from perfmodel.core.numerics import larger
from perfmodel.hardware.chip import Chip
from perfmodel.operators.kinds import Launch
from perfmodel.operators.probes import LoadedRead, Streaming
from perfmodel.operators.program import Block, Program, Workload
from perfmodel.operators.roofline import dram_roofline_ns
from perfmodel.workloads.common import count, data_placement


def _streaming(demand: Streaming, launch: Launch, name: str, placement: str) -> Program:
    blocks = Block("call", {"launch": launch}), Block("kernel", {name: demand})
    return Program(blocks, rates={"bandwidth_gb_s": demand.size_bytes * 1e-9}, placement=placement)


class BulkRead(Workload):
    """Asynchronous copies from DRAM into the scratchpads, with a given number of bytes in flight.

    Each block keeps `stages` requests outstanding, and the data is cold. `engine/mappers/streams.py` has the equations.
    """

    name: ClassVar[str] = "bulk-read"
    work_kind: ClassVar[str] = "bulk-read"
    shape_arguments: ClassVar[tuple[str, ...]] = ("engine", "stages", "stage_bytes")

    stage_bytes: Array = count("bytes of one request")
    stages: Array = count("requests outstanding per block", default=1)
    blocks_per_sm: Array = count("blocks on each core", default=1)
    threads_per_block: Array = count("threads per block, which do not change the time", default=128)
    bytes_moved: Array = quantity("count", "bytes read in all", 1, 1e15, default=2**31)
    engine: str = choice("what issues the copies", ("cp_async", "tma"), default="cp_async")
    placement: str = data_placement()

    def lower(self, chip: Chip) -> Program:
        demand = Streaming(
            size_bytes=self.bytes_moved,
            mover="tma" if self.engine == "tma" else "cp_async",
            groups_per_core=self.blocks_per_sm,
            lanes=self.stages,
            element_bytes=self.stage_bytes,
        )
        return _streaming(demand, Launch(term="bulk_launch_us"), "transfer", self.placement)


class Stream(Workload):
    """One pass over arrays, in which each thread handles one element of each array and exits.

    It is one of many, so arrays that fit a memory level stay there. `engine/mappers/streams.py` has the equations.
    """

    name: ClassVar[str] = "stream"
    work_kind: ClassVar[str] = "stream"
    shape_arguments: ClassVar[tuple[str, ...]] = ("read_streams", "write_streams", "loads_per_thread")

    working_set_kib: Array = quantity("size", "all arrays together", 1e-3, 1e12, default=2**22)
    read_streams: Array = count("arrays read", least=0, default=1)
    write_streams: Array = count("arrays written", least=0, default=1)
    loads_per_thread: Array = count("loads per thread, if more than the arrays read (a stencil)", least=0, default=0)
    element_bytes: Array = count("bytes per thread and array", default=8)
    workgroup_size: Array = count("threads per workgroup", default=1024)
    intended_workgroups_per_cu: Array = count("workgroups on each core", default=2)
    placement: str = data_placement()
    lds_bytes: Array = count("bytes of LDS that a workgroup holds, to limit occupancy", least=0, default=0)
    passes_per_launch: Array = count("passes that share one launch", default=1)

    def lower(self, chip: Chip) -> Program:
        demand = Streaming(
            size_bytes=self.working_set_kib * KIB,
            mover="threads",
            groups_per_core=self.intended_workgroups_per_cu,
            lanes=self.workgroup_size,
            element_bytes=self.element_bytes,
            read_streams=self.read_streams,
            write_streams=self.write_streams,
            loads=larger(self.loads_per_thread, self.read_streams),
            lds_bytes=self.lds_bytes,
        )
        launch = Launch(term="stream_launch_us", share=1 / self.passes_per_launch)
        return _streaming(demand, launch, "transfer" if chip.issue is None else "kernel", self.placement)

    def check(self) -> None:
        if jnp.any(self.read_streams + self.write_streams == 0):
            raise InputError("read_streams and write_streams are both zero. Give at least one array.")


class LoadedLatency(Workload):
    """The latency of one read while other traffic loads the DRAM: a point of a bandwidth-latency curve.

    A load that the memory cannot sustain, in accesses of that size and with that share of reads, does not fit.
    """

    name: ClassVar[str] = "loaded-latency"
    takes_kernel_quality: ClassVar[bool] = False
    shape_arguments: ClassVar[tuple[str, ...]] = ("read_fraction",)

    bandwidth_gb_s: Array = quantity("rate", "other traffic", 0, 1e9)
    read_fraction: Array = quantity("shape", "share of that traffic that reads", 0, 1, default=1)
    placement: str = data_placement()
    access_bytes: Array = count("contiguous bytes of each of that traffic's accesses", default=STREAMING_ACCESS_BYTES)

    def lower(self, chip: Chip) -> Program:
        read = LoadedRead(self.bandwidth_gb_s, self.read_fraction, self.access_bytes)
        return Program((Block("read", {"read": read}),), placement=self.placement)

    def can_be_measured(self, chip: Chip, fits: Array) -> Array:
        """Up to the pin rate, so that a fit gains nothing by saturating before the rows that it finds hard."""
        return dram_roofline_ns(chip, self.bandwidth_gb_s) <= 1
