"""The onnx package's own cases for each operator, whose expected results come from its reference implementation."""

import math
import warnings

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from perfmodel.core.errors import InputError
from perfmodel.formats.graphs.onnx_model import Walk
from perfmodel.operators.graph.graph import MATRIX_KINDS

PRODUCTS = """MatMul MatMulInteger QLinearMatMul Gemm GroupedMatMul Conv ConvInteger QLinearConv DeformConv
ConvTranspose CausalConvWithState Attention FlexAttention LinearAttention LSTM GRU RNN Einsum""".split()


@pytest.fixture(scope="module")
def cases():
    """Each case of tensors alone: its name, its model, its inputs and results, and the walk or the refusal."""
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        collected = collect_testcases(None)
    found = []
    for case in collected:
        inputs, results = ([as_array(each) for each in own] for own in case.data_sets[0])
        if all(isinstance(each, np.ndarray) for each in (*inputs, *results)):
            found.append((case.name, case.model, inputs, results, walked(case.model, inputs)))
    return found


def as_array(value):
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic) else value


def walked(model, inputs):
    """Sizes, axes and scales become constants, as an exporter writes them."""
    model = onnx.ModelProto.FromString(model.SerializeToString())
    for declared, values in zip(model.graph.input, inputs, strict=True):
        if values.ndim < 2 and values.size <= 8 and values.dtype.kind in "ifb":
            model.graph.initializer.append(numpy_helper.from_array(values, declared.name))
    try:
        return Walk(model, None)
    except InputError as refusal:
        return refusal


def expected_operations(node, inputs, results):
    """Twice the multiplications in the operator's definition, from the shapes of the case's own arrays."""
    given = dict(zip(filter(None, node.input), inputs, strict=False))
    at = [given.get(name) for name in node.input] + [None] * 4
    settings, result = {each.name: helper.get_attribute_value(each) for each in node.attribute}, results[0]
    match node.op_type:
        case "MatMul" | "MatMulInteger" | "QLinearMatMul" | "GroupedMatMul":
            return 2 * result.size * at[0].shape[-1]
        case "Gemm":
            return 2 * result.size * at[1].shape[settings.get("transB", 0)]
        case "Conv" | "ConvInteger" | "DeformConv" | "CausalConvWithState" | "QLinearConv":
            return 2 * result.size * math.prod(at[3 if node.op_type == "QLinearConv" else 1].shape[1:])
        case "ConvTranspose":
            return 2 * at[0].size * math.prod(at[1].shape[1:])
        case "Attention" | "FlexAttention":
            return 2 * (at[0].size + result.size) * (at[1].shape[-2] + (0 if at[4] is None else at[4].shape[-2]))
        case "LinearAttention":
            key_depth = at[1].shape[-1] // settings["kv_num_heads"]
            passes = 1 + (b"delta" in settings.get("update_rule", b"gated_delta"))
            return 2 * key_depth * (passes * at[2].size + result.size)
        case "LSTM" | "GRU" | "RNN":
            return 2 * math.prod(at[0].shape[:2]) * (at[1].size + at[2].size)
        case "Einsum" if len(inputs) > 1:
            terms = settings["equation"].decode().replace(" ", "").partition("->")[0].split(",")
            sizes = {c: size for term, each in zip(terms, inputs, strict=True) for c, size in labelled(term, each)}
            return 2 * math.prod(sizes.values())
    return 0


def labelled(term, array):
    return zip(term.replace("...", "0123"[: array.ndim + 3 - len(term)]), array.shape, strict=True)


def test_no_case_has_a_wrong_shape(cases):
    wrong = [
        name
        for name, _, _, results, walk in cases
        if isinstance(walk, Walk) and [each.shape for each in walk.outputs] != [each.shape for each in results]
    ]
    assert wrong == []


def test_no_case_has_a_wrong_count(cases):
    wrong, checked = {}, 0
    for name, model, inputs, results, walk in cases:
        if isinstance(walk, Walk) and len(model.graph.node) == 1 and not model.functions:
            nodes = (each for each in walk.built.nodes if each.kind in MATRIX_KINDS)
            count = sum(each.repeats * each.detail.operations for each in nodes)
            expected = expected_operations(model.graph.node[0], inputs, results)
            checked += expected > 0
            wrong |= {} if count == pytest.approx(expected) else {name: (count, expected)}
    assert wrong == {}
    assert checked > 100


def test_every_product_is_known_and_few_other_cases_are_refused(cases):
    missed = [
        (name, str(walk))
        for name, model, _, _, walk in cases
        if [each.op_type in PRODUCTS for each in model.graph.node] == [True]
        and (not isinstance(walk, Walk) or any(each.kind == "unknown" for each in walk.built.nodes))
    ]
    assert missed == []
    assert sum(isinstance(walk, Walk) for *_, walk in cases) > 0.9 * len(cases)
