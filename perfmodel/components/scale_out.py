"""The network between nodes: InfiniBand, RoCE and the like."""

from jax import Array

from perfmodel.core.fields import quantity
from perfmodel.core.numerics import Scalar, larger, smaller
from perfmodel.core.part import Part


class ScaleOut(Part):
    """A node is the devices that `link` joins. Each device has a port of its own into a network that does
    not block, and that carries its traffic while the link does.
    """

    devices_per_node: Array = quantity("count", "devices in a node", 1, 2**16)
    bandwidth_gb_s: Array = quantity("rate", "network ports", 1e-3, 1e8)
    """Of each device, each way."""
    latency_us: Array = quantity("delay", "network latency", 0, 1e6, default=5)
    """Of one step of a collective, with its software."""
    message_ns: Array = quantity("delay", "start of each network message", 0, 1e7, default=100)
    efficiency: Array = quantity("efficiency", "network efficiency", 1e-3, 1, default=0.9)


def devices_in_a_node(network: ScaleOut, devices: Scalar, stride: Scalar = 1.0) -> Array:
    """Return how many of a group's devices share a node, where its members are `stride` devices apart."""
    return smaller(devices, larger(network.devices_per_node / stride, 1.0))
