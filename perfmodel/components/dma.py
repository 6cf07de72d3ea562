"""A die's DMA engines."""

from jax import Array

from perfmodel.core.fields import quantity
from perfmodel.core.part import Part


class Dma(Part):
    """A transfer is split over all engines, which are set up side by side."""

    engines: Array = quantity("count", "DMA engines per die", 1, 2**16)
    engine_gb_s: Array = quantity("rate", "DMA engines", 1e-3, 1e7)
    in_flight_kib: Array = quantity("size", "in-flight window per DMA engine", 1e-3, 1e7)
    setup_ns: Array = quantity("delay", "DMA set-up", 0, 1e7)
    sync_ns: Array = quantity("delay", "synchronisation between dies", 0, 1e7)
    task_weight: Array | None = quantity(
        "shape", "QoS weight of Task DMA, against 1 for Neural DMA", 1e-3, 1e3, default=None
    )
    queued_calls: Array | None = quantity("count", "calls that the device accepts at once", 1, 2**10, default=None)


def ns_per_byte(dma: Dma) -> Array:
    """1 / (engines x the rate of one)."""
    return 1 / (dma.engines * dma.engine_gb_s)


def in_flight_bytes(dma: Dma) -> Array:
    """Bytes that the engines can have requested but not yet received."""
    return dma.engines * dma.in_flight_kib * 1024
