"""Fill the template."""

from typing import Any

from jinja2 import Environment, PackageLoader

from gen3d import __version__, console
from gen3d.data.dataset import Dataset
from gen3d.evaluation.neighbours import nearest
from gen3d.geometry.pictures import thumbnail
from gen3d.geometry.workers import workers
from gen3d.models.base import Model
from gen3d.models.trained import Trained
from gen3d.reporting import results
from gen3d.reporting.packing import image_uri, pack
from gen3d.reporting.vectors import features_of, groups, positions

_NEIGHBOURS = 8
_THUMBNAIL = 96
_GEOMETRY_BYTES = 22_000_000  # shared among the shapes, before base64
_MOST_BYTES_EACH = 24_000
_METHODS = {"sat": "SAT", "sae": "Switch-Autoencoder", "wgan": "WGAN-GP"}
_ABOUT_PRETRAINED = "A public image model looks at rendered views of each shape. Nothing was trained here."


def _looks(data: Dataset) -> list[tuple[str, str]]:
    """Each shape's thumbnail, which the page tints, and its geometry."""
    budget = min(_GEOMETRY_BYTES // len(data), _MOST_BYTES_EACH)

    def look(i: int) -> tuple[str, str]:
        shape = next(data.subset([i]).shapes())
        red = thumbnail(shape, _THUMBNAIL, data.up)[..., 0]  # the channel farthest from the white behind
        return image_uri(red, 70), pack(shape, data.up, budget)

    looks = []
    with workers() as pool, console.progress("Drawing", len(data)) as update:
        for made in pool.map(look, range(len(data))):
            looks.append(made)
            update(len(looks))
    return looks


def _collection(model: Model, data: Dataset) -> dict[str, Any]:
    features = features_of(model, data)
    legend, group = groups(data.labels, features)
    similarities, neighbours = nearest(features, features, _NEIGHBOURS, skip_self=True)
    thumbnails, geometry = zip(*_looks(data))
    columns = {
        "name": data.names,
        "kind": [record.kind for record in data.records],
        "group": group,
        "at": positions(features).round(4).tolist(),
        "neighbours": neighbours.tolist(),
        "similarities": similarities.astype(float).round(3).tolist(),
        "thumbnail": thumbnails,
        "geometry": geometry,
    }
    return {"legend": legend, "shapes": [dict(zip(columns, row)) for row in zip(*columns.values())]}


def render(
    title: str, model: Model, found: Dataset, shown: Dataset, scores: dict[str, Any], notes: list[str]
) -> str:
    """The page that maps `shown`, a part of `found`, which `scores` are for."""
    run: dict[str, Any] = {"about": _ABOUT_PRETRAINED}
    if isinstance(model, Trained):
        run = {
            "method": _METHODS[model.settings.method],
            "about": model.settings.about,
            "curves": results.curves(model.run.read_metrics()),
            **results.pictures(model, found.split(scores["split"])),
        }
    templates = Environment(loader=PackageLoader("gen3d.reporting", "assets"), autoescape=True)
    return templates.get_template("report.html").render(
        title=title,
        version=__version__,
        count=len(found),
        skipped=found.skipped,
        labelled=any(shown.labels),
        encoded=bool(model.sources),
        notes=notes,
        run=run,
        scores=scores,
        tables=results.tables(scores, model.sources),
        collection=_collection(model, shown),
    )
