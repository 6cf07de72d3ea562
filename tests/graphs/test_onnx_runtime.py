"""Operators as ONNX Runtime's optimiser and quantisers write them: without the shapes of their results."""

import numpy as np
import pytest

import perfmodel as pm
from tests.graphs.models import onnx_text

SCALE, ZERO = np.ones((), np.float32), np.zeros((), np.uint8)


def bytes_of(*shape):
    return np.ones(shape, np.uint8)


def graph(inputs, nodes, **stored):
    """A last node of ONNX's own needs the shape of `h`."""
    text = f"g ({inputs}) => (y) {{ {nodes.replace('ms.', 'com.microsoft.')} y = Abs(h) }}"
    return pm.workload("graph", file=onnx_text(text, **stored))


CASES = {
    "four bits": (
        "float[64, 256] x",
        "h = ms.MatMulNBits <K = 256, N = 256, bits = 4, block_size = 32> (x, w, scales)",
        {"w": bytes_of(256, 8, 16), "scales": (256, 8)},
        (64, 256), 8_388_608, 65_536,
    ),
    "fused convolution": (
        "float[1, 16, 32, 32] x",
        'h = ms.FusedConv <activation = "Relu", pads = [1, 1, 1, 1]> (x, w)',
        {"w": (16, 16, 3, 3)},
        (1, 16, 32, 32), 4_718_592, 2304,
    ),
    "blocked convolution": (
        "float[1, 3, 8, 8] x",
        "b = ms.nchwc.Conv <strides = [2, 2]> (x, w) h = ms.nchwc.ReorderOutput <channels = 10> (b)",
        {"w": (16, 3, 2, 2)},
        (1, 10, 4, 4), 2 * 16 * 16 * 12, 192,
    ),
    "grouped queries": (
        "float[1, 512, 1024] q, float[1, 512, 256] k, float[1, 512, 256] v, int32[1] last, int32 total",
        "h, keys, values = ms.GroupQueryAttention <num_heads = 8, kv_num_heads = 2> (q, k, v, , , last, total)",
        {},
        (1, 512, 1024), 1_073_741_824, 0,
    ),
    "packed grouped queries with a cache": (
        "float[2, 1, 768] q, float[2, 2, 99, 64] k, float[2, 2, 99, 64] v, int32[2] last, int32 total",
        """o, keys, values = ms.GroupQueryAttention <num_heads = 8, kv_num_heads = 2> (q, , , k, v, last, total)
        sum = ReduceSum(o)
        h = Add(keys, sum)""",
        {},
        (2, 2, 100, 64), 4 * 2 * 8 * 100 * 64, 0,
    ),
    "cross attention": (
        "float[2, 10, 64] q, float[2, 30, 4, 2, 16] kv",
        "h = ms.MultiHeadAttention <num_heads = 4> (q, kv)",
        {},
        (2, 10, 64), 4 * 2 * 10 * 30 * 64, 0,
    ),
    "embeddings and attention with its projection": (
        "int32[2, 10] ids",
        """e, lengths = ms.EmbedLayerNormalization(ids, , words, places, , gamma, gamma)
        a = ms.Attention <num_heads = 4> (e, w, b, lengths)
        n, , , h = ms.SkipLayerNormalization(a, e, gamma)""",
        {"words": (100, 64), "places": (12, 64), "gamma": (64,), "w": (64, 192), "b": (192,)},
        (2, 10, 64), 2 * 20 * 64 * 192 + 4 * 2 * 10 * 10 * 64, 113 * 64 + 65 * 192,
    ),
    "transposed product": (
        "float[2, 4, 10, 16] q, float[2, 4, 30, 16] k",
        "h = ms.FusedMatMul <transB = 1, alpha = 0.25> (q, k)",
        {},
        (2, 4, 10, 30), 2 * 8 * 10 * 30 * 16, 0,
    ),
    "quantised head": (
        "uint8[2, 8, 5, 5] x",
        """a = ms.QLinearAdd(x, s, z, x, s, z, s, z)
        p = ms.QLinearGlobalAveragePool(a, s, z, s, z)
        f = Flatten(p)
        q = ms.QGemm <transB = 1> (f, s, z, w, s, z, , s, z)
        h = DequantizeLinear(q, s, z)""",
        {"s": SCALE, "z": ZERO, "w": bytes_of(10, 8)},
        (2, 10), 2 * 2 * 8 * 10, 80,
    ),
    "quantised LSTM": (
        "float[50, 4, 64] x",
        "h = ms.DynamicQuantizeLSTM <hidden_size = 128> (x, w, r, , , , , , s, z, s, z)",
        {"s": SCALE, "z": ZERO, "w": bytes_of(1, 64, 512), "r": bytes_of(1, 128, 512)},
        (50, 1, 4, 128), 2 * 200 * 512 * 192, 512 * 192,
    ),
    "experts": (
        "float[16, 32] x, float[16, 8] routes",
        'h = ms.MoE <k = 2, activation_type = "swiglu", swiglu_fusion = 1> (x, routes, up, , down)',
        {"up": (8, 128, 32), "down": (8, 32, 64)},
        (16, 32), 2 * 16 * 2 * 3 * 32 * 64, 8 * 3 * 32 * 64,
    ),
    "experts of four bits": (
        "float[16, 32] x, float[16, 8] routes",
        'h = ms.QMoE <k = 2, activation_type = "silu"> (x, routes, up, s, , down, s, , gate, s)',
        {"up": bytes_of(8, 64, 16), "gate": bytes_of(8, 64, 16), "down": bytes_of(8, 32, 32), "s": (8, 64)},
        (16, 32), 2 * 16 * 2 * 3 * 32 * 64, 8 * 3 * 32 * 64,
    ),
    "table of four bits": (
        "int64[2, 10] ids",
        "a = ms.GatherBlockQuantized <bits = 4> (w, ids, s) h = ms.MatMulNBits <K = 64, N = 100> (a, w, s)",
        {"w": bytes_of(100, 32), "s": (100, 2)},
        (2, 10, 100), 2 * 20 * 64 * 100, 6400,
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_shapes_operations_and_parameters_follow_from_the_operators_definition(name, operations):
    inputs, nodes, stored, *expected = CASES[name]
    work = graph(inputs, nodes, **stored)
    assert [work.network.outputs[0].shape, operations(work), work.network.parameters] == expected
    assert not any(node.kind == "unknown" for node in work.network.nodes)


def test_weights_of_four_bits_take_half_a_byte(chip):
    inputs, nodes, stored, *_ = CASES["four bits"]
    assert graph(inputs, nodes, **stored).plan(chip).geometry["weight_bytes"] == 65_536 / 2 + 256 * 8 * 4
