"""Maps collectives between devices and nodes, alone or inside a step."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from perfmodel.components.link import group_gb_s, ring_ways
from perfmodel.components.scale_out import ScaleOut, devices_in_a_node
from perfmodel.core.numerics import Scalar, indicator, larger, smaller
from perfmodel.engine.demand import Flow, Mapped, Use
from perfmodel.hardware.chip import Chip, component_of
from perfmodel.hardware.machine import Machine
from perfmodel.operators.kinds import Collective, DeviceTransfer, ExpertExchange

MOST_DIRECT_DEVICES = 8
"""The most that any table has. Beyond it the ramp grows no further."""
DIRECT_STEPS = 2
"""In an all-to-all, the receivers say that they are ready, and then all data goes at once."""


class _Shares(NamedTuple):
    """Of a collective's buffer, what each device sends."""

    on_link: Scalar
    on_network: Scalar
    local_devices: Scalar
    port_share: Scalar
    """The part of a device's links that leads to the group's others."""
    ways: Scalar
    """The directions in which the steps go round at once."""


def _ring_steps(op: str, devices: Scalar) -> Scalar:
    return (2 if op == "all_reduce" else 1) * (devices - 1)


def _shares(chip: Chip, op: str, devices: Scalar, stride: Scalar) -> _Shares:
    """Without a network, the node is as large as the work."""
    link, network = component_of(chip, "link", "work on several devices"), chip.network
    local = devices if network is None else devices_in_a_node(network, devices, stride)
    node_devices = devices * stride if network is None else network.devices_per_node
    port_share = group_gb_s(link, local, node_devices, stride, direct=op == "alltoall") / link.bandwidth_gb_s
    ways = ring_ways(link, local, node_devices, stride)
    if op == "alltoall":
        return _Shares((local - 1) / devices, 1 - local / devices, local, port_share, ways)
    return _Shares(_ring_steps(op, local) / local, _ring_steps(op, devices / local) / devices, local, port_share, ways)


def _sending(sent: list[Use], ramp: tuple[Use, ...], wait_us: Scalar, least: list[Use]) -> Mapped:
    return Mapped((Flow("send", ramp, tuple(sent)), Flow("sync", (Use("delay", wait_us, "latency"),))), tuple(least))


def map_collective(machine: Machine, sent: Collective) -> Mapped:
    """Each of a node's n devices sends v = size (n - 1) / n bytes in n - 1 steps of a ring, and twice that in an
    all-reduce (Patarasuk and Yuan, 2009). One device pays nothing. Over links of rate B, as their topology allows,

        transfer = v / (B x efficiency x (1 - 2 pair_loss / n)) + (n / 4)^e / (1 / ramp + B / (passes x size))
        synchronisation = start + steps x step

    The loss among few devices and the ramp are empirical. Short messages take protocols that waste bandwidth, until
    that would cost more than to fill the pipeline of the efficient one, which takes `ramp`. The waste grows with n
    where they go to every device directly. An all-to-all always does, in two steps, unless it must hop along a line or
    a ring of links. A closed ring takes its steps both ways at once. The DRAM is taken to keep up.

    Among N nodes, each device also runs the collective on its n-th of the buffer with its peers in the others, in the
    log2 N steps of a tree. In an all-to-all it sends a message to every other device. The two levels work side by
    side, but a device whose one link also leads to its host reaches the network's port over that link. No
    measurement stands behind the rings between nodes.
    """
    (op, size_bytes, devices, stride, standalone), chip, software = sent, machine.chip, machine.chip.software
    step_us, efficiency, ramp_us, ramp_exponent = (
        getattr(software, f"{'collective' if standalone else 'ccl'}_{name}")
        for name in ("step_us", "efficiency", "ramp_us", "ramp_exponent")
    )
    on_link, on_network, local, port_share, ways = _shares(chip, op, devices, stride)
    steps, several = _ring_steps(op, local) / ways, indicator(devices - 1)
    link = component_of(chip, "link", "a collective")
    is_only_link = link.host_gb_s is None
    linked = devices if is_only_link else local
    efficiency *= 1 - software.collective_pair_loss * indicator(linked - 1) * 2 / larger(linked, 2.0)
    least = [Use("link", size_bytes * on_link / port_share)]
    busy = [Use("link", (least[0].amount + size_bytes * on_network * is_only_link) / efficiency)]
    ramp_bytes = ramp_us * 1e3 * link.bandwidth_gb_s
    if op == "alltoall":
        steps = steps if link.topology in ("line", "ring") else several * DIRECT_STEPS
        size_share = size_bytes / (size_bytes + software.collective_direct_ramp_bytes)
        ramp_bytes *= several * software.collective_direct_ramp_share * size_share
    else:
        wasted_bytes = software.collective_short_passes * size_bytes / port_share
        ramp_bytes *= several * wasted_bytes / larger(wasted_bytes + ramp_bytes, 1e-9)
        ramp_bytes *= jnp.exp(ramp_exponent * jnp.log(smaller(devices, MOST_DIRECT_DEVICES) / 4))
    wait_us = steps * step_us if standalone else several * software.ccl_launch_us + steps * step_us
    if (network := chip.network) is not None:
        least.append(Use("network", size_bytes * on_network))
        busy.append(Use("network", least[1].amount / network.efficiency))
        tree_us = _ring_steps(op, 2.0) * jnp.log2(devices / local) * network.latency_us
        wait_us += _direct_wait_us(network, devices - local) if op == "alltoall" else tree_us
    return _sending(busy, (Use("link", ramp_bytes, "latency"),), wait_us, least)


def _direct_wait_us(network: ScaleOut, far_devices: Scalar) -> Scalar:
    return indicator(far_devices) * network.latency_us + far_devices * network.message_ns * 1e-3


def map_expert_exchange(machine: Machine, sent: ExpertExchange) -> Mapped:
    """Each token goes to the devices of its k experts, which are drawn at random, or its results come back from them.

    A token reaches r(p) = p (1 - (1 - 1 / p)^k) of p places. A library that merges its copies sends r(devices) of them
    over the link and r(nodes) over the network, less those that stay. One that does not sends a copy for each expert.
    `exchange_merged_share` lies between the two.

        time = transfers + tokens x exchange_token_ns + start + exchange_us + devices x exchange_device_ns

    Combining also makes `exchange_combine_passes` over the results, at the DRAM's pin rate. The terms are empirical.
    The roofline sends one copy of each token to every other device of its node, and to every other node.
    """
    (tokens, row_bytes, top_k, devices, combines), chip, software = sent, machine.chip, machine.chip.software
    size_bytes, several = tokens * row_bytes, indicator(devices - 1)
    on_link, on_network, local, port_share, _ = _shares(chip, "alltoall", devices, 1.0)

    def copies(places: Scalar, unmerged_share: Scalar) -> Scalar:
        unmerged = top_k * unmerged_share
        return unmerged + software.exchange_merged_share * (_others_reached(places, top_k) - unmerged)

    usable_share = port_share * software.ccl_efficiency * software.exchange_efficiency
    busy = [Use("link", size_bytes * indicator(local - 1) * copies(devices, on_link) / usable_share)]
    in_node = _others_reached(devices, top_k) * (local - 1) / larger(devices - 1, 1.0)
    least = [Use("link", size_bytes * in_node / port_share)]
    wait_us = software.ccl_launch_us + DIRECT_STEPS * software.ccl_step_us + software.exchange_us
    wait_us += (devices * software.exchange_device_ns + tokens * software.exchange_token_ns) * 1e-3
    if (network := chip.network) is not None:
        busy.append(Use("network", size_bytes * copies(devices / local, on_network) / network.efficiency))
        least.append(Use("network", size_bytes * _others_reached(devices / local, top_k)))
        wait_us += _direct_wait_us(network, devices - local)
    summing = Use("dram_pins", several * software.exchange_combine_passes * size_bytes, "latency")
    return _sending(busy, (summing,) * (combines and chip.dram is not None), several * wait_us, least)


def _others_reached(places: Scalar, top_k: Scalar) -> Array:
    return (places - 1) * (1 - jnp.exp(top_k * jnp.log(larger(1 - 1 / places, 1e-9))))


def map_device_transfer(machine: Machine, sent: DeviceTransfer) -> Mapped:
    chip, (size_bytes, devices) = machine.chip, sent
    link, network = component_of(chip, "link", "a transfer"), chip.network
    node_devices = devices if network is None else network.devices_per_node
    port_share = group_gb_s(link, 2.0, node_devices, direct=False) / link.bandwidth_gb_s
    is_far = indicator(devices - node_devices)
    on_link = (1 - is_far) / port_share + is_far * (link.host_gb_s is None)
    busy = [Use("link", size_bytes * on_link / chip.software.ccl_efficiency)]
    if network is None:
        return _sending(busy, (), 0.0, [])
    return _sending(
        [*busy, Use("network", is_far * size_bytes / network.efficiency)], (), is_far * network.latency_us, []
    )
