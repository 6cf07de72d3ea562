"""Multi-head latent attention (DeepSeek-V2, 2024) as an attention operator."""

from perfmodel.core.numerics import Scalar
from perfmodel.operators.kinds import Attention


def with_latent_cache(layer: Attention, kv_rank: Scalar, rope_dim: Scalar, value_dim: Scalar) -> Attention:
    """The layer with a cache of `kv_rank` + `rope_dim` elements a token. Its `head_dim` is that of a query and a key.

    Prefill attends to keys and values that a product before it has expanded for each head. Decode attends to the
    cache itself, as one KV head whose keys are whole entries and whose values are their first `kv_rank` elements. The
    operator's `head_dim` is the mean of a key's and a value's, which keeps the operations of both products.

    With an fp8 cache the products run in fp8: a B200 then decodes faster than its 16-bit peak. The pass before a
    prefill touches only the rotary elements, and in fp8 a second one quantises all of the inputs.
    """
    if layer.kv_dtype == "fp8" and layer.dtype != "fp32":
        layer = layer._replace(dtype="fp8")
    if layer.decoding:
        layer = layer._replace(kv_heads=1.0, head_dim=kv_rank + rope_dim / 2)
    else:
        pass_share = 2 * rope_dim / (2 * layer.head_dim + value_dim) + float(layer.dtype == "fp8")
        head_dim = (layer.head_dim + value_dim) / 2
        layer = layer._replace(kv_heads=layer.q_heads, head_dim=head_dim, pass_share=pass_share)
    return layer._replace(latent_elements=kv_rank + rope_dim)
