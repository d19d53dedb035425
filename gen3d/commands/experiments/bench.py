"""Train and score the rows of a paper's tables at equal budgets, keeping what is done."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from gen3d import console, storage
from gen3d.commands.train import train
from gen3d.data.dataset import Dataset
from gen3d.formats.write import encode_png
from gen3d.models.trained import Trained
from gen3d.settings import Axis, MethodName
from gen3d.training.run import Run


@dataclass(frozen=True)
class Row:
    name: str
    method: MethodName
    recipe: str
    changes: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Table:
    title: str
    note: str
    header: Sequence[str]
    rows: Iterable[Sequence[Any]]

    def as_dict(self) -> dict[str, Any]:
        return {
            "title": self.title,
            "note": self.note,
            "rows": [dict(zip(self.header, row)) for row in self.rows],
        }


def markdown(table: dict[str, Any]) -> str:
    def cell(value: Any) -> str:
        return (
            "-"
            if value is None
            else f"{value:.{1 if value >= 1 else 3}f}"
            if isinstance(value, float)
            else str(value)
        )

    header = list(table["rows"][0])
    rows = [header, *([cell(value) for value in row.values()] for row in table["rows"])]
    widths = [max(3, *map(len, column)) for column in zip(*rows)]
    rows.insert(1, ["-" * width for width in widths])
    lines = ["| " + " | ".join(text.ljust(width) for text, width in zip(row, widths)) + " |" for row in rows]
    return "\n".join([f"## {table['title']}", "", table["note"], "", *lines])


@dataclass(frozen=True)
class Bench:
    folder: Path
    source: Path
    classes: list[str] | None
    up: Axis | None
    device: str
    minutes: float  # of training, for each row
    scored: Dataset
    training: Dataset

    def result(
        self,
        row: Row,
        score: Callable[[Trained], dict[str, Any]],
        data: Path | None = None,
        up: Axis | None = None,
    ) -> dict[str, Any]:
        """The row's scores, after whatever training on `data`, or the main collection, is still needed."""
        run = Run(
            self.folder / "runs" / "-".join("".join(c if c.isalnum() else " " for c in row.name).split())
        )
        kept = run.folder / "scores.json"
        if not kept.exists():
            console.note(f"\n{row.name}")
            trained = train(
                row.method,
                data or self.source,
                {
                    "out": run.folder,
                    "recipe": row.recipe,
                    "set": row.changes,
                    "minutes": self.minutes,
                    "classes": None if data else self.classes,
                    "up": up if data else self.up,
                    "device": self.device,
                    "resume": True,
                },
            )
            storage.write_bytes(kept, json.dumps(trained | score(Trained(run, self.device))).encode())
        return json.loads(kept.read_bytes())

    def picture(self, name: str, image: np.ndarray) -> None:
        storage.write_bytes(self.folder / name, encode_png(image))
