"""The link between devices of one node: NVLink, PCIe and the like."""

from jax import Array

from perfmodel.components.fields import quantity
from perfmodel.components.part import Part


class Link(Part):
    """A whole device's ports into a switch that does not block. Its latency is part of the software's step time."""

    bandwidth_gb_s: Array = quantity("rate", "links between devices", 1e-3, 1e8)
    host_gb_s: Array | None = quantity("rate", "link to the host, if it is another", 1e-3, 1e8, default=None)
