import pytest

import perfmodel as pm
from perfmodel.formats.chips.chip_file import CHIP_PRESETS
from perfmodel.formats.chips.chip_writer import chip_text
from perfmodel.formats.chips.profile_file import profile_for_framework, software_figures
from perfmodel.hardware.chip import figures_of, origin_of

MINE = """
base = "h200"
[software]
profile = "nccl-2.30"
[profiles."nccl-2.30"]
collective_step_us = 7
[profiles.trtllm]
operator_us = 9
"""


def test_each_kind_of_work_has_its_own_default(cli):
    assert cli.json("show", "h200")["profiles"].items() >= {
        "kernels": "trtllm", "collective": "nccl", "bulk-read": "cuda", "stream": "cuda",
    }.items()  # fmt: skip
    words = ["predict", "h200", "collective", "devices=8", "size_bytes=1KiB"]
    nccl, own = cli.json(*words), cli.json(*words, "--software", "trtllm")
    assert (nccl["software"], own["software"]) == ("nccl", "trtllm")
    assert own["time_s"] < nccl["time_s"] / 3
    assert "cuda is for bulk-read, stream, not collective" in cli.refusal(*words, "--software", "cuda")


def test_a_file_adds_profiles_and_amends_its_bases(write):
    chip, h200 = pm.load_chip(write("mine.toml", MINE)), pm.load_chip("h200")
    assert (chip.software.collective_step_us, chip.software.collective_launch_us) == (7, 0)
    assert (chip.software.operator_us, chip.software.compute_efficiency) == (9, h200.software.compute_efficiency)


@pytest.mark.parametrize(
    ("framework", "work", "profile"),
    [
        ("nccl-2.30.1", "collective", "nccl-2.30"),
        ("NCCL-2.29", "collective", "nccl"),
        ("trtllm-1.3", "collective", "trtllm"),
        ("ideal", "kernels", "ideal"),
        ("nccl", "kernels", None),
        ("mlc", "kernels", None),
    ],
)
def test_a_framework_takes_the_longest_name_that_it_starts_with(write, framework, work, profile):
    found = profile_for_framework(pm.load_chip(write("mine.toml", MINE)), framework, work)
    assert (found and found.name) == profile


@pytest.mark.parametrize("name", CHIP_PRESETS)
def test_a_written_chip_reads_back_whole(write, name):
    chip = pm.load_chip(name)
    again = pm.load_chip(write(f"{name}.toml", chip_text(chip)))
    assert (figures_of(again), again.floorplan) == (figures_of(chip), chip.floorplan)
    assert origin_of(again).fits == origin_of(chip).fits
    assert own_software(again) == own_software(chip)


def own_software(chip):
    return {name: (each.description, software_figures([each])) for name, each in origin_of(chip).own_profiles.items()}


def test_changes_by_hand_are_written_into_the_profile(chip, write):
    again = pm.load_chip(write("mine.toml", chip_text(chip.replace({"software.launch_us": 77, "dies": 2}))))
    assert (again.software.launch_us, again.dies, origin_of(again).software()) == (77, 2, "tuned")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("converged = true", 'converged = "yes"', "converged must be true or false"),
        ("scatter = ", "scater = ", "Did you mean 'scatter'"),
        ("spread = [", "spread = [[1.0],", "spread must be a triangle"),
        ('    "dram.queue_ns"', '    "dram.queue"', "Did you mean 'dram.queue_ns'"),
        ("[profiles.nccl]", "[profiles.nccl]\nlaunch_us = 1", r"\[profiles.nccl\]: \[software\] lacks operator_us"),
    ],
)
def test_a_damaged_record_or_profile_is_named(write, old, new, message):
    with pytest.raises(pm.InputError, match=rf"bad\.toml: .*{message}"):
        pm.load_chip(write("bad.toml", chip_text(pm.load_chip("h200")).replace(old, new, 1)))
