"""The parts of a decoder's layer: attention, a recurrence, and a feed-forward network. A layer has any of them."""

from typing import Literal, NamedTuple

from perfmodel.core.dtypes import element_bytes

SCALED_FP8_BYTES = 1 + 4 / 128
"""Of an element in fp8, with a 32-bit scale for every 128."""

Part = Literal["attention", "recurrence", "ffn", "experts", "router", "layer_input", "embedding", "lm_head"]


class Format(NamedTuple):
    """How a matrix is stored, and multiplied."""

    weights: str
    inputs: str
    weight_bytes: float
    """For each weight, with its share of the scales and zero points."""


class Matrix(NamedTuple):
    """Weights of [inputs, outputs]. Tensor parallelism shares out one side, or neither."""

    name: str
    part: Part
    inputs: int
    outputs: int
    split: Literal["inputs", "outputs"] | None
    kv_outputs: int = 0
    """Those of the outputs that are keys and values, which are not divided below one head."""
    copies: int = 1
    stored: Format | None = None
    """In a quantised checkpoint, unless that keeps it in 16 bits."""

    @property
    def projects_keys(self) -> bool:
        return self.name == "qkv"

    @property
    def _joins_by_inputs(self) -> bool:
        return self.projects_keys or self.split == "inputs"

    @property
    def joined_width(self) -> int:
        """The side along which such matrices can be joined without changing how devices share them out."""
        return self.inputs if self._joins_by_inputs else self.outputs

    def with_joined_width(self, width: int) -> "Matrix":
        return self._replace(inputs=width) if self._joins_by_inputs else self._replace(outputs=width)


class Latent(NamedTuple):
    """Multi-head latent attention (DeepSeek-V2, 2024): the cache holds `kv_rank` + `rope_dim` elements a token."""

    q_rank: int | None
    kv_rank: int
    rope_dim: int
    value_dim: int


class Indexer(NamedTuple):
    """Scores every cached entry with small keys, so that attention reads only the best `top_k` (DeepSeek-V3.2, 2025).

    One without heads reuses the choice of a layer before it.
    """

    heads: int
    dim: int
    top_k: int


class Compressed(NamedTuple):
    """DeepSeek-V4's attention: a window of tokens, and one entry for every `ratio` before it, or none at a ratio of 0.

    One vector is both key and value, and queries and results pass through low ranks.
    """

    ratio: int
    q_rank: int
    out_groups: int
    out_rank: int


class Heads(NamedTuple):
    queries: int
    kv: int
    dim: int
    """Of a query and a key."""
    window: int | None = None
    """The most tokens that a query sees: a sliding window, or a chunk."""
    latent: Latent | None = None
    value_dim: int | None = None
    """If not `dim`."""
    gate_width: int = 0
    """Of a gate on the results, which is projected with the queries."""
    keys: Literal["own", "also values", "borrowed"] = "own"
    """A layer may project only keys and use them as values too, or read an earlier layer's cache."""
    indexer: Indexer | None = None
    compressed: Compressed | None = None

    @property
    def value_width(self) -> int:
        return self.latent.value_dim if self.latent else self.value_dim or self.dim

    def entry_bytes(self, cache_type: str) -> float:
        """Return what the cache holds for a token and a KV head.

        Sparse latent attention in fp8 scales its latent and keeps the rotary part in 16 bits, as FlashMLA lays it out.
        """
        if self.latent is None:
            return (self.dim if self.compressed else self.dim + self.value_width) * element_bytes(cache_type)
        if self.indexer is not None and cache_type == "fp8":
            return self.latent.kv_rank * SCALED_FP8_BYTES + self.latent.rope_dim * 2
        return (self.latent.kv_rank + self.latent.rope_dim) * element_bytes(cache_type)

    @property
    def has_index_keys(self) -> bool:
        return self.indexer is not None and self.indexer.heads > 0

    @property
    def indexes_in_fp8(self) -> bool:
        """DeepSeek's indexer keeps its keys in fp8 whatever the cache's type."""
        return self.latent is not None or self.compressed is not None

    def index_key_bytes(self, cache_type: str) -> float:
        assert self.indexer is not None
        return self.indexer.dim * (SCALED_FP8_BYTES if self.indexes_in_fp8 else element_bytes(cache_type))

    def matrices(self, hidden: int) -> list[Matrix]:
        """The last is the one after attention itself, or the last two where that has a low rank."""
        width, value_dim = self.queries * self.dim, self.value_width
        if self.compressed is not None:
            return self._compressed_matrices(hidden, self.compressed)
        if self.latent is None:
            kv_width = self.kv * {"own": self.dim + value_dim, "also values": self.dim, "borrowed": 0}[self.keys]
            return [
                Matrix("qkv", "attention", hidden, width + self.gate_width + kv_width, "outputs", kv_width),
                *self._index_matrices(hidden, hidden, 1),
                Matrix("attention_out", "attention", self.queries * value_dim, hidden, "inputs"),
            ]
        q_rank, kv_rank, rope_dim, value_dim = self.latent
        return [
            Matrix("latent_down", "attention", hidden, (q_rank or 0) + kv_rank + rope_dim, None),
            Matrix("q_up", "attention", q_rank or hidden, width, "outputs"),
            Matrix("kv_up", "attention", kv_rank, self.queries * (self.dim - rope_dim + value_dim), "outputs"),
            *[Matrix("attention_gate", "attention", hidden, self.gate_width, "outputs")] * bool(self.gate_width),
            *self._index_matrices(hidden, q_rank or hidden, 1),
            Matrix("attention_out", "attention", self.queries * value_dim, hidden, "inputs"),
        ]

    def _index_matrices(self, hidden: int, q_rank: int, key_copies: int) -> list[Matrix]:
        if self.indexer is None or not self.indexer.heads:
            return []
        heads, dim, _ = self.indexer
        return [
            Matrix("index_queries", "attention", q_rank, heads * dim, None),
            Matrix("index_keys", "attention", hidden, key_copies * dim + heads, None),
        ]

    def _compressed_matrices(self, hidden: int, compressed: Compressed) -> list[Matrix]:
        """A compressor projects a value and its gate. Beside an indexer its windows overlap, which doubles both."""
        ratio, q_rank, groups, out_rank = compressed
        copies = 4 if self.indexer else 2
        return [
            Matrix("latent_down", "attention", hidden, q_rank + self.dim, None),
            Matrix("q_up", "attention", q_rank, self.queries * self.dim, "outputs"),
            *[Matrix("compressor", "attention", hidden, copies * self.dim, None)] * bool(ratio),
            *self._index_matrices(hidden, q_rank, copies),
            Matrix("attention_down", "attention", self.queries * self.dim, out_rank, "inputs"),
            Matrix("attention_out", "attention", groups * out_rank, hidden, "inputs"),
        ]


class Recurrent(NamedTuple):
    """A mixer with a state of fixed size in place of a cache: a gated delta net, Mamba, or a short convolution."""

    projected: int
    """The width of all that it projects from its input."""
    inner: int
    """The width of its result, before the last projection."""
    state_elements: int
    """For each sequence, with the convolution's."""
    ops_per_token: int
    low_rank: tuple[tuple[int, int], ...] = ()
    """The shapes of further, small matrices."""
    fp32_elements: int = 0
    """Those of `state_elements` that are kept in 32 bits. The others have the type of the model's activations."""

    def state_bytes(self, activation_bytes: float) -> float:
        return (self.state_elements - self.fp32_elements) * activation_bytes + self.fp32_elements * 4

    def matrices(self, hidden: int) -> list[Matrix]:
        return [
            Matrix("mixer_in", "recurrence", hidden, self.projected, "outputs"),
            *(Matrix(f"mixer_rank_{at}", "recurrence", *each, "outputs") for at, each in enumerate(self.low_rank, 1)),
            Matrix("mixer_out", "recurrence", self.inner, hidden, "inputs"),
        ]


class Experts(NamedTuple):
    number: int
    top_k: int
    width: int
    hidden: int | None = None
    """Of their inputs and results, if those pass through a narrower space than the model's."""


class Ffn(NamedTuple):
    """`width` is that of the part that every token passes: a dense network, or the shared experts together."""

    width: int
    gated: bool = True
    experts: Experts | None = None

    def matrices(self, hidden: int) -> list[Matrix]:
        ups, prefix = 1 + self.gated, "ffn" if self.experts is None else "shared"
        dense = [
            Matrix(f"{prefix}_gate_up" if self.gated else f"{prefix}_up", "ffn", hidden, ups * self.width, "outputs"),
            Matrix(f"{prefix}_down", "ffn", self.width, hidden, "inputs"),
        ]
        if self.experts is None:
            return dense
        number, _, width, narrow = self.experts
        routed = [Matrix("experts", "experts", narrow or hidden, (ups + 1) * width, "outputs", copies=number)]
        if narrow:
            routed = [Matrix("experts_in", "ffn", hidden, narrow, None), *routed]
            routed.append(Matrix("experts_out", "ffn", narrow, hidden, None))
        return [Matrix("router", "router", hidden, number, None), *(dense if self.width else []), *routed]


class Layer(NamedTuple):
    heads: Heads | None
    ffn: Ffn | None
    recurrent: Recurrent | None = None
    input_width: int = 0
    """Of an embedding that the layer has to itself, as in Gemma 3n."""
    stored: tuple[Format | None, ...] = ()
    """For each matrix, in a quantised checkpoint."""

    @property
    def mixer(self) -> "Layer":
        return Layer(self.heads, None, self.recurrent)

    def matrices(self, hidden: int) -> list[Matrix]:
        parts = (each for each in (self.heads, self.recurrent, self.ffn) if each is not None)
        found = [matrix for part in parts for matrix in part.matrices(hidden)]
        if self.input_width:
            found.append(Matrix("layer_input_in", "layer_input", hidden, 2 * self.input_width, None))
            found.append(Matrix("layer_input_out", "layer_input", self.input_width, hidden, None))
        return (
            [each._replace(stored=own) for each, own in zip(found, self.stored, strict=True)] if self.stored else found
        )
