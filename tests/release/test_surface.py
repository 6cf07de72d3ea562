"""The first promise to the release cf3d688: its names, flags, paths and JSON keys keep working."""

import tomllib
from pathlib import Path

import pytest

from tests.release.surface import PARTS, key_paths

RELEASED = {
    part: {section: set(names.split()) for section, names in sections.items()}
    for part, sections in tomllib.loads(Path(__file__).with_name("surface.toml").read_text()).items()
}


# tests/measure checks the keys of `measure`, on the run that it makes anyway.
@pytest.mark.parametrize("part", [part for part in PARTS if part != "measure_command"])
def test_nothing_released_is_gone_and_nothing_more_is_required(part, tmp_path):
    today, broken = PARTS[part](tmp_path), {}
    for section, released in RELEASED[part].items():
        present = today.get(section, set())
        if names := present - released if section.startswith("required") else released - present:
            broken[section] = sorted(names)
    assert RELEASED[part] and broken == {}


def test_keys_are_listed_through_lists_and_parameter_paths():
    document = {"best": [{"time_s": 1}, {"dies": 2}], "counts": {"compute.cores": {"one_more": 3}}}
    assert set(key_paths(document)) == {"best", "best/time_s", "best/*", "counts", "counts/*", "counts/*/one_more"}
