"""The verbs take objects and dicts, and what they return shows itself."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import perfmodel as pm
from tests.approximately import approx

GEMM = {"name": "gemm", "m": 64, "n": 4096, "k": 4096}
SHEET = {"cores": 64, "clock_ghz": 1.5, "tflops": {"bf16": 300}}
SPACE = pm.ParameterMap("rebel100", {"compute.cores": (4, 64), "dram.efficiency": None, "dma.setup_ns": None})


def test_a_dict_gives_the_chip_that_a_file_does_and_is_left_alone(write):
    contents = {"base": "rebel100", "dram": {"stacks": {"value": np.int64(2), "range": (1, 2)}}}
    from_file = pm.load_chip(write("chip.toml", 'base = "rebel100"\ndram.stacks = 2'))
    assert pm.load_chip(contents).parameters() == from_file.parameters()
    assert contents == {"base": "rebel100", "dram": {"stacks": {"value": 2, "range": (1, 2)}}}


def test_a_chip_from_a_sheet_saves_itself(tmp_path):
    chip = pm.new_chip(SHEET | {"memory": {"type": "HBM3", "bandwidth_gb_s": 2000, "capacity_gib": 64}})
    chip.replace({"compute.cores": 80}).save(tmp_path / "new.toml")
    loaded = pm.load_chip(tmp_path / "new.toml")
    assert loaded.to_frame().value.tolist() == chip.replace({"compute.cores": 80}).to_frame().value.tolist()
    assert loaded.to_frame().set_index("parameter").source["compute.clock_ghz"] == "published"


def test_a_chip_that_could_not_be_read_back_is_not_saved(chip, tmp_path):
    for changes, message in [(jnp.array(1.5), "whole number"), (jnp.ones(2), "one design")]:
        with pytest.raises(pm.InputError, match=message):
            chip.replace({"dram.stacks": changes}).save(tmp_path / "chip.toml")
    assert list(tmp_path.iterdir()) == []


def test_names_dicts_and_objects_give_one_answer(preset):
    work = pm.workload("gemm", m=64, n=4096, k=4096)
    assert pm.predict("rebel100", GEMM).time_s == pm.predict(preset, work).time_s
    changed = preset.replace({"dram.stacks": 2})
    swept = pm.sweep({"chip": changed, "workload": work, "vary": {"workload.m": [64, 8192]}})
    assert swept.best[0]["time_s"] == approx(pm.predict(changed, work).time_s, rel=1e-5)
    assert swept.to_frame()["workload.m"].tolist() == [64, 8192]
    assert len(swept.plot().axes[0].patches) == 2


def test_a_tables_columns_override_a_workloads_arguments(chip):
    model = {"hidden_size": 256, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 512}
    step = pm.workload("llm-step", model=model | {"model_type": "llama", "vocab_size": 1000}, context_tokens=77)
    found = pm.validate(chip, step, {"batch": [3], "time_us": [10]})
    assert found.columns["predicted"][0] == approx(1e6 * pm.predict(chip, step.replace({"batch": 3})).time_s, rel=1e-4)


def test_a_prediction_shows_its_numbers(chip):
    found = pm.predict(chip, GEMM)
    assert f"Time: {found.time_s * 1e6:.4g} us, limited by {found.bottleneck}" in str(found)
    assert found.to_frame().time_s.sum() == approx(found.time_s, rel=1e-5)
    many = jax.tree.map(lambda leaf: jnp.stack([leaf, leaf]), found)
    assert "2 designs" in str(many) and many.to_frame().bottleneck.tolist() == [found.bottleneck] * 2


def test_printing_under_a_transformation_works(chip):
    texts = []
    jax.eval_shape(lambda each: texts.extend(map(str, (each, each.dram, pm.predict(each, GEMM)))), chip)
    assert "time_s" in texts[-1] and "pin_rate_gbps" in texts[1]


def test_users_text_stays_text_in_a_notebook_and_a_plot(tmp_path):
    chip = pm.load_chip({"base": "rebel100", "name": r"<b>$\x$</b>"})
    assert "&lt;b&gt;" in chip._repr_html_() and "<b>" not in chip._repr_html_()
    chip.plot(tmp_path / "roofline.png")
    assert (tmp_path / "roofline.png").read_bytes().startswith(b"\x89PNG")


@given(st.lists(st.floats(-1e6, 1e6), min_size=3, max_size=3))
def test_any_vector_gives_a_chip_within_the_bounds(vector):
    chip = SPACE.to_chip(jnp.array(vector), whole=True)
    assert chip.compute.cores in range(4, 65) and 0 < chip.dram.efficiency <= 1 and chip.dma.setup_ns >= 0


def test_the_map_inverts(chip):
    inside = chip.replace({"dram.efficiency": 0.8})
    back = SPACE.to_chip(SPACE.to_vector(inside)).parameters()
    assert [back[path] for path in SPACE.paths] == approx([16, 0.8, float(chip.dma.setup_ns)], rel=1e-4)
