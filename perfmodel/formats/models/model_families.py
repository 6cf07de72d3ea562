"""What a config does not state, because its family's code fixes it.

`experiments/config_counts.py` holds each family to the parameter count of transformers' own class.
"""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple


class Family(NamedTuple):
    gated: bool = True
    tied: bool = False
    """Whether the embeddings are tied where the config does not say."""
    layer_norms: int = 2
    norm_biases: bool = False
    qk_norm: Literal["head", "layer"] | None = None
    biases: tuple[str, ...] = ()
    """Among qkv, out, ffn, router and lm_head, those that always have one."""
    stated_biases: tuple[str, ...] = ("qkv", "out")
    """Those that `attention_bias` gives one."""
    sinks: bool = False
    learned_positions: bool = False
    window_period: int | None = None
    """One layer in so many has full attention, and the others a window."""
    recurrence: Literal["delta", "mamba", "mamba2"] | None = None
    """What its layers without attention have."""
    quirks: tuple[str, ...] = ()
    """Ways in which its code reads a config differently. The readers name each where it applies."""
    defaults: Mapping[str, Any] = {}
    """For fields that its configs may leave out. `family_defaults.toml` has further ones."""

    def having(self, **defaults: Any) -> "Family":
        return self._replace(defaults={**self.defaults, **defaults})


def _each(names: str, family: Family) -> dict[str, Family]:
    return dict.fromkeys(names.split(), family)


_ALL = ("qkv", "out", "ffn")
_LLAMA = Family().having(
    hidden_size=4096, intermediate_size=11008, num_hidden_layers=32, num_attention_heads=32, vocab_size=32000
)
_QWEN3, _OLMO2 = Family(qk_norm="head"), Family(qk_norm="layer")
_GEMMA = Family(tied=True, layer_norms=4).having(head_dim=256)
_GEMMA3 = _GEMMA._replace(window_period=6, qk_norm="head").having(
    vocab_size=262208, num_attention_heads=8, num_key_value_heads=4, sliding_window=4096
)
_GEMMA3N = _GEMMA3.having(vocab_size=262144, hidden_size_per_layer_input=256, vocab_size_per_layer_input=262144)
_GEMMA4 = _GEMMA3N._replace(quirks=("experts beside",)).having(global_head_dim=512, sliding_window=512)
_GPT = Family(gated=False, tied=True, norm_biases=True, biases=_ALL, quirks=("four times as wide",))
_GPT2 = _GPT._replace(learned_positions=True)
_MAMBA = Family(tied=True, layer_norms=1, recurrence="mamba", quirks=("recurrence alone",))
_DELTA = _QWEN3._replace(recurrence="delta", quirks=("gated shared expert",)).having(
    attn_output_gate=True, full_attention_interval=4, head_dim=256
)

UNMODELLED = {
    "axk2": "a gate that is projected from two latents",
    "jetmoe": "experts in its attention",
    "longcat_flash": "two attention blocks in each layer, and experts that do nothing",
    "lfm3": "layers of several further kinds",
    "moshi": "several streams of tokens",
    "minimax": "lightning attention",
    **dict.fromkeys(("zamba", "zamba2"), "attention blocks that several layers share"),
    **dict.fromkeys(("rwkv", "rwkv7", "xlstm", "recurrent_gemma"), "recurrences of another kind"),
}
"""Types whose configs look like others', with what they have that we do not model."""

FAMILIES = {
    "llama": _LLAMA,
    **_each("mistral ministral ministral3", _LLAMA.having(intermediate_size=14336, num_key_value_heads=8)),
    **_each("mixtral phi3 granite granitemoe granitemoeshared smollm3 internlm2 internlm3 baichuan minicpm", Family()),
    **_each("deepseek deepseek_v2 deepseek_v3 deepseek_v32 kimi_k2 glm_moe_dsa glm4_moe_lite mistral4", Family()),
    **_each("deepseek_v4 deepseek_ref nemotron-nas deci exaone mimo mimo_v2 seed_oss helium", Family()),
    "mimo_v2_flash": Family(window_period=6, quirks=("first layer has no window",)),
    **_each("ernie4_5 ernie4_5_moe minicpm3 youtu", Family(tied=True)),
    "olmo": Family(layer_norms=0),
    "minimax_m2": _OLMO2._replace(biases=("router",)),
    **_each("qwen2 qwen2_vl qwen2_5_vl", Family(biases=("qkv",), stated_biases=())),
    "qwen2_moe": Family(biases=("qkv",), stated_biases=(), quirks=("gated shared expert",)),
    "qwen": Family(biases=("qkv",), quirks=("width counts the gate",)),
    **_each("qwen3 qwen3_vl", _QWEN3.having(head_dim=128)),
    **_each("qwen3_moe qwen3_vl_moe dots1 hunyuan_v1_dense hunyuan_v1_moe step3p5 step3p7", _QWEN3),
    **_each("minimax_m3 minimax_m3_vl bailing_moe", _QWEN3),
    **_each("exaone4 exaone_moe", _QWEN3._replace(window_period=4)),
    **_each("qwen3_next qwen3_5 qwen3_5_moe", _DELTA),
    "kimi_linear": Family(),
    **_each("afmoe hy_v4 minicpm5_moe", _QWEN3.having(attn_output_gate=True)),
    "bitnet": Family(),
    "vaultgemma": _GEMMA._replace(layer_norms=2, window_period=2),
    "nanochat": Family(gated=False, layer_norms=0),
    **_each("ctrl xglm gpt_neox_japanese", _GPT),
    **_each("olmo2 olmo3 olmoe flex_olmo", _OLMO2),
    **_each("glm glm4_moe glm4v_moe", Family(stated_biases=("qkv",))),
    **_each("glm4 glm4v", Family(layer_norms=4, stated_biases=("qkv",))),
    "chatglm": Family(stated_biases=("qkv",)),
    "gemma": Family(tied=True).having(head_dim=256),
    "gemma2": _GEMMA._replace(window_period=2),
    "gemma3": _GEMMA3,
    "gemma3n": _GEMMA3N._replace(window_period=5).having(vocab_size=262400),
    "gemma4": _GEMMA4,
    "gemma4_unified": _GEMMA4.having(hidden_size_per_layer_input=0),
    "llama4": Family(window_period=4, quirks=("one shared expert", "norms have no weights")).having(
        attention_chunk_size=8192, head_dim=128, dense_intermediate_size=16384
    ),
    "cohere": Family(tied=True, layer_norms=1),
    "cohere2": Family(tied=True, layer_norms=1, window_period=4),
    "gpt_oss": Family(biases=("ffn", "router"), sinks=True, window_period=2),
    "dbrx": Family(),
    "phimoe": Family(norm_biases=True),
    "stablelm": Family(norm_biases=True, stated_biases=("qkv",)),
    **_each("gpt2 opt biogpt", _GPT2),
    "gpt_neo": _GPT2._replace(biases=("out", "ffn")),
    "gpt_bigcode": _GPT2.having(multi_query=True),
    "bloom": _GPT,
    **_each("gptj codegen", _GPT._replace(tied=False, layer_norms=1, biases=("ffn", "lm_head"))),
    **_each("gpt_neox persimmon", _GPT._replace(tied=False)),
    "mpt": _GPT._replace(biases=(), norm_biases=False),
    **_each("falcon RefinedWeb RefinedWebModel", _GPT._replace(biases=(), quirks=(*_GPT.quirks, "falcon's heads"))),
    "starcoder2": _GPT._replace(quirks=()),
    "phi": Family(gated=False, layer_norms=1, norm_biases=True, biases=(*_ALL, "lm_head")),
    **_each("nemotron jais2", Family(gated=False, norm_biases=True)),
    **_each("arcee apertus", Family(gated=False)),
    "nemotron_h": Family(gated=False, recurrence="mamba2", quirks=("one part a layer",)).having(
        mamba_ssm_dtype="float32"
    ),
    **_each("mamba falcon_mamba", _MAMBA),
    "mamba2": _MAMBA._replace(tied=False, recurrence="mamba2"),
    "jamba": Family(recurrence="mamba"),
    **_each("bamba granitemoehybrid", Family(recurrence="mamba2")),
    "falcon_h1": Family(recurrence="mamba2", quirks=("recurrence beside attention",)),
    **_each("lfm2 lfm2_moe", _QWEN3._replace(tied=True)),
}
