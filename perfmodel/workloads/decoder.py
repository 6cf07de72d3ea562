"""The shape of a dense decoder with grouped-query attention and a gated feed-forward network."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Decoder:
    name: str
    layers: int
    hidden: int
    q_heads: int
    kv_heads: int
    head_dim: int
    ffn_width: int
    vocab: int
    tied_embeddings: bool = False
    max_tokens: int | None = None
    layer_extras: int = 0
    """Parameters of a layer beyond its matrices and two norms: biases, and norms on queries and keys."""
    notes: tuple[str, ...] = ()

    @property
    def qkv_width(self) -> int:
        return (self.q_heads + 2 * self.kv_heads) * self.head_dim

    @property
    def parameters(self) -> int:
        attention = self.hidden * (self.qkv_width + self.q_heads * self.head_dim)
        layer = attention + 3 * self.hidden * self.ffn_width + 2 * self.hidden + self.layer_extras
        embeddings = self.vocab * self.hidden * (1 if self.tied_embeddings else 2)
        return self.layers * layer + embeddings + self.hidden

    @property
    def cache_elements_per_token(self) -> int:
        """A key and a value for each KV head of each layer."""
        return 2 * self.layers * self.kv_heads * self.head_dim


# Shapes from Meta's published configurations.
MODELS = {
    model.name: model
    for model in (
        Decoder("llama-3.2-1b", 16, 2048, 32, 8, 64, 8192, 128256, tied_embeddings=True, max_tokens=131072),
        Decoder("llama-3.1-8b", 32, 4096, 32, 8, 128, 14336, 128256, max_tokens=131072),
        Decoder("llama-3.1-70b", 80, 8192, 64, 8, 128, 28672, 128256, max_tokens=131072),
    )
}
