import pytest
from onnx import TensorProto, helper

import perfmodel as pm
from tests.graphs import models
from tests.graphs.models import OnnxWriter, onnx_text


def test_a_model_loads_without_its_weights_and_costs_what_the_jax_function_does(onnx_file, from_jax, operations, chip):
    work = pm.workload("graph", file=onnx_file, dtype="bf16", batch=models.BATCH)
    assert (work.network.parameters, operations(work, 3)) == (models.PARAMETERS, 3 * models.OPERATIONS_PER_SAMPLE)
    assert float(pm.predict(chip, work).time_s) == pytest.approx(float(pm.predict(chip, from_jax).time_s), rel=0.01)
    assert work.network == pm.workload("graph", file=onnx_file).network


def product(shape):
    add = OnnxWriter()
    return add.model(shape, add("MatMul", "x", add.weight(8, 4)))


def test_open_sizes_are_given_by_name_or_refused(operations):
    assert operations(pm.workload("graph", file=product(["n", "rows", 8]), dims="rows:10")) == 2 * 10 * 8 * 4
    with pytest.raises(pm.InputError, match="dims=rows:N"):
        pm.workload("graph", file=product(["n", "rows", 8]))
    with pytest.raises(pm.InputError, match="Did you mean 'rows'"):
        pm.workload("graph", file=product(["n", "rows", 8]), dims={"row": 10})
    with pytest.raises(pm.InputError, match="shape of the input 'x' is unknown"):
        pm.workload("graph", file=product([1, None, 8]))


def test_an_open_length_of_text_is_assumed_aloud(operations):
    work = pm.workload("graph", file=product(["batch_size", "sequence_length", 8]))
    assert operations(work) == 2 * 128 * 8 * 4
    assert "dims=sequence_length:N" in work.notes()[0]


def test_an_unknown_operator_that_matters_is_refused_until_its_bytes_are_accepted(cli, write):
    add, elements = OnnxWriter(), 2**27
    path = write(
        "own.onnx", add.model([1, elements], add("Mystery", "x", domain="own"), [1, elements]).SerializeToString()
    )
    message = cli.refusal("predict", "h200", "graph", f"file={path}")
    assert "Mystery" in message and "unknown_operators=bytes" in message
    report = cli.json("predict", "h200", "graph", f"file={path}", "unknown_operators=bytes")
    assert report["time_s"] > 2 * 4 * elements / 4.9e12
    assert report["unknown_operators"] == {"Mystery": pytest.approx(1, abs=0.01)}
    assert report["interval_90_s"][1] > 9 * report["time_s"]
    assert any("Mystery" in note for note in report["notes"])


def test_the_interval_of_an_unknown_product_reaches_the_time_of_the_real_one(chip):
    add, side = OnnxWriter(), 16384
    model = add.model([side, side], add("Mystery", "x", add.weight(side, side), domain="own"), [side, side])
    with pytest.raises(pm.InputError, match="Mystery, which takes weights"):
        pm.workload("graph", file=model)
    found = pm.interval(chip, pm.workload("graph", file=model, dtype="bf16", unknown_operators="bytes"))
    real_s = float(pm.predict(chip, pm.workload("gemm", m=side, n=side, k=side)).time_s)
    assert 10 * found.time_s < real_s < found.high_s
    assert found.unknown_operators * found.time_s == pytest.approx(2 * real_s, rel=0.2)  # at half the peak rate


@pytest.mark.parametrize(
    ("op", "settings", "cause"),
    [("NonZero", {}, "depends on the data"), ("Mystery", {"domain": "own"}, "not ONNX's own")],
)
def test_a_shape_that_stays_unknown_names_its_node(op, settings, cause):
    add = OnnxWriter()
    with pytest.raises(pm.InputError, match=f"/{op}_0.*{cause}"):
        pm.workload("graph", file=add.model([4, 4], add("Abs", add(op, "x", **settings))))


def test_quantised_products_run_on_the_narrow_units(chip):
    add = OnnxWriter()
    scale = add.constant(0.1, "float32")
    x = add("DequantizeLinear", add("QuantizeLinear", "x", scale), scale)
    y = add("MatMul", x, add("DequantizeLinear", add.weight(64, 32, kind=TensorProto.INT8), scale))
    geometry = pm.workload("graph", file=add.model([4, 64], y)).plan(chip).geometry
    assert "product int8" in geometry["rows"]
    assert geometry["weight_bytes"] == 64 * 32


def test_loops_and_recurrent_layers_count_each_trip(operations):
    add, inner = OnnxWriter(), OnnxWriter()
    ends = [("i", TensorProto.INT64, []), ("go", TensorProto.BOOL, []), ("y", 1, None)]
    ends.append((inner("MatMul", "y", add.weight(8, 8)), 1, None))
    trip, go, carry, result = (helper.make_tensor_value_info(*each) for each in ends)
    body = helper.make_graph(inner.nodes, "body", [trip, go, carry], [go, result])
    looped = add.model([2, 8], add("Loop", add.constant(5), "", "x", body=body))
    assert operations(pm.workload("graph", file=looped), 3) == 5 * 2 * 3 * 8 * 8
    add = OnnxWriter()
    lstm = add.model([10, 1, 8], add("LSTM", "x", add.weight(1, 64, 8), add.weight(1, 64, 16), hidden_size=16))
    assert operations(pm.workload("graph", file=lstm)) == 10 * 2 * 64 * (8 + 16)


def test_the_batch_is_the_axis_of_that_name_or_the_one_that_an_lstm_takes(operations):
    work = pm.workload("graph", file=product(["rows", "batch", 8]), dims="rows:10,batch:2")
    assert (int(work.batch), operations(work, 3)) == (2, 2 * 10 * 3 * 8 * 4)
    with pytest.raises(pm.InputError, match="dims=rows:N"):
        pm.workload("graph", file=product(["rows", "batch", 8]))
    for samples in (1, 4):
        text = f"g (float[50, {samples}, 64] x) => (y) {{ y = LSTM <hidden_size = 128> (x, w, r) }}"
        work = pm.workload("graph", file=onnx_text(text, w=(1, 512, 64), r=(1, 512, 128)))
        assert (int(work.batch), operations(work, 8)) == (samples, 78_643_200)


def test_an_omitted_input_does_not_make_a_mask_into_cached_keys(operations):
    text = """g (float[1, 8, 256, 64] q, float[1, 8, 256, 64] k, float[1, 8, 256, 64] v, float[1, 1, 256, 256] mask,
        int64[1] used) => (y) { y = Attention(q, k, v, mask, , , used) }"""
    assert operations(pm.workload("graph", file=onnx_text(text))) == 134_217_728


def test_weights_may_be_constant_nodes(operations):
    text = "g (float[8, 64] x) => (y) { h = MatMul(x, v) y = MatMul(h, w) }"
    work = pm.workload("graph", file=onnx_text(text, as_nodes=True, v=(64, 64), w=(64, 64)), phase="training")
    assert (work.network.parameters, operations(work)) == (8192, 327_680)
    assert "Constant nodes are taken for weights" in work.notes()[0]


def test_a_write_into_a_cache_moves_only_the_new_token(chip):
    text = "g (float[2, 8192, 64] past, float[2, 1, 64] new, int64[2] at) => (y) { y = TensorScatter(past, new, at) }"
    (kernel,) = pm.workload("graph", file=onnx_text(text)).plan(chip).kernels
    assert kernel.captured.size_bytes == 2 * 2 * 64 * 4 + 2 * 8


def test_broken_files_are_refused_by_name(cli, write, onnx_file):
    whole = onnx_file.read_bytes()
    for name, contents, cause in [
        ("cut.onnx", whole[: len(whole) // 2], "cut short"),
        ("empty.onnx", b"", "no ONNX graph"),
        ("pointer.onnx", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        ("wrong.onnx", product([2, 9]).SerializeToString(), "does not suit its inputs"),
        ("weights.safetensors", b"{}", "neither .onnx nor .pt2"),
        ("text.pt2", b"hello", "not a whole file"),
    ]:
        message = cli.refusal("predict", "h200", "graph", f"file={write(name, contents)}")
        assert name in message and cause in " ".join(message.split())


def test_a_graph_past_the_limit_is_refused(monkeypatch, onnx_file):
    monkeypatch.setattr("perfmodel.operators.graph.builder.MOST_NODES", 20)
    with pytest.raises(pm.InputError, match="over 20 nodes"):
        pm.workload("graph", file=onnx_file)
