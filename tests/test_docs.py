"""The manual's examples run as written, and its generated pages are current."""

import inspect
import re
import runpy
import shlex
from pathlib import Path

import jax
import pytest

import perfmodel as pm

ROOT = Path(__file__).parents[1]
BUILD = runpy.run_path(str(ROOT / "docs" / "build.py"))
PAGES = sorted(str(page.relative_to(ROOT)) for page in ROOT.glob("docs/**/*.md"))
RUN_ELSEWHERE = ("docs/extending.md", "docs/benchmarks.md")
"""By test_extending.py, and by hand."""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_page(cli, page):
    """Return the names that its Python leaves."""
    names = {}
    Path("experiments").symlink_to(ROOT / "experiments")
    for block in blocks(page, "(?:toml|asm)"):
        Path(block.splitlines()[0][2:]).write_text(block)
    Path("runs.csv").write_text("".join(blocks(page, "csv")))
    with jax.numpy_rank_promotion("allow"):
        for block in blocks(page, "python"):
            exec(block, names)
    for _, *words in (shlex.split(line) for block in blocks(page, "sh") for line in block.splitlines()):
        assert re.search(
            "software profile|rebel100|blackhole|Neural DMA|report.html|picked to|Proved for", cli.text(*words)
        )
    return names


CLAIMS = {
    "docs/python.md": lambda n: n["slope"] < 0 and n["times_s"][-1] < n["times_s"][0] and n["fit"].converged,
    "docs/tutorials/what-if.md": lambda n: (
        (n["prediction"].bottleneck, n["changed"].prediction.bottleneck) == ("dram", "noc")
        and 0.5 < n["changed"].time_ratio < 1
    ),
    "docs/tutorials/sweep.md": lambda n: (
        n["swept"].front and n["loss"](n["vector"]) < n["loss"](n["space"].to_vector())
    ),
    "docs/tutorials/co-design.md": lambda n: (
        n["best"].fits
        and n["best"].buildable
        and n["best"].time_s < 0.7 * n["start"].time_s
        and n["best"].cost_usd < 1.03 * n["start"].cost_usd
        and n["best"].model_parameters == pytest.approx(n["parameters"], rel=0.03)
        and (n["best_step"].layers, n["best_step"].kv_heads) == (16, 4)
    ),
    "docs/tutorials/calibrate.md": lambda n: n["after"].median_error_pct < n["before"].median_error_pct,
    "docs/tutorials/network.md": lambda n: n["swept"].feasible and Path("roofline.png").exists(),
    **{page: lambda n, page=page: Path(f"{Path(page).stem}.png").exists() for page in PAGES if "components/" in page},
}
"""What a page's text says of its results."""


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "(?:sh|python)") and page not in RUN_ELSEWHERE]
)
def test_examples(cli, page):
    if "import torch" in (ROOT / page).read_text():
        pytest.importorskip("torch")
    names = run_page(cli, page)
    assert page not in CLAIMS or CLAIMS[page](names)


def test_the_reference_and_the_notebooks_are_current():
    stale = [path.name for path, text in BUILD["generated"]().items() if path.read_text() != text()]
    assert stale == [], "run python docs/build.py"


def test_the_reference_has_every_public_name_and_documents_every_argument():
    things = [thing for section in BUILD["SECTIONS"].values() for thing in section]
    assert {*pm.__all__, *pm.parts.__all__} <= {thing.__name__ for thing in things}
    things += [inspect.getattr_static(kind, name) for kind, names in BUILD["MEMBERS"].items() for name in names.split()]
    for thing in things:
        documented = re.findall(r"^    \**(\w+): ", inspect.getdoc(thing).partition("Args:")[2], re.MULTILINE)
        assert documented == [each.name for each in BUILD["arguments_of"](thing)], thing


def test_links_lead_to_a_file_and_a_heading():
    for page in (ROOT / name for name in ("README.md", "experiments/README.md", *PAGES)):
        for file, anchor in re.findall(r"\]\((?!https://)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
            anchors = {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}
            assert anchor in anchors, (page, anchor)


def test_the_readmes_examples_run_and_its_output_is_current(cli):
    for block in blocks("README.md", "python"):
        exec(block, {})
    for block in blocks("README.md", "console"):
        command, *shown = block.splitlines()
        printed = cli.text(*shlex.split(command)[2:]).splitlines()
        for line in shown:
            assert line == "..." or any(each.startswith(line) for each in printed), line


def test_the_predictions_beside_reported_figures_are_current(cli):
    pattern = r"^\| `(model=.*?)` \| ([\d.]+) \| ([\d.]+) to ([\d.]+) \| ([\d.]+) \|"
    rows = re.findall(pattern, (ROOT / "docs/model.md").read_text(), re.MULTILINE)
    assert len(rows) == 3
    for arguments, *shown_ms, reported_ms in rows:
        report = cli.json("predict", "rebel100", "llm-step", *arguments.split())
        time_ms, low_ms, high_ms = (each * 1e3 for each in (report["time_s"], *report["interval_90_s"]))
        assert [time_ms, low_ms, high_ms] == pytest.approx([float(each) for each in shown_ms], rel=0.02)
        assert low_ms < float(reported_ms) < high_ms
