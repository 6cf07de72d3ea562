"""The live page, in a real browser, gives what `predict` does."""

import json
import shutil
from contextlib import contextmanager

import pytest

import perfmodel as pm
from perfmodel.report.live import write_live_page

NAME = "<script>window.ran = 1</script><img src=x>"
STEP = {"model": "llama-3.1-70b", "weight_dtype": "fp8", "batch": 8, "context_tokens": 4096}
CASES = {
    "rebel100": ("llm-step", STEP, {"dram.pin_rate_gbps": 6.4, "dies": 6, "workload.batch": 48}),
    "rx7900xtx": ("gemm", dict.fromkeys("mnk", 2048), {"compute.cores": 60, "workload.m": 77}),
    "blackhole": ("gemm", dict.fromkeys("mnk", 4096), {"compute.clock_ghz": 0.9, "workload.k": 512}),
}


def written(cli, chip, name, arguments, path):
    cli.text("explain", chip, name, *(f"{key}={value}" for key, value in arguments.items()), "--page", path)
    return path


@contextmanager
def opened(path, ready="#live[data-drawn]", **options):
    """The page must ask for nothing but itself, and log nothing."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Debian's chromium")
    events = []
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(offline=True, **options)
        page.on("request", lambda request: events.append(request.url))
        page.on("console", lambda message: events.append(message.text))
        page.on("pageerror", events.append)
        page.goto(path.as_uri())
        page.wait_for_selector(ready)
        yield page
    assert set(events) == {path.as_uri()}


def shown(page, metric):
    return float(page.get_attribute(f'output[name="{metric}"]', "data-value"))


@pytest.mark.parametrize("chip", CASES)
def test_the_page_and_its_saved_chip_agree_with_predict(cli, tmp_path, chip):
    name, arguments, changes = CASES[chip]
    sizes = {path.removeprefix("workload."): each for path, each in changes.items() if path.startswith("workload.")}
    design = pm.load_chip(chip).replace({path: each for path, each in changes.items() if "workload." not in path})
    expected = pm.predict(design, work := pm.workload(name, **arguments | sizes))
    with opened(written(cli, chip, name, arguments, tmp_path / "page.html")) as page:
        for path, value in changes.items():
            page.fill(f'input[name="{path}"]', str(value))
        for metric in ("time_s", "power_w", "area_mm2", "cost_usd"):
            assert shown(page, metric) == pytest.approx(float(getattr(expected, metric)), rel=1e-3)
        assert page.inner_text("#bottleneck").startswith(f"Bottleneck: {expected.bottleneck} ")
        with page.expect_download() as download:
            page.click("#save")
        download.value.save_as(tmp_path / "saved.toml")
        page.reload()
        page.wait_for_selector("#live[data-drawn]")
        assert shown(page, "time_s") == pytest.approx(float(expected.time_s), rel=1e-3)
    assert pm.predict(pm.load_chip(tmp_path / "saved.toml"), work).time_s == expected.time_s


def test_it_works_by_keyboard_on_a_narrow_screen_names_faults_and_keeps_names_as_text(cli, write, tmp_path):
    chip = write("chip.toml", f"base = 'rebel100'\nname = '{NAME}'")
    path = written(cli, chip, "llm-step", STEP, tmp_path / "page.html")
    with opened(path, viewport={"width": 360, "height": 700}) as page:
        assert NAME in page.inner_text("h1") and page.evaluate("window.ran") is None
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        start_s = shown(page, "time_s")
        page.press('input[aria-label="dram.pin_rate_gbps"]', "ArrowRight")
        assert shown(page, "time_s") < start_s and not page.inner_text("#faults")
        for parameter, value, fault in (
            ("dram.stacks", "8", "PHYs do not fit the die's edge"),
            ("workload.batch", "9000", "Does not fit"),
            ("dies", "2.5", "dies must be a whole number"),
        ):
            page.fill(f'input[name="{parameter}"]', value)
            assert fault in page.inner_text("#faults")
        page.click("#reset")
        assert shown(page, "time_s") == start_s and not page.inner_text("#faults")


def test_another_page_is_not_replaced(write):
    with pytest.raises(pm.InputError, match="not one of our pages"):
        write_live_page(pm.load_chip("h200"), pm.workload("gemm", m=1, n=1, k=1), write("mine.html", "<p>Mine"))


def test_a_models_shape_can_be_dragged_in_a_notebooks_frame(write):
    chip, work = pm.load_chip("rebel100"), pm.workload("llm-step", **STEP)
    with opened(
        write("notebook.html", f"<link rel=icon href=data:,>{pm.explain(chip, work)._repr_html_()}"), "iframe"
    ) as page:
        frame = page.frames[1]
        frame.fill('input[name="workload.layers"]', "40")
        frame.press('input[name="workload.layers"]', "Tab")
        expected = pm.predict(chip, work.replace({"layers": 40}))
        assert shown(frame, "time_s") == pytest.approx(float(expected.time_s), rel=1e-3)


STUDY = """
chip = "mine.toml"
workload = { name = "llm-step", model = "config.json", batch = 8 }
vary = { "dram.standard" = ["hbm3e", "hbm4"], dies = [1, 2, 4], "compute.cores" = [8, 16] }
derive = { "noc.rows" = "compute.cores / 4" }
goal = { minimize = ["time_s", "cost_usd"], allow_unbuildable = true }
"""
CONFIG = {
    "model_type": "llama", "hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16,
    "num_attention_heads": 16, "vocab_size": 32000,
}  # fmt: skip


def test_a_click_on_the_front_loads_its_design_and_a_changed_model_is_not_shown_as_the_studys(cli, write, tmp_path):
    write("mine.toml", "base = 'rebel100'\n[compute]\nclock_ghz = 1.5")
    write("config.json", json.dumps(CONFIG))
    result = pm.sweep(write("study.toml", STUDY), out=(out := tmp_path / "results"))
    (tmp_path / "mine.toml").unlink()
    cli.text("report", out)
    assert len({design["dram.standard"] for design in result.front}) == 2
    with opened(out / "report.html") as page:
        assert shown(page, "time_s") == pytest.approx(result.best[0]["time_s"], rel=1e-3)
        page.wait_for_selector("body[data-drawn]")
        marks = page.locator("#front .layer_1_marks path")
        assert marks.count() == len(result.front)
        for place, design in enumerate(result.front):
            marks.nth(place).dispatch_event("click")
            page.wait_for_function(
                "each => Math.abs(document.querySelector('output[name=cost_usd]').dataset.value / each - 1) < 1e-3",
                arg=design["cost_usd"],
                timeout=5000,
            )
            assert shown(page, "time_s") == pytest.approx(design["time_s"], rel=1e-3)
    write("config.json", json.dumps(CONFIG | {"num_hidden_layers": 2}))
    cli.text("report", out)
    assert "no live view: a file that the workload reads has changed" in (out / "report.html").read_text()
