"""Models that need no config. Their shapes are those of their makers' published configurations."""

from typing import Any

from perfmodel.workloads.llm.decoder import Decoder
from perfmodel.workloads.llm.layers import Experts, Ffn, Heads, Indexer, Latent, Layer, Recurrent


def _model(name: str, hidden: int, vocab: int, layers: list[Layer], each_layer: int = 0, **others: Any) -> Decoder:
    """`each_layer` counts a layer's small parameters beyond its two norms."""
    return Decoder(name, hidden, vocab, tuple(layers), hidden + len(layers) * (2 * hidden + each_layer), **others)


def _dense(name: str, layers: int, hidden: int, heads: Heads, width: int, vocab: int, **others: Any) -> Decoder:
    return _model(name, hidden, vocab, [Layer(heads, Ffn(width))] * layers, **others)


def _routed(heads: Heads, number: int, top_k: int, width: int, shared_width: int = 0) -> Layer:
    return Layer(heads, Ffn(shared_width, experts=Experts(number, top_k, width)))


_SMALL, _LARGE = Heads(32, 8, 128), Heads(64, 8, 128)
_LATENT = Heads(128, 128, 192, latent=Latent(1536, 512, 64, 128))
_KIMI = _LATENT._replace(queries=64, kv=64)
_GLM = Heads(64, 64, 256, latent=Latent(2048, 512, 64, 256), indexer=Indexer(32, 128, 2048))
_QWEN_LAYER = _routed(Heads(32, 2, 256, gate_width=32 * 256), 512, 10, 1024, 1024)
_STATE = 8192 * 128
_DELTA_NET = Recurrent(12288 + 8192 + 2 * 64, 8192, _STATE + 3 * 12288, 7 * _STATE, fp32_elements=_STATE)
_GPT_OSS_BIASES_AND_SINKS = (64 + 16) * 64 + 2880 + 64 + 128 * (1 + 3 * 2880)

MODELS = {
    model.name: model
    for model in (
        _dense("llama-2-7b", 32, 4096, Heads(32, 32, 128), 11008, 32000, max_tokens=4096),
        _dense("llama-2-70b", 80, 8192, _LARGE, 28672, 32000, max_tokens=4096),
        _dense("llama-3-8b", 32, 4096, _SMALL, 14336, 128256, max_tokens=8192),
        _dense("llama-3-70b", 80, 8192, _LARGE, 28672, 128256, max_tokens=8192),
        _dense("llama-3.1-8b", 32, 4096, _SMALL, 14336, 128256, max_tokens=131072),
        _dense("llama-3.1-70b", 80, 8192, _LARGE, 28672, 128256, max_tokens=131072),
        _dense("llama-3.2-1b", 16, 2048, Heads(32, 8, 64), 8192, 128256, tied_embeddings=True, max_tokens=131072),
        _dense("mistral-7b", 32, 4096, _SMALL, 14336, 32000, max_tokens=32768),
        _model("mixtral-8x7b", 4096, 32000, [_routed(_SMALL, 8, 2, 14336)] * 32, max_tokens=32768),
        _model(
            "qwen3-235b-a22b", 4096, 151936, [_routed(Heads(64, 4, 128), 128, 8, 1536)] * 94, 2 * 128, max_tokens=40960
        ),
        _model(
            "gpt-oss-120b", 2880, 201088,
            [_routed(Heads(64, 8, 64, window), 128, 4, 2880) for window in (128, None)] * 18,
            _GPT_OSS_BIASES_AND_SINKS, max_tokens=131072, unquantised=("attention",),
        ),
        _model(
            "minimax-m2.5", 3072, 200064, [_routed(Heads(48, 8, 128), 256, 8, 1536)] * 62, (48 + 8) * 128 + 256,
            max_tokens=196608,
        ),
        _model(
            "deepseek-v3", 7168, 129280, [Layer(_LATENT, Ffn(18432))] * 3 + [_routed(_LATENT, 256, 8, 2048, 2048)] * 58,
            1536 + 512, max_tokens=163840,
        ),
        _model(
            "kimi-k2.5", 7168, 163840, [Layer(_KIMI, Ffn(18432))] + [_routed(_KIMI, 384, 8, 2048, 2048)] * 60,
            1536 + 512, max_tokens=262144, unquantised=("attention", "ffn"),
        ),
        _model(
            "glm-5", 6144, 154880, [Layer(_GLM, Ffn(12288))] * 3 + [_routed(_GLM, 256, 8, 2048, 2048)] * 75,
            2048 + 512 + 2 * 128, max_tokens=202752,
        ),
        _model(
            "qwen3.5-397b-a17b", 4096, 248320,
            ([_QWEN_LAYER._replace(heads=None, recurrent=_DELTA_NET)] * 3 + [_QWEN_LAYER]) * 15,
            4096 + (3 * (4 * 12288 + 2 * 64 + 128) + 2 * 256) // 4, max_tokens=262144,
        ),
        _model("qwen3-32b", 5120, 151936, [Layer(_LARGE, Ffn(25600))] * 64, 2 * 128, max_tokens=40960),
    )
}  # fmt: skip
