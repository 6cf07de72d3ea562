"""The kinds of operator. Sizes are for one device, before its dies share them out, and may be traced."""

from typing import Literal, NamedTuple

from jax import Array

from perfmodel.core.dtypes import element_bytes, result_bytes, wider
from perfmodel.core.numerics import Scalar, smaller

Lifetime = Literal["activation", "external"]
"""An activation lives from one operator to the next, and stays on the chip if it fits. An external tensor lies in
DRAM before and after. Weights and caches live from step to step: see `Footprint`."""


class Footprint(NamedTuple):
    """The tensors of work that runs again and again, which decide what can stay on the chip between two runs."""

    lasting_bytes: Scalar
    """Weights and caches, over all dies."""
    activation_bytes: Scalar
    """The inputs and outputs of the widest operator, on one die."""
    warm_share: Scalar = 1.0
    """The share of the runs that follow another."""
    one_run_bytes: Scalar | None = None
    """For a kernel that a benchmark reruns on the same inputs and outputs: those, and the weights of one run."""


class Contraction(NamedTuple):
    """`batch` products of [m, k] activations and [k, n] weights. Experts are one batched contraction."""

    m: Scalar
    n: Scalar
    k: Scalar
    input_dtype: str
    weight_dtype: str
    batch: Scalar = 1.0
    split: Literal["columns", "depth", "fastest"] = "columns"
    """What the dies share out. After a split of the depth, each die holds a partial sum of the whole result. The
    fastest is that of the rows or that of the columns."""
    inputs: Lifetime = "activation"
    outputs: Lifetime = "activation"
    input_share: Scalar = 1.0
    """The share of the input rows that are distinct: several experts may take the same token."""
    output_share: Scalar = 1.0
    """The share of the results that is left after a fused gate, or after the sum over a token's experts."""
    epilogue_ops: float = 0.0
    """Vector operations for each result that is left."""
    quantises: Literal["no", "alone", "in a step"] = "no"
    """Whether the input is first quantised from 16 bits."""
    experts: Literal["no", "first", "second"] = "no"
    """Which product of an expert layer it is. The first includes the routing, and its weights wait for that."""
    ragged: bool = False
    """Whether the products differ in their rows, so that m is a mean."""
    stored_bytes: float | None = None
    """For each weight, with its scales, if that is not the size of its type."""
    helper_share: Scalar = 1.0
    """Of the helper kernels that experts need when they are timed alone, the share that runs."""
    passes: float | None = None
    """Of a matrix unit that multiplies in passes, if not as many as the operands' type needs."""

    @property
    def dtype(self) -> str:
        return wider(self.input_dtype, self.weight_dtype)

    @property
    def operations(self) -> Scalar:
        return 2 * self.batch * self.m * self.n * self.k

    @property
    def weight_bytes(self) -> Scalar:
        return self.batch * self.n * self.k * (self.stored_bytes or element_bytes(self.weight_dtype))


class Attention(NamedTuple):
    """One causal layer of fused attention (Dao et al., 2022), with rotary embedding and the write to the cache.

    `new_tokens` of each sequence attend to `cached_tokens` and to each other.
    Scores leave a core only if it is not `fused`.
    """

    decoding: bool
    batch: Scalar
    new_tokens: Scalar
    cached_tokens: Scalar
    q_heads: Scalar
    kv_heads: Scalar
    head_dim: Scalar
    dtype: str
    kv_dtype: str
    window: Scalar | None = None
    """The most keys that a query sees. `cached_tokens` are then those within it."""
    latent_elements: Scalar | None = None
    """What the cache holds for a token, if not a key and a value for each KV head."""
    tensors: Lifetime = "activation"
    """Of the queries, the new keys and values, and the results."""
    pass_share: Scalar = 1.0
    """What the pass before a prefill moves, relative to one over all new queries, keys and values."""
    block_tokens: Scalar | None = None
    """Of a paged cache. Without it, a sequence's keys and values are contiguous."""
    fused: bool = True

    @property
    def block_bytes(self) -> Scalar | None:
        """What lies together in a paged cache: a block's keys, or its values, for one head."""
        elements = self.head_dim if self.latent_elements is None else self.latent_elements
        return None if self.block_tokens is None else self.block_tokens * elements * element_bytes(self.kv_dtype)

    @property
    def product_dtype(self) -> str:
        return wider(self.dtype, self.kv_dtype)

    @property
    def mean_keys(self) -> Scalar:
        if self.window is None:
            return self.cached_tokens + (self.new_tokens + 1) / 2
        growing = smaller(self.window - self.cached_tokens, self.new_tokens)
        return self.cached_tokens + growing - growing * (growing - 1) / (2 * self.new_tokens)

    @property
    def operations(self) -> Scalar:
        return 4 * self.batch * self.q_heads * self.new_tokens * self.mean_keys * self.head_dim

    @property
    def cache_bytes_per_token(self) -> Scalar:
        """Over the whole batch."""
        elements = 2 * self.kv_heads * self.head_dim if self.latent_elements is None else self.latent_elements
        return self.batch * elements * element_bytes(self.kv_dtype)

    @property
    def query_bytes(self) -> Scalar:
        return self.batch * self.new_tokens * self.q_heads * self.head_dim * result_bytes(self.dtype)

    @property
    def input_bytes(self) -> Scalar:
        """The new queries, keys and values."""
        return self.query_bytes * (1 + 2 * self.kv_heads / self.q_heads)


class CountedOperator(NamedTuple):
    """An operator that is known only by its amounts. Without a shape, no tile is padded and nothing is read twice."""

    name: str
    operations: float = 0.0
    vector_operations: float = 0.0
    bytes: float = 0.0
    write_bytes: float = 0.0
    weight_bytes: float = 0.0
    exchange_bytes: float = 0.0
    access_bytes: float = float(2**20)
    dtype: str = "bf16"
    dependencies: tuple[int, ...] = ()
    """Positions of earlier operators."""


class Elementwise(NamedTuple):
    """Vector work, such as a norm, that every die does on its own copy of some activations of one size."""

    vector_ops: Scalar
    tensor_bytes: Scalar
    inputs: int = 1
    outputs: int = 1


class Gather(NamedTuple):
    """Rows that are looked up in a table of weights, which the dies share out."""

    elements: Scalar
    dtype: str


class Recurrence(NamedTuple):
    """The scan of a delta net or a state-space layer over some tokens. The dies share out its heads."""

    state_bytes: Scalar
    """Over all sequences. It is read and written once, and lasts from step to step as a cache does."""
    tensor_bytes: Scalar
    """Of its inputs and results."""
    operations: Scalar
    chunked: bool
    """Whether it takes many tokens at a time, as products on the matrix units."""


class DieSum(NamedTuple):
    """An all-reduce between the dies of a device. With no bytes it only synchronises them."""

    size_bytes: Scalar = 0.0


class Collective(NamedTuple):
    """A collective between devices. The kernels' own software runs it as part of a step, unless it is `standalone`."""

    op: str
    size_bytes: Scalar
    devices: Scalar
    stride: Scalar = 1.0
    """How many devices apart its members lie, which decides how many share a node."""
    standalone: bool = False


class DeviceTransfer(NamedTuple):
    """From one device to another of a system of so many. It crosses the network if they fill more than a node."""

    size_bytes: Scalar
    devices: Scalar


class ExpertExchange(NamedTuple):
    """A device's tokens go to the devices that hold their experts or, if it `combines`, the results come back."""

    tokens: Scalar
    row_bytes: Scalar
    top_k: Scalar
    devices: Scalar
    combines: bool


class Launch(NamedTuple):
    """The host starts a call. For a step of a language model, it also attends to each of the `sequences`."""

    sequences: Array | float | None = None
    term: str = "launch_us"
    """The software's term for this kind of work."""
    share: Scalar = 1.0
    """Of one launch, where several runs share it."""


class ComponentStep(NamedTuple):
    """Work of a user's registered component, for as long as its author says."""

    component: str
    time_s: Scalar


class HostCopy(NamedTuple):
    size_bytes: Scalar
    to_device: bool


class Overhead(NamedTuple):
    """Work of the software that moves no data: the gaps of a layer, or a decision of the Command Processor."""

    kind: Literal["layer", "prefill layer", "decision"]


Kernel = Contraction | Attention | CountedOperator
"""The operators that the mapper tiles, and whose weights can be fetched early. They are the table's rows."""
AuxiliaryOperator = (
    Elementwise
    | Gather
    | Recurrence
    | DieSum
    | Collective
    | ExpertExchange
    | DeviceTransfer
    | Launch
    | HostCopy
    | Overhead
    | ComponentStep
)
"""The operators between kernels. Each runs alone, so it takes the same time wherever it stands."""
