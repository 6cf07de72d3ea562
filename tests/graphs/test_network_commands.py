import pytest

import perfmodel as pm
from tests.graphs import models


def test_predict_names_the_layers_in_its_table_its_plot_and_its_trace(cli, onnx_file, tmp_path):
    words = "predict", "rebel100", "graph", f"file={onnx_file}", "batch=8", "dtype=bf16"
    report = cli.json(*words, "--plot", tmp_path / "roof.png", "--trace", tmp_path / "run.pftrace")
    layers, times_s = report["layers"], report["time_by_operator_s"]
    assert report["matrix_operations"] == 8 * models.OPERATIONS_PER_SAMPLE
    assert (report["model_parameters"], report["unknown_operators"]) == (models.PARAMETERS, {})
    assert [each["time_s"] for each in layers] == sorted((times_s[each["name"]] for each in layers), reverse=True)
    assert sum(times_s.values()) == pytest.approx(report["time_s"], rel=1e-4)
    assert layers[0]["name"].encode() in (tmp_path / "run.pftrace").read_bytes()
    assert (tmp_path / "roof.png").read_bytes().startswith(b"\x89PNG")
    assert layers[0]["name"] in cli.text(*words)
    assert "needs the workload graph" in cli.refusal("predict", "h200", "gemm", "m=1", "n=1", "k=1", "--plot", "a.png")


def test_rows_with_different_networks_share_a_table_and_get_their_own_times(onnx_file, write, chip):
    add = models.OnnxWriter()
    other = write("other.onnx", add.model(["n", 512], add("MatMul", "x", add.weight(512, 512))).SerializeToString())
    rows = [(onnx_file, 8), (other, 64), (onnx_file, 32)]
    table = write("runs.csv", "file,batch,latency_ms\n" + "".join(f"{file},{batch},1\n" for file, batch in rows))
    predicted_ms = pm.validate(chip, "graph", table, arguments={"dtype": "bf16"}).columns["predicted"]
    for (file, batch), time_ms in zip(rows, predicted_ms, strict=True):
        alone = pm.predict(chip, pm.workload("graph", file=file, batch=batch, dtype="bf16"))
        assert time_ms == pytest.approx(1e3 * float(alone.time_s), rel=1e-4)


def test_single_convolutions_load_as_they_stand_and_beat_the_roofline(reference, cli, write, tmp_path):
    sheet = "cores = 80\nclock_ghz = 1.53\ntflops = { fp16 = 125, fp32 = 15.7 }\ncache_mib = [6]\ntdp_w = 300\n"
    sheet += 'memory = { type = "HBM2", bandwidth_gb_s = 900, capacity_gib = 16 }'
    cli.text("new", write("v100.sheet.toml", sheet), "--out", tmp_path / "v100.toml")
    result = pm.validate(
        tmp_path / "v100.toml",
        "conv",
        reference / "networks/convolutions.csv",
        where=["device=v100_sxm2", "dtype=fp16", "direction=forward"],
    )
    assert (result.rows, result.software) == (94, ["cudnn"])
    assert result.median_error_pct < min(26, result.roofline_median_error_pct / 2)
