"""Writes the presets and the software profiles that come from fits."""

import itertools
import re
import tomllib

import tomlkit
from folders import HERE, PACKAGE, write
from libraries.files import own_terms, records_text
from libraries.priors import SPECS
from more_chips import SOURCES

import perfmodel as pm
from perfmodel.core.sourced_value import SourcedValue
from perfmodel.formats.chips.chip_writer import chip_document, profile_table
from perfmodel.formats.chips.library_files import RECORDS, architectures
from perfmodel.formats.documents import FORMAT_VERSION
from perfmodel.hardware.chip import origin_of
from perfmodel.software.profile import Profile

PRESETS = PACKAGE / "hardware" / "presets"
_HEAD = "# Written by calibration/regenerate.py from calibration/{source}. Edit that, not this.\n"


def write_preset(name: str, chip: pm.Chip) -> None:
    """Write a chip's hardware, its own terms and its own records. The libraries, which must be written, give the rest.

    The comment that opens the chip's own file, which lists its sources, opens the preset too.
    """
    start = SOURCES[name].start if name in SOURCES else f"{name}.toml"
    from_file = start.endswith(".toml") and (HERE / "chips" / f"{name}.toml").exists()
    source = f"{'chips' if from_file else 'sheets'}/{name}.toml"
    lines = (HERE / source).read_text().splitlines(keepends=True)
    sources = "".join(itertools.takewhile(lambda line: line.startswith("#"), lines))
    origin, architecture = origin_of(chip), architectures()[origin_of(chip).architecture]
    own = (each.name for each in origin.in_use if not each.shipped and "runs_on" not in SPECS.get(each.name, ()))
    defaults = [*own, *architecture.software]
    document = {key: each for key, each in chip_document(chip).items() if key not in ("fits", "profiles", "software")}
    document |= {"libraries": True, "software": {"profile": defaults}}
    if profiles := own_terms(chip, defaults):
        document["profiles"] = {each: profile_table(profile) for each, profile in profiles.items()}
    write(PRESETS / f"{name}.toml", _HEAD.format(source=source) + sources + _with_priors_noted(tomlkit.dumps(document)))
    is_own = (fit.parameters or fit.borrowed or any(table.chip == name for table in fit.tables) for fit in origin.fits)
    if fits := list(itertools.compress(origin.fits, is_own)):
        write(RECORDS / f"{name}.json", records_text(fits))


def _with_priors_noted(text: str) -> str:
    """The starting files give a bare range to each term that is meant to be fitted. Not every chip has rows for it."""
    return re.sub(r'(source = "assumed", range = \[[^]]*\])}', r'\1, note = "a prior that no fit moved"}', text)


def write_profile(profile: Profile, source: str) -> None:
    table = profile_table(profile)
    document = {"format_version": FORMAT_VERSION, "description": table.pop("description"), "software": table}
    write(
        PACKAGE / "software" / "profiles" / f"{profile.name}.toml",
        _HEAD.format(source=source) + tomlkit.dumps(document),
    )


def write_tuned(h200: pm.Chip) -> None:
    template, figures = tomllib.loads((HERE / "tuned.toml").read_text()), {}
    for name, entry in template["software"].items():
        value = entry["value"] if "value" in entry else float(f"{getattr(h200.software, name):.3g}")
        low, high = entry["range"]
        note = entry.get("note", "as in the h200 preset")
        figures[f"software.{name}"] = SourcedValue(value, "assumed", (min(low, value), max(high, value)), note)
    write_profile(Profile("tuned", template["description"], figures), "tuned.toml")
