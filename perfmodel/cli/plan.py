"""The command that plans a server's capacity."""

from typing import Any

import click

from perfmodel.cli.common import emit, json_option, load_set_chip, set_option, software_option, workload_arguments
from perfmodel.core.errors import InputError, located


@click.command()
@click.argument("words", nargs=-1, required=True, metavar="CHIP... llm-serving [ARG=VALUE]...")
@click.option(
    "--limit",
    "limits",
    multiple=True,
    metavar="METRIC=VALUE",
    help="The most ttft_ms, tpot_ms, ttft_p99_ms or tpot_p99_ms. Repeatable.",
)
@click.option("--devices", default="8", show_default=True, metavar="N", help="The most devices that a layout may use.")
@click.option(
    "--per",
    type=click.Choice(["device", "dollar"]),
    default="device",
    show_default=True,
    help="Rank by tokens a second for each device, or for each dollar an hour.",
)
@click.option("--seconds", metavar="N", help="Stop each search after N seconds with the best so far.")
@set_option
@software_option
@json_option
def plan(words: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Find the parallelism, the pools and the number of clients that serve the most within limits on latency.

    An argument that is given, such as tp=2 or prefill_workers=0, is not varied. With arrival_rate, the plan is the
    cheapest layout for that load.
    """
    from perfmodel.formats.chips.profile_file import refuse_uncovered
    from perfmodel.formats.values import assignments
    from perfmodel.hardware.chip import origin_of
    from perfmodel.report.plan import print_plan
    from perfmodel.report.terminal import progress_bar
    from perfmodel.studies.planning.plan import plan as best_layouts
    from perfmodel.workloads.serving.llm_serving import LlmServing

    names, arguments = [each for each in words if "=" not in each], tuple(each for each in words if "=" in each)
    if len(names) < 2 or names[-1] != LlmServing.name:
        raise InputError(
            "plan needs one or more chips and then llm-serving, as in: plan h200 llm-serving model=qwen3-32b "
            "input_tokens=4000 output_tokens=500 --limit tpot_ms=30"
        )
    chips = [load_set_chip(name, options["changes"], options["software"]) for name in dict.fromkeys(names[:-1])]
    if options["software"] is not None:
        for chip in chips:
            refuse_uncovered(origin_of(chip).in_use[0], LlmServing.work_kind)
    with located("--limit"):
        limits = assignments(options["limits"])
    with progress_bar() as progress:
        found = best_layouts(
            chips, workload_arguments(arguments), limits, options["devices"], options["per"],
            seconds=options["seconds"], progress=progress,
        )  # fmt: skip
    emit(found, as_json, print_plan)
