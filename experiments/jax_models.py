"""ResNet-50 and a vision transformer as JAX functions, with the shapes of their weights and no values."""

import math
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

import perfmodel as pm

RESNET_STAGES = ((64, 3), (128, 4), (256, 6), (512, 3))
"""Each one's channels and blocks (He et al., 2016)."""
CLASSES, SIDE, PATCH, HEAD_DIM = 1000, 224, 16, 64


def _layer(*shape: int) -> dict[str, jax.ShapeDtypeStruct]:
    return {"w": jax.ShapeDtypeStruct(shape, jnp.bfloat16), "b": jax.ShapeDtypeStruct(shape[-1:], jnp.bfloat16)}


def _convolved(x: Array, layer: Any, stride: int = 1) -> Array:
    """With its batch norm folded in."""
    axes = "NHWC", "HWIO", "NHWC"
    return jax.lax.conv_general_dilated(x, layer["w"], (stride, stride), "SAME", dimension_numbers=axes) + layer["b"]


def _linear(x: Array, layer: Any) -> Array:
    return x @ layer["w"] + layer["b"]


def _workload(function: Any, weights: Any, batch: int) -> pm.Workload:
    images = jax.ShapeDtypeStruct((batch, SIDE, SIDE, 3), jnp.bfloat16)
    return pm.workload("graph", function=function, inputs=(weights, images))


def resnet50(batch: int) -> pm.Workload:
    def blocks(inputs: int) -> Iterator[dict[str, Any]]:
        for width, count in RESNET_STAGES:
            for _ in range(count):
                block = {"a": _layer(1, 1, inputs, width), "b": _layer(3, 3, width, width)}
                block["c"] = _layer(1, 1, width, 4 * width)
                yield block | ({"skip": _layer(1, 1, inputs, 4 * width)} if inputs != 4 * width else {})
                inputs = 4 * width

    def resnet50(weights: Any, images: Array) -> Array:
        x = jax.nn.relu(_convolved(images, weights["stem"], 2))
        x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")
        for place, block in enumerate(weights["blocks"]):
            stride = 2 if place and "skip" in block else 1
            y = jax.nn.relu(_convolved(jax.nn.relu(_convolved(x, block["a"])), block["b"], stride))
            x = jax.nn.relu(
                _convolved(y, block["c"]) + (_convolved(x, block["skip"], stride) if "skip" in block else x)
            )
        return _linear(x.mean((1, 2)), weights["head"])

    return _workload(
        resnet50, {"stem": _layer(7, 7, 3, 64), "blocks": [*blocks(64)], "head": _layer(2048, CLASSES)}, batch
    )


def vision_transformer(batch: int, width: int = 768, layers: int = 12) -> pm.Workload:
    """By default ViT-B/16 (Dosovitskiy et al., 2021), with pooling in place of its class token."""

    def normed(x: Array, layer: Any) -> Array:
        return jax.nn.standardize(x) * layer["w"] + layer["b"]

    def vision_transformer(weights: Any, images: Array) -> Array:
        x = _convolved(images, weights["patches"], PATCH).reshape(batch, -1, width)
        for block in weights["blocks"]:
            qkv = _linear(normed(x, block["norm1"]), block["qkv"]).reshape(batch, -1, 3 * width // HEAD_DIM, HEAD_DIM)
            q, k, v = jnp.split(qkv, 3, axis=2)
            scores = jax.nn.softmax(jnp.einsum("bqhd,bkhd->bhqk", q, k) / math.sqrt(HEAD_DIM))
            x += _linear(jnp.einsum("bhqk,bkhd->bqhd", scores, v).reshape(x.shape), block["out"])
            x += _linear(jax.nn.gelu(_linear(normed(x, block["norm2"]), block["up"])), block["down"])
        return _linear(x.mean(1), weights["head"])

    block = {"qkv": _layer(width, 3 * width), "out": _layer(width, width), "norm1": _layer(width)}
    block |= {"up": _layer(width, 4 * width), "down": _layer(4 * width, width), "norm2": _layer(width)}
    weights = {"patches": _layer(PATCH, PATCH, 3, width), "blocks": [block] * layers, "head": _layer(width, CLASSES)}
    return _workload(vision_transformer, weights, batch)
