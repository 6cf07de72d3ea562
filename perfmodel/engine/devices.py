"""Collectives between devices and nodes, alone or inside a step."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from perfmodel.chips.chip import Chip, component_of
from perfmodel.components.link import group_gb_s
from perfmodel.components.numerics import Scalar, indicator, larger, largest, smaller
from perfmodel.components.scale_out import ScaleOut, devices_in_a_node
from perfmodel.engine.program import Block, Command, Program, Stage, launch
from perfmodel.operators.kinds import Collective, ExpertExchange

MOST_DIRECT_DEVICES = 8
"""The most that any table has. Beyond it the ramp grows no further."""
SHORT_PROTOCOL_PASSES = 2
"""What a short message loses, in crossings of the link by the whole buffer. It is empirical."""
DIRECT_STEPS = 2
"""In an all-to-all, the receivers say that they are ready, and then all data goes at once."""
DIRECT_RAMP_SHARE, DIRECT_RAMP_BYTES = 0.4, 2**16
"""An all-to-all's part of the ramp, and the size that costs half of it. Both are empirical, from NCCL on two GPUs."""


class Library(NamedTuple):
    """The software terms of one library of collectives."""

    step_us: Scalar
    efficiency: Scalar
    ramp_us: Scalar
    ramp_exponent: Scalar


def ring_steps(op: str, devices: Scalar) -> Scalar:
    return (2 if op == "all_reduce" else 1) * (devices - 1)


class _Shares(NamedTuple):
    """Of a collective's buffer, what each device sends."""

    on_link: Scalar
    on_network: Scalar
    local_devices: Scalar
    link_gb_s: Scalar
    """The part of a device's links that leads to the group's others."""


def _shares(chip: Chip, op: str, devices: Scalar, stride: Scalar) -> _Shares:
    """Without a network, the node is as large as the work."""
    link, network = component_of(chip, "link", "work on several devices"), chip.network
    local = devices if network is None else devices_in_a_node(network, devices, stride)
    node_devices = devices * stride if network is None else network.devices_per_node
    link_gb_s = group_gb_s(link, local, node_devices, stride, direct=op == "alltoall")
    if op == "alltoall":
        return _Shares((local - 1) / devices, 1 - local / devices, local, link_gb_s)
    return _Shares(ring_steps(op, local) / local, ring_steps(op, devices / local) / devices, local, link_gb_s)


def collective(chip: Chip, library: Library, sent: Collective, start_us: Scalar) -> Stage:
    """Each of a node's n devices sends v = size (n - 1) / n bytes in n - 1 steps of a ring, and twice that in an
    all-reduce (Patarasuk and Yuan, 2009). One device pays nothing. Over links of rate B, as their topology allows,

        transfer = v / (B x efficiency x (1 - 2 pair_loss / n)) + (n / 4)^e / (1 / ramp + B / (2 size))
        synchronisation = start + steps x step

    The loss among few devices and the ramp are empirical. Short messages take protocols that waste bandwidth, until
    that would cost more than to fill the pipeline of the efficient one, which takes `ramp`. The waste grows with n
    where they go to every device directly. An all-to-all always does, in two steps. The DRAM is taken to keep up.

    Among N nodes, each device also runs the collective on its n-th of the buffer with its peers in the others, in the
    log2 N steps of a tree. In an all-to-all it sends a message to every other device. The slower of the two levels
    sets the transfer's time. No measurement stands behind the rings between nodes.
    """
    op, size_bytes, devices, stride = sent
    on_link, on_network, local, link_gb_s = _shares(chip, op, devices, stride)
    steps, several, ramp_ns = ring_steps(op, local), indicator(devices - 1), library.ramp_us * 1e3
    efficiency = library.efficiency * (
        1 - chip.software.collective_pair_loss * indicator(local - 1) * 2 / larger(local, 2.0)
    )
    busy_ns = {"link": size_bytes * on_link / (link_gb_s * efficiency)}
    if op == "alltoall":
        steps = several * DIRECT_STEPS
        ramp_ns *= several * DIRECT_RAMP_SHARE * size_bytes / (size_bytes + DIRECT_RAMP_BYTES)
    else:
        wasted_ns = SHORT_PROTOCOL_PASSES * size_bytes / link_gb_s
        ramp_ns *= several * wasted_ns / larger(wasted_ns + ramp_ns, 1e-9)
        ramp_ns *= jnp.exp(library.ramp_exponent * jnp.log(smaller(devices, MOST_DIRECT_DEVICES) / 4))
    wait_ns = (several * start_us + steps * library.step_us) * 1e3
    if (network := chip.network) is not None:
        busy_ns["network"] = size_bytes * on_network / (network.bandwidth_gb_s * network.efficiency)
        tree_ns = ring_steps(op, 2.0) * jnp.log2(devices / local) * network.latency_us * 1e3
        wait_ns += _direct_wait_ns(network, devices - local) if op == "alltoall" else tree_ns
    return Stage(
        send=Command(largest(*busy_ns.values()) + ramp_ns, busy_ns | {"latency": ramp_ns}),
        sync=Command(wait_ns, {"latency": wait_ns}),
    )


def _direct_wait_ns(network: ScaleOut, far_devices: Scalar) -> Scalar:
    return indicator(far_devices) * network.latency_us * 1e3 + far_devices * network.message_ns


def expert_exchange(chip: Chip, sent: ExpertExchange, dram_ns_per_byte: Scalar) -> Stage:
    """Each token goes to the devices of its k experts, which are drawn at random, or its results come back from them.

    A token reaches r(p) = p (1 - (1 - 1 / p)^k) of p places. A library that merges its copies sends r(devices) of them
    over the link and r(nodes) over the network, less those that stay. One that does not sends a copy for each expert.
    `exchange_merged_share` lies between the two.

        time = slower transfer + tokens x exchange_token_ns + start + exchange_us + devices x exchange_device_ns

    Combining also makes `exchange_combine_passes` over the results. The terms are empirical.
    """
    (tokens, row_bytes, top_k, devices, combines), software = sent, chip.software
    several = indicator(devices - 1)
    on_link, on_network, local, peak_gb_s = _shares(chip, "alltoall", devices, 1.0)

    def copies(places: Scalar, unmerged_share: Scalar) -> Scalar:
        unmerged = top_k * unmerged_share
        return unmerged + software.exchange_merged_share * (_others_reached(places, top_k) - unmerged)

    link_gb_s = peak_gb_s * software.ccl_efficiency * software.exchange_efficiency
    busy_ns = {"link": tokens * row_bytes * indicator(local - 1) * copies(devices, on_link) / link_gb_s}
    wait_ns = (software.ccl_launch_us + DIRECT_STEPS * software.ccl_step_us + software.exchange_us) * 1e3
    wait_ns += devices * software.exchange_device_ns + tokens * software.exchange_token_ns
    wait_ns += combines * software.exchange_combine_passes * tokens * row_bytes * dram_ns_per_byte
    if (network := chip.network) is not None:
        network_gb_s = network.bandwidth_gb_s * network.efficiency
        busy_ns["network"] = tokens * row_bytes * copies(devices / local, on_network) / network_gb_s
        wait_ns += _direct_wait_ns(network, devices - local)
    return Stage(
        send=Command(largest(*busy_ns.values()), busy_ns),
        sync=Command(several * wait_ns, {"latency": several * wait_ns}),
    )


def _others_reached(places: Scalar, top_k: Scalar) -> Array:
    return (places - 1) * (1 - jnp.exp(top_k * jnp.log(larger(1 - 1 / places, 1e-9))))


def least_exchange_ns(chip: Chip, sent: ExpertExchange) -> Array:
    """One copy of each token for every other device of its node, and for every other node, at the peak rates."""
    (*_, local, link_gb_s), size_bytes = _shares(chip, "alltoall", sent.devices, 1.0), sent.tokens * sent.row_bytes
    in_node = _others_reached(sent.devices, sent.top_k) * (local - 1) / larger(sent.devices - 1, 1.0)
    link_ns = size_bytes * in_node / link_gb_s
    if chip.network is None:
        return link_ns
    return larger(link_ns, size_bytes * _others_reached(sent.devices / local, sent.top_k) / chip.network.bandwidth_gb_s)


def point_to_point_ns(chip: Chip, size_bytes: Scalar, devices: Scalar) -> Array:
    """From one device to another of a system of so many. It crosses the network if they fill more than a node."""
    link, network = component_of(chip, "link", "a transfer"), chip.network
    link_gb_s = group_gb_s(link, 2.0, devices if network is None else network.devices_per_node, direct=False)
    link_ns = size_bytes / (link_gb_s * chip.software.ccl_efficiency)
    if network is None:
        return link_ns
    far_ns = network.latency_us * 1e3 + size_bytes / (network.bandwidth_gb_s * network.efficiency)
    return jnp.where(devices > network.devices_per_node, far_ns, link_ns)


def alone(chip: Chip, op: str, size_bytes: Scalar, devices: Scalar) -> Program:
    """A collective that the host launches by itself."""
    component_of(chip, "link", "collective")
    software = chip.software
    library = Library(
        software.collective_step_us, software.collective_efficiency, software.collective_ramp_us,
        software.collective_ramp_exponent,
    )  # fmt: skip
    stage = collective(chip, library, Collective(op, size_bytes, devices), start_us=0.0)
    on_link, on_network, _, link_gb_s = _shares(chip, op, devices, 1.0)
    least_ns = size_bytes * on_link / link_gb_s
    if chip.network is not None:
        least_ns = larger(least_ns, size_bytes * on_network / chip.network.bandwidth_gb_s)
    return Program(
        (launch(software.collective_launch_us), Block("collective", {op: stage})),
        least_ns,
        rates={"bandwidth_gb_s": size_bytes * 1e-9},
        devices=devices,
    )


def in_step(chip: Chip, sent: Collective) -> Stage:
    """A collective that the kernels' own software runs, as part of a step."""
    software = chip.software
    library = Library(software.ccl_step_us, software.ccl_efficiency, software.ccl_ramp_us, software.ccl_ramp_exponent)
    return collective(chip, library, sent, software.ccl_launch_us)
