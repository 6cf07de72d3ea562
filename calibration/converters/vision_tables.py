"""Exports a sample of the timm models of vision_models.csv, and writes their rows as a table of `graph` workloads."""

from collections import Counter, defaultdict
from functools import partial
from pathlib import Path

import numpy as np

from converters.csv_rows import read_rows, write_rows
from converters.timm_models import exported, images, import_timm, save_once, timm_model

MOST_MODELS_OF_A_FAMILY = 6
PARAMETER_TOLERANCE_MILLIONS, PARAMETER_TOLERANCE = 0.011, 0.005
_REPARAMETERISERS = ("fuse", "reparameterize", "switch_to_deploy")


def write_vision_table(reference: Path, out: Path) -> Counter[str]:
    """Return how many rows were left out for each reason. The programs go beside `out`, and are not made twice."""
    timm, left_out = import_timm(), Counter[str]()
    rows = read_rows(reference / "networks" / "vision_models.csv")
    families = {name: module for module in timm.list_modules() for name in timm.list_models(module=module)}
    by_model = defaultdict(list)
    for row in rows:
        by_model[row["model"]].append(row)
    sample, kept = _sample([name for name in by_model if name in families], families, by_model), []
    for name, own in by_model.items():
        if name not in sample:
            left_out["not in the sample" if name in families else "timm no longer has the name"] += len(own)
            continue
        for row, found in zip(own, _exported_rows(name, own, out.parent), strict=True):
            if isinstance(found, Path):
                kept.append(row | {"family": families[name], "file": found.name})
            else:
                left_out[found] += 1
    write_rows(kept, out)
    return left_out


def _sample(names: list[str], families: dict[str, str], rows: dict[str, list[dict[str, str]]]) -> set[str]:
    """Of each family, models at even steps of their number of parameters."""
    members = defaultdict(list)
    for name in sorted(names, key=lambda name: (float(rows[name][0]["params_millions"]), name)):
        members[families[name]].append(name)
    steps = (np.arange(MOST_MODELS_OF_A_FAMILY) + 0.5) / MOST_MODELS_OF_A_FAMILY
    return {own[int(step * len(own))] for own in members.values() for step in steps}


def _exported_rows(name: str, rows: list[dict[str, str]], folder: Path) -> list[Path | str]:
    """Return each row's program, or why it cannot be used. The training rows date from before fused attention."""
    models = {"": timm_model(name)}
    fuses_attention = any(getattr(part, "fused_attn", False) for part in models[""].modules())
    found, failed = list[Path | str](), set[Path]()
    for row in rows:
        variant = "-unfused" if fuses_attention and row["phase"] == "training" else ""
        if variant not in models:
            models[variant] = timm_model(name, fused_attention=False)
        model, stated = models[variant], float(row["params_millions"])
        path = folder / f"{name}-{row['image_size']}{variant}.pt2"
        millions = sum(each.numel() for each in model.parameters()) / 1e6
        can_be_merged = any(hasattr(part, method) for part in model.modules() for method in _REPARAMETERISERS)
        if can_be_merged and row["framework_version"] == "2.9.1":
            found.append("the model was re-parameterised before it was timed")
            continue
        if abs(millions - stated) > max(PARAMETER_TOLERANCE_MILLIONS, PARAMETER_TOLERANCE * stated):
            found.append("the name meant a model with other parameters")
            continue
        if path not in failed:
            try:
                save_once(path, partial(exported, model, images(int(row["image_size"]))))
            except Exception as error:  # torch raises whatever the model's code does
                print(f"{path.name}: {str(error)[:100]}", flush=True)
                failed.add(path)
        found.append("torch.export fails on the model" if path in failed else path)
    return found
