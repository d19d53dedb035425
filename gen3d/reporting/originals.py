"""A dataset's shapes at the best resolution that is still to be had."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from gen3d.data.dataset import Dataset
from gen3d.data.discovery import find
from gen3d.errors import Gen3dError
from gen3d.formats.shapes import ViewSet
from gen3d.geometry.surface import to_mesh
from gen3d.models.trained import placed


class _Originals(Sequence):
    """By row: the shape from its file or, if that has changed or gone, from its prepared arrays."""

    def __init__(self, data: Dataset) -> None:
        entries = {}
        with suppress(Gen3dError):
            entries = {entry.name: entry for entry in find(data.source).entries} if data.source else {}
        self.data, self.ids = data, {row: i for i, row in enumerate(data.rows)}
        self.files = {
            row: entry
            for row, record in zip(data.rows, data.records)
            if (entry := entries.get(record.name))
            and (entry.stamp == record.stamp or entry.digest() == record.digest)
        }

    def __len__(self) -> int:
        return len(self.data.arrays["views"])

    def __getitem__(self, row: Any) -> Any:
        if row in self.files:
            return self.files[row].read()
        one = self.data.subset([self.ids[row]])
        mesh = to_mesh(one.cells()[0], 0.5)
        return placed(mesh, one.records[0].frame) if mesh else ViewSet(tuple(one.arrays["views"][row]))


def with_stand_ins(data: Dataset) -> tuple[Dataset, list[str]]:
    """The dataset with a `shapes()` that outlives its files, and a note if any of them has gone."""
    if data.held:
        return data, []
    originals = _Originals(data)
    gone = len(data) - len(originals.files)
    note = f"The files of {gone:,} shapes have changed or gone, so their coarser prepared copies stand in."
    return replace(data, held=originals), [note] if gone else []
