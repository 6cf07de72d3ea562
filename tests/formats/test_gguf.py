"""GGUF files as models. They are written here by the layout of ggml's docs/gguf.md, with zeros for their weights."""

import math
import struct

import pytest

import perfmodel as pm
from perfmodel.formats.models.model_config import load_model

HIDDEN, WIDTH, VOCAB, LAYERS, KV = 256, 512, 5120, 2, 64
BITS = {0: 32, 1: 16, 2: 4.5, 13: 5.5, 14: 6.5625}
"""Of F32, F16, Q4_0, Q5_K and Q6_K, by ggml's numbers."""
SETTINGS = {
    "embedding_length": HIDDEN, "block_count": LAYERS, "feed_forward_length": WIDTH, "attention.head_count": 8,
    "attention.head_count_kv": 2, "context_length": 4096,
}  # fmt: skip


def text(words):
    return struct.pack("<Q", len(words)) + words.encode()


def tensors(kind):
    shapes = {
        "attn_q": (HIDDEN, HIDDEN),
        "attn_k": (HIDDEN, KV),
        "attn_v": (HIDDEN, KV),
        "attn_output": (HIDDEN, HIDDEN),
    }
    shapes |= {"ffn_gate": (HIDDEN, WIDTH), "ffn_up": (HIDDEN, WIDTH), "ffn_down": (WIDTH, HIDDEN)}
    found = [("token_embd.weight", (HIDDEN, VOCAB), kind), ("output.weight", (HIDDEN, VOCAB), 14)]
    found += [(f"blk.{at}.{name}.weight", shape, kind) for at in range(LAYERS) for name, shape in shapes.items()]
    return found + [(f"blk.{at}.{name}_norm.weight", (HIDDEN,), 0) for at in range(LAYERS) for name in ("attn", "ffn")]


def gguf(listed, architecture="llama", **changes):
    entries = [text("general.architecture") + struct.pack("<I", 8) + text(architecture)]
    entries += [text("tokenizer.ggml.tokens") + struct.pack("<IIQ", 9, 8, VOCAB) + text("token") * VOCAB]
    entries += [
        text(f"{architecture}.{key}") + struct.pack("<II", 4, each) for key, each in (SETTINGS | changes).items()
    ]
    head, offset = b"GGUF" + struct.pack("<IQQ", 3, len(listed), len(entries)) + b"".join(entries), 0
    for name, shape, kind in listed:
        head += text(name) + struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, kind, offset)
        offset += int(math.prod(shape) * BITS[kind] / 8)
    return head + bytes(-len(head) % 32 + offset)


@pytest.mark.parametrize(("kind", "timed_as"), [(2, "q4_0"), (13, "q4_k_m"), (1, "fp16")])
def test_a_file_gives_the_shape_and_its_own_bytes(write, kind, timed_as):
    step = pm.workload("llm-step", model=write("tiny.gguf", gguf(listed := tensors(kind))))
    heads = step.model.layers[0].heads
    assert (step.model.hidden, step.model.vocab, len(step.model.layers), heads.queries) == (HIDDEN, VOCAB, LAYERS, 8)
    assert step.types.weights == timed_as
    in_the_file = sum(math.prod(shape) * BITS[own] / 8 for _, shape, own in listed)
    assert step.exact_counts()["weight_bytes"] == pytest.approx(in_the_file, rel=2e-3)


def test_a_file_without_a_suffix_and_a_split_one_read_alike(write):
    whole, listed = load_model(write("sha256-blob", gguf(tensors(2)))), tensors(2)
    first = write("tiny-00001-of-00002.gguf", gguf(listed[:5]))
    with pytest.raises(pm.InputError, match=r"00002-of-00002\.gguf is not beside it"):
        load_model(first)
    second = write("tiny-00002-of-00002.gguf", gguf(listed[5:]))
    assert load_model(second).layers == load_model(first).layers == whole.layers


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (gguf(tensors(2))[:100], "Did its download finish"),
        (gguf(tensors(2))[:-50_000], "Did its download finish"),
        (b"", "Did its download finish"),
        (gguf(tensors(2), "rwkv7"), "architecture 'rwkv7'.*config.json"),
        (gguf(tensors(2), block_count=3), "but its settings describe"),
    ],
    ids=["header", "weights", "empty", "architecture", "layers"],
)
def test_a_file_that_cannot_be_read_rightly_is_refused(write, data, message):
    with pytest.raises(pm.InputError, match=message):
        load_model(write("bad.gguf", data))


def test_a_folder_names_its_file(write, tmp_path):
    write("folder/tiny.gguf", gguf(tensors(2)))
    with pytest.raises(pm.InputError, match=r"such as tiny\.gguf"):
        load_model("folder", tmp_path)


def test_the_backend_decides_the_type_of_the_inputs():
    prompt = {"model": "llama-2-7b", "weight_dtype": "q4_0", "phase": "prefill"}
    for software, inputs in (("llama.cpp-cuda", "int8"), ("llama.cpp-vulkan", "bf16")):
        chip = pm.load_chip("rtx4090", software=software)
        usual, named = (pm.workload("llm-step", **prompt, **more) for more in ({}, {"activation_dtype": inputs}))
        assert pm.predict(chip, usual).time_s == pm.predict(chip, named).time_s
