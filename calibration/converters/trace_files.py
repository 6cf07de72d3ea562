"""Writes the table of Wormhole trace events out as one profiler file for each trace, and a table that names them."""

import csv
import json
from collections import defaultdict
from pathlib import Path
from typing import Any


def write_traces(reference: Path, folder: Path) -> Path:
    """A trace's layout is its grid of sources in L1, or its number of columns of readers from DRAM."""
    events: dict[str, list[dict[str, Any]]] = defaultdict(list)
    with (reference / "noc" / "wormhole_b0_trace_events.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            event: dict[str, Any] = {key: int(row[key]) for key in ("sx", "sy", "dx", "dy", "num_bytes") if row[key]}
            event |= (
                {"zone": "KERNEL"}
                if row["type"] == "KERNEL_BEGIN"
                else {"type": row["type"], "noc": f"NOC_{row['noc']}"}
            )
            events[row["trace"]].append(event | {"proc": row["proc"], "timestamp": int(row["time_cycles"])})
    folder.mkdir(parents=True, exist_ok=True)
    with (reference / "noc" / "wormhole_b0_traces.csv").open(newline="") as file:
        durations = {row["trace"]: int(row["duration_cycles"]) for row in csv.DictReader(file)}
    for path in sorted((reference / "noc" / "more_traces").glob("*.json")):
        events[path.stem] = json.loads(path.read_text())
        timestamps = [event["timestamp"] for event in events[path.stem]]
        durations[path.stem] = max(timestamps) - min(timestamps)
    lines = ["trace,layout,file,replay,duration_cycles"]
    for name, cycles in durations.items():
        (folder / f"{name}.json").write_text(json.dumps(events[name]))
        layout = name.partition("x" if name.startswith("DRAM") else "_")[0]
        lines += [f"{name},{layout},{name}.json,{replay},{cycles}" for replay in ("false", "true")]
    (folder / "wormhole_b0_traces.csv").write_text("\n".join(lines) + "\n")
    return folder / "wormhole_b0_traces.csv"
