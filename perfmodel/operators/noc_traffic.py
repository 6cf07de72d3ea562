"""The operator of every NoC workload: what its traffic meets on its routes.

A *stream* is the transactions of one processor on one route. Each array has an entry for each stream that may be the
last to end, and holds what that stream meets on its route. The loads come from routes or from closed forms.
"""

from typing import NamedTuple

from jax import Array

from perfmodel.core.numerics import Scalar


class Load(NamedTuple):
    """The transactions that pass one place."""

    txns: Scalar = 0.0
    txn_bytes: Scalar = 1.0
    """Their mean size."""


class IssueLoop(NamedTuple):
    """The software terms of the loop that issues the transactions."""

    start_cycles: Scalar
    """For the first request, and the final wait."""
    request_cycles: Scalar
    """For each further packet."""
    page_cycles: Scalar = 0.0
    """More for each further packet, to find the bank of an interleaved page."""
    target_cycles: Scalar = 0.0
    """For each change of target."""
    skew_cycles: Scalar = 0.0
    """Between the starts of one initiator and the next."""


class IssuedRequests(NamedTuple):
    """What a stream's processor issues, over all its routes."""

    loop: IssueLoop
    targets: Scalar = 1.0
    barriers: Scalar = 0.0
    """Waits for all responses, before the final one."""
    stateful: Scalar = 0.0
    """1 if it leaves the addresses in the NIU's registers."""
    initiators: Scalar = 1.0
    recorded_cycles: Scalar | None = None
    """In a replay, the moment from which the loads are counted. The recording then stands for the loop."""


class Multicasts(NamedTuple):
    """The multicasts at the busiest place of a route."""

    txn_bytes: Scalar
    reserved: Scalar
    reserved_hops: Scalar
    """Transactions that reserve their tree for every packet, and the sum of those trees' depths."""
    linked: Scalar
    linked_hops: Scalar
    """The same for chains of linked transactions, of which only one reserves."""
    linked_txns: Scalar
    crossing_acks: Scalar
    """Acknowledgements, for one packet of each transaction, that come back over a link of their own tree."""
    own_acks: Scalar
    """Those beyond the first that come back to the stream's processor, for one packet of each transaction."""
    own_hops: Scalar
    """The depth of the stream's own tree, if it reserves one."""
    median: bool = False
    """Whether the median sender's time is wanted, and not the last one's."""


class DramLoad(NamedTuple):
    """What a stream meets at its DRAM bank. All are zero for a stream between two L1s."""

    used: Scalar
    bank: Load
    """The bank's own load or, if that is more, an even share of its controller's."""
    banks: Scalar
    reads: Scalar
    writes: Scalar
    """Requests at the endpoint, which is one tile's NIU on one NoC."""
    interleaved_writers: Scalar = 0.0
    """1 if dynamic virtual channels mix the packets of several writers."""


class InOrder(NamedTuple):
    """When the last read of a trace has left its tile, if each tile answers in order: a curve over the links' pace."""

    cycles_per_byte: Array
    end_cycles: Array
    hops: Array
    """Of that read's round trip."""


class NocTraffic(NamedTuple):
    own: Load
    """Of the stream's processor, over all its routes."""
    link: Load
    """Of the route's busiest link."""
    sending: Load
    receiving: Load
    """Of the ports at which its data enters and leaves the NoC."""
    crossing: Load
    """All that joins the route anywhere, less the load of its busiest link or port."""
    convoy: Load
    """At the busier port, the load of tiles that visit the same targets, times (1 - 1 / n)^2 for n of them."""
    whole_noc: Load
    """All traffic on the stream's NoC."""
    ring_load: Scalar
    """The load of the route's busiest x link plus that of its busiest y link, over that of the busier port."""
    hops: Scalar
    """There and back or, for a posted write, one way."""
    size_bytes: Scalar
    """Of all the traffic."""
    roofline_bytes: Scalar
    """What the plain roofline sends over one link."""
    reading: Scalar = 0.0
    posted: Scalar = 0.0
    served_share: Scalar = 1.0
    """Of the load on its route, the share that arbitration has served when the stream ends."""
    crossing_share: Scalar | None = None
    """Of all that joins the route, the share that does not pass its busiest place, if not what `crossing` gives."""
    requests: IssuedRequests | None = None
    """None for traffic that no software issues."""
    multicasts: Multicasts | None = None
    dram: DramLoad | None = None
    in_order: InOrder | None = None


class PatternTraffic(NamedTuple):
    """Synthetic traffic, whose latency under load is asked for too."""

    traffic: NocTraffic
    endless: NocTraffic
    """The same with `endless_packets` from each sender, which shows where the NoC saturates."""
    endless_packets: float
    load: Scalar
    """Flits a cycle from each sender."""
