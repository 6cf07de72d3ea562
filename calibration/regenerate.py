"""Brings the fitted presets, the software profiles and the accuracy pages up to date.

    PERFMODEL_REFERENCE=FOLDER python calibration/regenerate.py [STEP...]

It fits again only the steps whose inputs changed, and those that are named. The others come from results/.
"""

import argparse
import sys

import more_chips
from chip_fits import ORDER, chip_fits
from folders import DOCS, HERE, reference, write
from generated_files import write_preset
from ledger import Ledger
from network_fits import FITS, write_networks
from pages.accuracy_page import accuracy_page

import perfmodel as pm
from perfmodel.cli import compile_cache
from perfmodel.core.errors import refuse_unknown
from perfmodel.hardware.sheets.population import with_population

PRESETS = "rebel100 h200 b200 blackhole wormhole rx5700xt rx6900xt rx7900xtx vega64 w6600".split()
STEPS = [*ORDER, *FITS]


def write_chips(ledger: Ledger) -> None:
    results = dict(chip_fits(ledger))
    chips = {name: chip for result in results.values() for name, chip in result.chips.items()}
    measured = {name: chips[name] for name in (*more_chips.STARTS, *more_chips.SOURCES)}
    chips |= {name: with_population(measured[name], list(measured.values())) for name in measured}
    for name in (*PRESETS, *more_chips.SOURCES):
        write_preset(name, chips.get(name) or pm.load_chip(HERE / "chips" / f"{name}.toml"))
    fits = {name: result.fit for name, result in results.items()}
    write(DOCS / "accuracy.md", accuracy_page(ledger, fits, measured))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("steps", nargs="*", metavar="STEP", help=f"fit it even if it still holds: {', '.join(STEPS)}")
    parser.add_argument("--all", action="store_true", help="fit every step again")
    given = parser.parse_args()
    refuse_unknown("step", given.steps, STEPS)
    reference()
    compile_cache.enable()
    ledger = Ledger(STEPS if given.all else given.steps)
    write_chips(ledger)
    write_networks(ledger)
    print(f"Everything is up to date. Fitted again: {', '.join(ledger.refitted) or 'nothing'}.")


if __name__ == "__main__":
    try:
        main()
    except pm.InputError as error:
        sys.exit(f"Error: {error}")
