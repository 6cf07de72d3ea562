"""One small network, written for each of the three importers: convolutions, then two causal transformer blocks."""

import jax
import jax.numpy as jnp
import numpy as np
import onnx.parser
from onnx import TensorProto, helper, numpy_helper

BATCH, SIDE, CHANNELS, WIDTH, HEADS, BLOCKS, CLASSES = 4, 64, 32, 256, 4, 2, 16
TOKENS = (SIDE // 4) ** 2
LINEARS = {"qkv": (WIDTH, 3 * WIDTH), "out": (WIDTH, WIDTH), "up": (WIDTH, 4 * WIDTH), "down": (4 * WIDTH, WIDTH)}

PARAMETERS = (
    CHANNELS * (3 * 9 + 1)
    + WIDTH * (CHANNELS * 9 + 1)
    + BLOCKS * (4 * WIDTH + sum((ins + 1) * outs for ins, outs in LINEARS.values()))
    + (WIDTH + 1) * CLASSES
)
STEM_OPERATIONS = 2 * (SIDE // 2) ** 2 * CHANNELS * 3 * 9
OPERATIONS_PER_SAMPLE = STEM_OPERATIONS + 2 * (
    TOKENS * WIDTH * CHANNELS * 9 + BLOCKS * TOKENS * (12 * WIDTH**2 + 2 * TOKENS * WIDTH) + WIDTH * CLASSES
)


def shaped(*shape, dtype=jnp.float32):
    return jax.ShapeDtypeStruct(shape, dtype)


def jax_weights():
    def linear(*shape):
        return {"w": shaped(*shape), "b": shaped(shape[-1])}

    block = {name: linear(*shape) for name, shape in LINEARS.items()} | {"n1": linear(WIDTH), "n2": linear(WIDTH)}
    stem = {"c1": linear(3, 3, 3, CHANNELS), "c2": linear(3, 3, CHANNELS, WIDTH)}
    return stem | {"blocks": [block] * BLOCKS, "head": linear(WIDTH, CLASSES)}


def jax_block(x, weights):
    def linear(name, x):
        return x @ weights[name]["w"] + weights[name]["b"]

    def norm(name, x):
        centred = x - x.mean(-1, keepdims=True)
        return centred / jnp.sqrt(x.var(-1, keepdims=True) + 1e-5) * weights[name]["w"] + weights[name]["b"]

    q, k, v = (each.reshape(len(x), TOKENS, HEADS, -1) for each in jnp.split(linear("qkv", norm("n1", x)), 3, -1))
    scores = jnp.where(jnp.tril(jnp.ones((TOKENS, TOKENS), bool)), jnp.einsum("bqhd,bkhd->bhqk", q, k) / 8, -1e9)
    x = x + linear("out", jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(scores), v).reshape(x.shape))
    return x + linear("down", jax.nn.gelu(linear("up", norm("n2", x))))


def jax_network(weights, x):
    for name in ("c1", "c2"):
        x = jax.lax.conv_general_dilated(x, weights[name]["w"], (2, 2), "SAME", None, None, ("NHWC", "HWIO", "NHWC"))
        x = jax.nn.relu(x + weights[name]["b"].reshape(1, 1, 1, -1))
    x = x.reshape(len(x), TOKENS, WIDTH)
    for block in weights["blocks"]:
        x = jax_block(x, block)
    return x.mean(1) @ weights["head"]["w"] + weights["head"]["b"]


def torch_network():
    from torch import nn

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.n1, self.n2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
            self.qkv, self.out, self.up, self.down = (nn.Linear(*shape) for shape in LINEARS.values())

        def forward(self, x):
            q, k, v = self.qkv(self.n1(x)).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4).unbind(0)
            attended = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
            x = x + self.out(attended.transpose(1, 2).flatten(2))
            return x + self.down(nn.functional.gelu(self.up(self.n2(x))))

    class Network(nn.Module):
        def __init__(self):
            super().__init__()
            convolutions = nn.Conv2d(3, CHANNELS, 3, 2, 1), nn.Conv2d(CHANNELS, WIDTH, 3, 2, 1)
            self.stem = nn.Sequential(convolutions[0], nn.ReLU(), convolutions[1], nn.ReLU())
            self.blocks, self.head = nn.Sequential(*(Block() for _ in range(BLOCKS))), nn.Linear(WIDTH, CLASSES)

        def forward(self, x):
            return self.head(self.blocks(self.stem(x).flatten(2).transpose(1, 2)).mean(1))

    return Network().eval()


class OnnxWriter:
    """Weights are declared as lying in a file that does not exist."""

    def __init__(self):
        self.nodes, self.stored = [], []

    def __call__(self, op, *inputs, outputs=1, **settings):
        names = [f"{op}_{len(self.nodes)}_{at}" for at in range(outputs)]
        self.nodes.append(helper.make_node(op, inputs, names, f"/{op}_{len(self.nodes)}", **settings))
        return names[0] if outputs == 1 else names

    def weight(self, *shape, kind=TensorProto.FLOAT):
        stored = TensorProto(
            name=f"w{len(self.stored)}", dims=shape, data_type=kind, data_location=TensorProto.EXTERNAL
        )
        stored.external_data.add(key="location", value="absent.bin")
        self.stored.append(stored)
        return stored.name

    def constant(self, values, dtype=np.int64):
        return self("Constant", value=numpy_helper.from_array(np.array(values, dtype)))

    def model(self, shape, output, output_shape=None):
        ends = [helper.make_tensor_value_info(*each) for each in (("x", 1, shape), (output, 1, output_shape))]
        graph = helper.make_graph(self.nodes, "written", ends[:1], ends[1:], self.stored)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid("own", 1)])


def onnx_text(text, *, as_nodes=False, **stored):
    """A model in ONNX's own syntax. Each stored tensor is an array, or the shape of one of floats."""
    opsets = '"": 24, "com.microsoft": 1, "com.microsoft.nchwc": 1'
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{opsets}]> {text}")
    for name, given in stored.items():
        tensor = numpy_helper.from_array(np.ones(given, np.float32) if isinstance(given, tuple) else given, name)
        if as_nodes:
            model.graph.node.insert(0, helper.make_node("Constant", [], [name], value=tensor))
        else:
            model.graph.initializer.append(tensor)
    return model


def onnx_network():
    add, x = OnnxWriter(), "x"

    def linear(x, ins, outs):
        return add("Add", add("MatMul", x, add.weight(ins, outs)), add.weight(outs))

    def norm(x):
        return add("LayerNormalization", x, add.weight(WIDTH), add.weight(WIDTH))

    def reshaped(x, *sizes):
        batch = add("Slice", add("Shape", x), add.constant([0]), add.constant([1]))
        return add("Reshape", x, add("Concat", batch, add.constant(sizes), axis=0))

    for ins, outs in ((3, CHANNELS), (CHANNELS, WIDTH)):
        x = add("Relu", add("Conv", x, add.weight(outs, ins, 3, 3), add.weight(outs), strides=[2, 2], pads=[1] * 4))
    x = add("Transpose", reshaped(x, WIDTH, -1), perm=[0, 2, 1])
    for _ in range(BLOCKS):
        parts = add("Split", linear(norm(x), *LINEARS["qkv"]), axis=2, outputs=3)
        orders = [0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]
        q, k, v = (add("Transpose", reshaped(p, TOKENS, HEADS, -1), perm=o) for p, o in zip(parts, orders, strict=True))
        mask = add.constant(np.triu(np.full((TOKENS, TOKENS), -1e9), 1), np.float32)
        scores = add("Add", add("Div", add("MatMul", q, k), add.constant(8, np.float32)), mask)
        attended = add("Transpose", add("MatMul", add("Softmax", scores), v), perm=[0, 2, 1, 3])
        x = add("Add", x, linear(reshaped(attended, TOKENS, WIDTH), *LINEARS["out"]))
        up = linear(norm(x), *LINEARS["up"])
        gate = add("Add", add("Erf", add("Div", up, add.constant(2**0.5, np.float32))), add.constant(1, np.float32))
        x = add("Add", x, linear(add("Mul", add("Mul", up, gate), add.constant(0.5, np.float32)), *LINEARS["down"]))
    x = add("Gemm", add("ReduceMean", x, axes=[1], keepdims=0), add.weight(WIDTH, CLASSES), add.weight(CLASSES))
    return add.model(["batch", 3, SIDE, SIDE], x)
