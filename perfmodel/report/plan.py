"""A capacity plan in the terminal."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich.console import Console

from perfmodel.report import units
from perfmodel.report.terminal import console, print_notes, print_table
from perfmodel.studies.planning.layouts import LAYOUT

_FIGURES = {
    "devices": "Devices",
    "tokens_per_s_per_device": "Tokens a second for each device",
    "usd_per_million_tokens": "USD for a million tokens",
    "tokens_per_s_per_user": "Tokens a second for each user",
    "ttft_ms": "ttft_ms",
    "ttft_p99_ms": "ttft_p99_ms",
    "tpot_ms": "tpot_ms",
    "tpot_p99_ms": "tpot_p99_ms",
}


def print_plan(plan: Mapping[str, Any]) -> None:
    out = console()
    out.print(f"{plan['workload']} on {', '.join(plan['chips'])}, at most {plan['most_devices']} devices", style="bold")
    out.print(_words(plan["arguments"]), soft_wrap=True)
    proof = "Proved for all" if plan["exact"] else "NOT PROVED: the time ran out. These are the best so far of"
    out.print(f"\n{proof} {plan['points']:,} layouts and loads.", style="bold")
    if not plan["best"]:
        out.print("None fits in memory and meets the limits. Allow more devices, or relax a limit.")
        return
    _print_best(out, plan["best"], plan["per"])
    winner = plan["best"][0]
    binding = " and ".join(f"{name} <= {plan['limits'][name]:g}" for name in winner["binds"])
    if binding:
        out.print(f"\n#1 is held back by {binding}: more load would break that.")
    else:
        running = units.by_name("running_requests", winner["running_requests"])
        out.print(f"\nNo limit binds #1. It runs {running} requests at once.")
    out.print(f"Its arguments for predict are: {_words(winner['arguments'])}", soft_wrap=True)
    if len(plan["chips"]) > 1:
        _print_rows(out, "The best of each chip", plan["best_of_each_chip"], plan["arguments"])
    _print_rows(out, "Speed for each user against cost", plan["front"], plan["arguments"])
    print_notes(out, plan["notes"])


def _words(arguments: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in arguments.items())


def _figure(row: Mapping[str, Any], name: str) -> str:
    return units.by_name(name, row[name]) if name in row else "-"


def _device_interval(row: Mapping[str, Any]) -> str:
    return " to ".join(f"{each / row['devices']:,.0f}" for each in row["tokens_per_s_interval_90"])


def _print_best(out: Console, best: Sequence[Mapping[str, Any]], per: str) -> None:
    rows = [["Chip", *(each["chip"] for each in best)]]
    rows += [[label, *(_figure(each, name) for each in best)] for name, label in _FIGURES.items()]
    rows.insert(3, ["  90% interval", *map(_device_interval, best)])
    rows += [
        [name, *(str(each["arguments"].get(name, "-")) for each in best)]
        for name in (*LAYOUT, "concurrency")
        if any(name in each["arguments"] for each in best)
    ]
    rows.append(["Binds", *(", ".join(each["binds"]) or "-" for each in best)])
    headers = [f"Most tokens for each {per}", *(f"#{rank}" for rank in range(1, len(best) + 1))]
    print_table(out, headers, rows, " " + "r" * len(best))


def _print_rows(out: Console, title: str, designs: Sequence[Mapping[str, Any]], given: Mapping[str, Any]) -> None:
    def layout(each: Mapping[str, Any]) -> str:
        own = {name: value for name, value in each["arguments"].items() if name not in given}
        told = {name: value for name, value in own.items() if value != 1 or name.startswith(("prefill", "conc"))}
        return f"{each['chip']} {_words(told)}"

    names = ("tokens_per_s_per_user", "usd_per_million_tokens", "tokens_per_s_per_device")
    rows = ([layout(each), *(_figure(each, name) for name in names), _device_interval(each)] for each in designs)
    print_table(out, (title, "Tokens/s a user", "USD a million", "Tokens/s a device", "90% interval"), rows, " rrrr")
