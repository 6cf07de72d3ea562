"""A retired software term is an error that names its replacement, but a file that has one still opens."""

import re
import tomllib

import numpy as np
import pytest

import perfmodel as pm
from perfmodel.core.retired_terms import RETIRED
from perfmodel.formats.chips.chip_file import CHIP_PRESETS
from perfmodel.formats.chips.chip_writer import chip_text
from perfmodel.hardware.chip import QUANTITIES, origin_of
from perfmodel.studies.designs.study_file import load_study
from perfmodel.studies.fitting.recipe_file import load_recipe
from tests.release.surface import GEMM, INPUTS, example_words
from tests.release.test_stored_files import FITTED

pytestmark = pytest.mark.filterwarnings("ignore::perfmodel.core.errors.InputWarning")
OLD, NEW, GONE = "software.moe_intermediate_passes", "software.moe_hidden_passes", "software.decode_spill_us"


def test_every_replacement_exists_and_no_retired_term_does():
    for path, retired in RETIRED.items():
        assert path not in QUANTITIES and bool(retired.successor) != bool(retired.replaced_by), path
        assert set(re.findall(r"\b[a-z]\w+\.[a-z]\w+", retired.replacement)) <= QUANTITIES.keys(), path
    assert [name for name in CHIP_PRESETS if origin_of(pm.load_chip(name)).retired] == []


def test_setting_freeing_or_tabulating_one_names_its_replacement(chip, cli):
    for call in (
        lambda: chip.replace({OLD: 1}),
        lambda: pm.ParameterMap(chip, [OLD]),
        lambda: pm.calibrate(chip, "gemm", INPUTS / "made_up_runs.csv", free=[OLD]),
        lambda: pm.validate(chip, "gemm", {OLD: [3, 13], "latency_us": [30, 40]}, arguments=GEMM),
    ):
        with pytest.raises(pm.InputError, match=f"{OLD} is retired. It was replaced by {NEW}"):
            call()
    assert "warm_copies" in cli.refusal("predict", *example_words("gemm"), f"--set={GONE}=1")


@pytest.mark.parametrize("layout", ["[software]\n{name} = 7", '"{path}" = 7', "[profiles.trtllm]\n{name} = 7"])
def test_a_chip_files_entry_passes_to_the_successor_or_to_the_record(layout, write, cli):
    def loaded(path):
        entry = layout.format(path=path, name=path.removeprefix("software."))
        return pm.load_chip(write("mine.toml", f'base = "h200"\n{entry}'))

    assert loaded(OLD).parameters()[NEW] == 7 and origin_of(loaded(OLD)).retired == {}
    with pytest.warns(UserWarning, match=f"{GONE} .replaced by what stays"):
        again = write("again.toml", chip_text(loaded(GONE)))
    assert [each["entry"] for each in cli.json("show", again)["retired"].values()] == [7]
    assert any(GONE in note for note in cli.json("predict", again, *example_words("gemm")[1:])["notes"])


def test_the_successors_own_entry_wins_and_the_callers_dict_stays_as_it_was():
    given = {"base": "h200", "software": {"moe_intermediate_passes": 7, "moe_hidden_passes": 3}}
    chip = pm.load_chip(given)
    assert chip.parameters()[NEW] == 3 and origin_of(chip).retired == {OLD: 7} and len(given["software"]) == 2


def test_a_profiles_file_opens_with_a_note(write, cli):
    profile = write("p.toml", "[software]\ncollective_step_us = 2\ncollective_ramp_mib = 9")
    found = cli.json("predict", *example_words("collective"), "--software", profile)
    assert any("software.collective_ramp_mib" in note for note in found["notes"])


def test_a_study_and_a_recipe_open():
    vary = {OLD: [3, 13], "software": {"decode_spill_us": [1, 2]}}
    study = load_study({"chip": "h200", "workload": {"name": "gemm", **GEMM}, "vary": vary})
    assert study.axes == {NEW: (3, 13)} and GONE in origin_of(study.chip).retired_notes[0] and len(vary) == 2
    table = {"workload": "gemm", "file": INPUTS / "made_up_runs.csv"}
    recipe = load_recipe({"chips": {"h200": {"free": f"{OLD}, {GONE}", "set": {OLD: 5}}}, "tables": [table]})
    assert [each.path for each in recipe.free] == [NEW] and recipe.chips["h200"].parameters()[NEW] == 5


def test_a_fits_uncertainty_passes_to_the_successor(write):
    """The first release's own fit gives the same interval when one of its terms goes by a retired name."""
    text = re.sub(r"\n(decode_us|decode_single_us) = .*", "", FITTED.read_text())
    text = text.replace("\nlaunch_us = ", "\nlaunch_us = 1\nNAME = ").replace("software.launch_us@", "software.NAME@")
    chips = [pm.load_chip(write("c.toml", text.replace("NAME", each))) for each in ("decode_us", "decode_single_us")]
    work = pm.workload("attention-decode", q_heads=8, kv_heads=8, head_dim=64, kv_len=64)
    expected, found = (pm.interval(each, work) for each in chips)
    assert found.fit > 0.01 and np.array_equal([found.fit, found.high_s], [expected.fit, expected.high_s])
    assert "software.decode_us@tuned" in tomllib.loads(chip_text(chips[1]))["fits"][-1]["parameters"]


def test_the_software_terms_stay_few():
    """There are more than the 96 that we aim for. This keeps their number from growing unnoticed."""
    assert sum(path.startswith("software.") for path in QUANTITIES) <= 120
