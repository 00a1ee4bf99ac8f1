"""Reads the tables that `benchmarks.prejoined` wrote."""

import json
from pathlib import Path

import pandas as pd


class StarFiles:
    def __init__(self, folder: Path, visible_only: bool) -> None:
        """With `visible_only` a child's rows belong to an example and respect its cutoff; otherwise to an entity."""
        settings = json.loads((folder / "star.json").read_text())
        self.inclusive, self.late, self.splits = settings["inclusive"], settings["late"], settings["splits"]
        self.window_days = settings["window_days"]
        examples = pd.read_parquet(folder / "examples.parquet")
        self.labels = examples.pop("label")
        self.entities, self.cutoffs = examples.pop("entity"), examples.pop("cutoff")
        self.examples = examples
        layout = "visible" if visible_only else "whole"
        self.children = {name: pd.read_parquet(folder / f"{name}.{layout}.parquet") for name in settings["children"]}
