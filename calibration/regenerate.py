"""Brings the fitted presets, the libraries, the software profiles and the accuracy pages up to date.

    PERFMODEL_REFERENCE=FOLDER python calibration/regenerate.py [STEP...]

It fits again only the steps whose inputs changed, and those that are named. The others come from results/.
"""

import argparse
import sys

from chip_fits import ORDER, chip_fits
from folders import DOCS, reference, write
from generated_files import write_preset
from ledger import Ledger
from libraries.population import POPULATIONS
from libraries.steps import fitted_libraries
from network_fits import FITS, write_networks
from pages.accuracy_page import accuracy_page
from pages.latent import with_latent_records
from preset_chips import preset_chips

import perfmodel as pm
from perfmodel.cli import compile_cache
from perfmodel.core.errors import refuse_unknown

STEPS = [*ORDER, *(f"library-{name}" for name in POPULATIONS), *FITS]


def write_everything(ledger: Ledger) -> None:
    results = dict(chip_fits(ledger))
    presets = preset_chips({name: chip for result in results.values() for name, chip in result.chips.items()})
    presets |= with_latent_records(ledger, presets)
    libraries, populations = fitted_libraries(ledger, presets)
    for name in presets.keys() - {"atom"}:
        write_preset(name, presets[name])
    write_networks(ledger, libraries["rebel"])
    fits = {name: result.fit for name, result in results.items()}
    write(DOCS / "accuracy.md", accuracy_page(ledger, fits, populations))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("steps", nargs="*", metavar="STEP", help=f"fit it even if it still holds: {', '.join(STEPS)}")
    parser.add_argument("--all", action="store_true", help="fit every step again")
    given = parser.parse_args()
    refuse_unknown("step", given.steps, STEPS)
    reference()
    compile_cache.enable()
    ledger = Ledger(STEPS if given.all else given.steps)
    write_everything(ledger)
    print(f"Everything is up to date. Fitted again: {', '.join(ledger.refitted) or 'nothing'}.")


if __name__ == "__main__":
    try:
        main()
    except pm.InputError as error:
        sys.exit(f"Error: {error}")
