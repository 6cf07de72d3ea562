"""The commands that search a space of designs, compare chips, and show the results."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

from perfmodel.cli import compile_cache
from perfmodel.cli.common import emit, json_option, load_inputs, set_option, software_option
from perfmodel.cli.preloading import importing_while_compiling
from perfmodel.core.errors import InputError


def _study_options(command: Callable[..., None]) -> Callable[..., None]:
    out = click.option(
        "--out", required=True, type=click.Path(path_type=Path), metavar="DIR", help="Folder for the results."
    )
    overwrite = click.option("--overwrite", is_flag=True, help="Replace another study's results in DIR.")
    return click.argument("study")(out(overwrite(set_option(software_option(json_option(command))))))


@click.command()
@_study_options
@click.option("--samples", metavar="N", help="Take N quasi-random designs, not the full grid.")
@click.option("--seed", metavar="N", help="Seed of the sample.  [default: 0]")
@click.option(
    "--keep", type=click.Choice(["all", "front"]), help="With front, write only the front and the best points."
)
@click.option(
    "--max-points",
    type=click.FloatRange(min=1),
    default=1e12,
    metavar="N",
    help="Refuse a larger sweep.  [default: 1e12]",
)
@click.option(
    "--uncertainty/--no-uncertainty", default=True, help="Test the winners against the ranges of uncertain parameters."
)
@click.option("--workers", type=click.IntRange(1, 1024), metavar="N", help="Start N Dask workers on this machine.")
@click.option("--scheduler", metavar="ADDRESS", help="Join a Dask cluster whose workers share DIR.")
def sweep(study: str, out: Path, as_json: bool, **options: Any) -> None:
    """Evaluate every design of STUDY and write them as Parquet. A sweep that was cut short resumes.

    STUDY is a TOML file, or an example from `perfmodel list`.
    """
    from perfmodel.formats.values import assignments
    from perfmodel.report.study_summary import print_sweep
    from perfmodel.report.sweep_plot import plot_sweep
    from perfmodel.report.terminal import progress_bar
    from perfmodel.studies.designs.study_file import load_study
    from perfmodel.studies.sweep.cluster import Cluster
    from perfmodel.studies.sweep.run import advice_on_length, run_sweep

    compile_cache.enable()
    sample = {
        key: options[name] for key, name in (("points", "samples"), ("seed", "seed")) if options[name] is not None
    }
    changes, where = assignments(options["changes"]), (options["scheduler"], options["workers"])
    loaded = load_study(study, software=options["software"], changes=changes, sample=sample, keep=options["keep"])
    with progress_bar() as show, importing_while_compiling("matplotlib.figure", "matplotlib.backends.backend_agg"):

        def progress(done: int, total: int) -> None:
            if done:
                show(f"{done:,} of {total:,} designs", done, total)
            elif advice := advice_on_length(loaded):
                click.echo(advice, err=True)

        _, summary = run_sweep(
            loaded, out, overwrite=options["overwrite"], progress=progress, plot=plot_sweep,
            cluster=None if where == (None, None) else Cluster(*where), uncertainty=options["uncertainty"],
            most_points=options["max_points"],
        )  # fmt: skip
    emit(summary, as_json, partial(print_sweep, folder=out))


@click.command()
@_study_options
@click.option("--evaluations", default="16000", show_default=True, metavar="N", help="Designs to evaluate.")
@click.option("--seed", default="0", show_default=True, metavar="N", help="Seed of the search.")
@click.option("--exact", is_flag=True, help="Find and prove the front or optimum of the grid that sweep enumerates.")
@click.option("--seconds", metavar="N", help="With --exact, stop after N seconds with the best so far.")
def optimize(study: str, out: Path, evaluations: str, seed: str, as_json: bool, **options: Any) -> None:
    """Find the best design of STUDY by its gradients, and say what its limits cost.

    Ranges are bounds, and a list allows only its values. --exact searches the grid by branch and bound instead.
    """
    from perfmodel.formats.values import assignments
    from perfmodel.report.study_summary import print_optimum
    from perfmodel.report.terminal import progress_bar
    from perfmodel.studies.designs.study_file import load_study
    from perfmodel.studies.exact.search import run_exact
    from perfmodel.studies.search.optimize import run_optimize

    if options["seconds"] is not None and not options["exact"]:
        raise InputError("--seconds limits an exact search. Add --exact, or limit this one with --evaluations.")
    compile_cache.enable()
    loaded = load_study(study, software=options["software"], changes=assignments(options["changes"]))
    with progress_bar() as progress:
        how: dict[str, Any] = {"overwrite": options["overwrite"], "progress": progress}
        if options["exact"]:
            summary = run_exact(loaded, out, options["seconds"], **how)[1]
        else:
            summary = run_optimize(loaded, out, evaluations, seed, **how)[1]
    emit(summary, as_json, partial(print_optimum, folder=out))


@click.command()
@click.argument("words", nargs=-1, required=True, metavar="CHIP CHIP... WORKLOAD [ARG=VALUE]...")
@set_option
@software_option
@click.option(
    "--top", default=8, show_default=True, type=click.IntRange(min=1), help="Parameters to list for each chip."
)
@json_option
def compare(words: tuple[str, ...], top: int, as_json: bool, **options: Any) -> None:
    """Put chips side by side on WORKLOAD, and say which parameters make the difference from the first.

    --set and --software apply to all of them.
    """
    from perfmodel.report.comparison import comparison_report, print_comparison

    names, arguments = [each for each in words if "=" not in each], tuple(each for each in words if "=" in each)
    if len(names) < 3:
        raise InputError(
            "compare needs two or more chips and then a workload, as in: compare h200 b200 gemm m=1 n=1 k=1"
        )
    inputs = [load_inputs(chip, names[-1], arguments, **options) for chip in names[:-1]]
    emit(comparison_report([chip for chip, _ in inputs], inputs[0][1]), as_json, partial(print_comparison, top=top))


@click.command()
@click.argument("folder", type=click.Path(path_type=Path), metavar="DIR")
@click.option("--figures", type=click.Choice(["png", "svg"]), help="Also save each figure, in DIR/figures.")
@click.option("--axes", metavar="PATH,PATH", help="The two axes of the map.  [default: the two that matter most]")
@json_option
def report(folder: Path, figures: str | None, axes: str | None, as_json: bool) -> None:
    """Write one HTML page, which works offline, for the sweep, optimisation or calibration in DIR."""
    from perfmodel.report.page import write_report

    written = write_report(folder, figures, (axes and [each.strip() for each in axes.split(",")]) or None)
    emit(
        written,
        as_json,
        lambda _: click.echo("\n".join(f"Wrote {each}" for each in (written["page"], *written["figures"]))),
    )
