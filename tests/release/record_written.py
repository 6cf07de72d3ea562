"""Records files that a release writes, and what it says of each chip, in `written/RELEASE/`.

Run it as `python tests/release/record_written.py RELEASE` where that release is installed, the oldest first. Never run
it on later code, and never edit what it wrote.
"""

import contextlib
import json
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from surface import INPUTS, command_json

import perfmodel as pm

WRITTEN, PACKAGE = Path(__file__).parent.absolute() / "written", Path(pm.__file__).parent
# Each could be built under version 1's equations, and breaks a limit that came later.
STRETCHED = {"three-stacks": {"dram.stacks": 3}, "fast-clock": {"compute.clock_ghz": 4}, "hot": {"compute.cores": 56}}
SHEET = {"cores": 64, "clock_ghz": 1.5, "tflops": {"bf16": 200}, "die_mm2": 500, "tdp_w": 300}
SHEET |= {"memory": {"type": "HBM3", "bandwidth_gb_s": 1600, "capacity_gib": 48}}


def first_release(chips: Path, out: Path) -> dict[str, dict]:
    from perfmodel.formats.chip_writer import write_chip

    made = {name: pm.load_chip(name) for name in command_json("list")["chips"]}
    made |= {name: made["rebel100"].replace(changes) for name, changes in STRETCHED.items()}
    made["hot"] = made["hot"].replace({"power.delivery_factor": 6})
    facts = {}
    for name, chip in made.items():
        write_chip(chip, path := chips / f"{name}.toml")
        totals = command_json("show", path)["totals"]
        is_buildable = totals["die_area_mm2"] <= float(chip.area.reticle_mm2) and totals["edge_share"] <= 1
        facts[name] = {"die_area_mm2": totals["die_area_mm2"], "buildable": is_buildable}
    return facts


def later_release(chips: Path, out: Path) -> dict[str, dict]:
    from perfmodel.chips.buildability import unbuildable

    def stop_after_a_part(done: int, _total: int) -> None:
        if done:
            raise KeyboardInterrupt

    (out / "fit").mkdir()
    command_json("calibrate", "recipe.toml", "--out", out / "fit/mine.toml")
    command_json("sweep", "study.toml", "--out", out / "swept")
    command_json("optimize", "study.toml", "--out", out / "optimized", "--evaluations", 1000)
    command_json("suggest", "rebel100", "gemm", "made_up_runs.csv", "--runs", 4, "--out", out / "suggested.csv")
    with contextlib.suppress(KeyboardInterrupt):
        pm.sweep("study.toml", out / "unfinished", progress=stop_after_a_part)
    shutil.copy(PACKAGE / "chips/profiles/cudnn.toml", out / "profile.toml")
    shutil.copy(next(PACKAGE.rglob("rebel100-budget.toml")), out / "study.toml")
    pm.load_chip(WRITTEN / "cf3d688/fitted_h200.toml").save(chips / "saved-again.toml")
    made = {name: pm.load_chip(name) for name in ("rebel100", "atom", "h200", "mi300x", "blackhole", "rx6900xt")}
    facts = {}
    for name, chip in (made | {"new": pm.new_chip(SHEET)}).items():
        chip.save(path := chips / f"{name}.toml")
        die_mm2 = command_json("show", path)["totals"]["die_area_mm2"]
        facts[name] = {"die_area_mm2": die_mm2, "buildable": not unbuildable(chip)}
    return facts


def record(release: str) -> None:
    """Commands run in a copy of the inputs with relative paths, so that no file names this machine's folders."""

    def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(shutil.copytree(INPUTS, Path(folder, "inputs"))):
        chips, out = Path("chips"), Path(release)
        chips.mkdir()
        out.mkdir()
        facts = (first_release if release == "cf3d688" else later_release)(chips, out)
        (out / "chips.json").write_text(json.dumps(facts, indent=2) + "\n")
        with tarfile.open(out / "chips.tar.xz", "w:xz") as archive:
            for path in sorted(chips.iterdir()):
                archive.add(path, path.name, filter=anonymous)
        shutil.copytree(out, WRITTEN / release, ignore=shutil.ignore_patterns("*.png", "*.lock"), dirs_exist_ok=True)


if __name__ == "__main__":
    record(sys.argv[1])
