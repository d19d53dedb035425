"""Tables 3 to 7 and Figs. 2 to 4 of the SAT paper, and what each part of our default is worth."""

from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw
from sklearn.manifold import TSNE

from gen3d.commands.experiments.bench import Bench, Row, Table
from gen3d.data.batches import Batches
from gen3d.data.builtin import write_shapes
from gen3d.data.dataset import Dataset
from gen3d.data.scans import write_scans
from gen3d.evaluation.retrieval import mean_average_precision
from gen3d.evaluation.svm import cross_validated_accuracy, svm_accuracy
from gen3d.models.trained import Trained
from gen3d.storage import atomic
from gen3d.training.previews import transcodings

NAMES = ("voxels", "points", "views")
COMBINATIONS = ["+".join(names) for size in (1, 2, 3) for names in combinations(NAMES, size)]
# Furuya and Ohbuchi, Pattern Recognition Letters, 2020. Tables 3 and 4 are in the order of COMBINATIONS.
TABLE_3 = [(71.9, 90.5), (71.8, 91.1), (70.3, 91.0), (72.5, 91.9), (72.0, 92.0), (72.0, 92.0), (72.7, 93.0)]
TABLE_4 = [(37.3, 69.0), (37.1, 70.2), (36.9, 71.3), (38.0, 72.3), (39.0, 73.0), (38.9, 73.1), (39.1, 74.9)]
TABLE_6 = [(58.7, 58.2, 58.6), (58.2, 58.7, 58.9), (58.7, 59.2, 60.5)]


def paper(name: str, **changes: Any) -> Row:
    return Row(name, "sat", "paper-compact", changes)


def ours(name: str, changes: dict[str, Any]) -> Row:
    return Row(name, "sat", "default", changes)


BASELINE = paper("baseline")
APART = {"shuffle": False, "agglomeration": 0}
TABLE_5 = [
    (paper("wider", nets={"width": 2}), 61.3),
    (paper("narrower", nets={"width": 0.5}), 60.3),
    (
        paper(
            "deeper",
            voxel_encoder="patch4 conv64k1 conv64s2 conv64 conv64 conv128s2 conv128",
            point_encoder="dense64 dense64 dense64 dense64 dense256",
            view_encoder="patch4 conv64k4s2 conv64 conv64 conv128s2 conv128 dense256",
        ),
        61.3,
    ),
    (
        paper(
            "shallower",
            voxel_encoder="patch4 conv64k1 conv64s2 conv128s2",
            point_encoder="dense64 dense256",
            view_encoder="patch4 conv64k4s2 conv128s2 dense256",
        ),
        60.9,
    ),
]
TABLE_7 = [
    (paper("no augmentation", augment={"turns": "none", "mirror": False, "shift": 0, "jitter": 0}), 52.8),
    (paper("no agglomeration", agglomeration=0), 59.4),
    (paper("no transcoding or agglomeration", **APART), 55.8),
    *zip((paper(pair, representations=pair) for pair in COMBINATIONS[3:6]), (59.0, 53.3, 59.3)),
    *zip((paper(f"{name} alone", representations=name, **APART) for name in NAMES), (51.2, 54.1, 49.5)),
]
LATENTS = [paper(f"latent {size}", latent=size) for size in (4, 8, 16, 32, 128)]
PARTS = [
    ours("our default", {}),
    ours("without edges", {"edges": False}),
    ours("without neighbour targets", {"neighbour_weight": 0}),
    ours("without stretching", {"agree.augment.stretch": 0}),
    ours("without cuts", {"agree.augment.cut": 0}),
    ours("without mirroring or turns", {"agree.augment.mirror": False, "agree.augment.turns": "none"}),
]
RUNS = 3 + len(TABLE_5) + len(TABLE_7) + len(LATENTS) + len(PARTS)


def _retrieval(scored: Dataset, model: Trained) -> dict[str, Any]:
    features, labels = model.embed(scored), np.array(scored.labels)
    plain = features[:, : model.plain_width or None]
    return {"map": mean_average_precision(features, labels), "plain": mean_average_precision(plain, labels)}


def _combinations(scored: Dataset, training: Dataset, model: Trained) -> dict[str, Any]:
    """MAP and SVM accuracy of every choice of features, and MAP from each representation to each."""
    labels = np.array(scored.labels)
    tested = model.vectors_by_source(scored, list(NAMES))
    known = None if scored.names == training.names else model.vectors_by_source(training, list(NAMES))
    scores: dict[str, Any] = {}
    for choice in COMBINATIONS:
        features = np.hstack([tested[name][0] for name in choice.split("+")])
        if known:
            fitted = np.hstack([known[name][0] for name in choice.split("+")])
            accuracy: float | None = svm_accuracy(fitted, np.array(training.labels), features, labels)
        else:
            accuracy = cross_validated_accuracy(features, labels)
        scores[choice] = mean_average_precision(features, labels), accuracy
    across = [[mean_average_precision(tested[a][0], labels, tested[b][0]) for b in NAMES] for a in NAMES]
    return {"combinations": scores, "across": across, "map": scores[COMBINATIONS[-1]][0]}


def _scatter(model: Trained, scored: Dataset, size: int = 900) -> np.ndarray:
    """Fig. 3: t-SNE of every representation's features. Colour is class, and outline representation."""
    shown = scored.by_content().subset(range(min(len(scored), 500)))
    features = np.vstack([vectors for vectors, _ in model.vectors_by_source(shown, list(NAMES)).values()])
    places = TSNE(perplexity=min(30, len(shown) - 1), random_state=0).fit_transform(features)
    places = 20 + (places - places.min(0)) / np.ptp(places, axis=0).clip(1e-9) * (size - 60)
    classes = sorted(set(map(str, shown.labels)))
    colours = {
        name: f"hsl({360 * i // len(classes)},75%,{35 + 20 * (i % 2)}%)" for i, name in enumerate(classes)
    }
    image = Image.new("RGB", (size + 160, size), "white")
    draw = ImageDraw.Draw(image)
    for corners, part in zip((4, 12, 3), np.split(places, 3)):
        for (x, y), label in zip(part, shown.labels):
            draw.regular_polygon((float(x), float(y), 4.5), corners, fill=colours[str(label)])
    for i, name in enumerate(classes[:45]):
        draw.text((size, 20 + 19 * i), name, colours[name], font_size=15)
    draw.text((20, size - 24), "square: voxels    circle: points    triangle: views", "black", font_size=15)
    return np.asarray(image)


def tables(bench: Bench, other: Path | None) -> list[Table]:
    scored, training = bench.scored, bench.training
    here = bench.source.name

    def baseline_scores(model: Trained) -> dict[str, Any]:
        bench.picture("fig3-tsne.png", _scatter(model, scored))
        batch = next(Batches(scored.by_content(), model.runtime).in_order(model.method.reads(), 6))
        bench.picture("fig4-transcoding.png", transcodings(model.method, batch))
        return _combinations(scored, training, model)

    def scan_scores(model: Trained) -> dict[str, Any]:
        data = model.prepare(scans)
        return _combinations(data.split("test") or data, data.split("train"), model)

    def retrieval(row: Row) -> dict[str, Any]:
        return bench.result(row, partial(_retrieval, scored))

    def beside(rows: list[tuple[Row, float]]) -> list[tuple[Any, ...]]:
        return [
            ("baseline", base["map"], 61.1),
            *((row.name, retrieval(row)["map"], known) for row, known in rows),
        ]

    def combined(result: dict[str, Any], published: list[tuple[float, float]]) -> list[tuple[Any, ...]]:
        return [(name, *result["combinations"][name], *known) for name, known in zip(COMBINATIONS, published)]

    base = bench.result(BASELINE, baseline_scores)
    scans, built_in = bench.folder / "scans", bench.folder / "built-in"
    if not scans.exists():
        write_scans(training if scored.names == training.names else training.joined(scored), scans)
    if not other and not built_in.exists():
        with atomic(built_in) as draft:
            write_shapes(draft, 100)
    scanned = bench.result(paper("scans"), scan_scores, scans, "z")
    moved = bench.result(paper("transfer"), partial(_combinations, scored, training), other or built_in)
    sweep = {row.changes["latent"]: retrieval(row)["map"] for row in LATENTS} | {64: base["map"]}
    both, against = ("Features", "MAP", "SVM", "Paper's MAP", "Paper's SVM"), ("", "MAP", "Paper's MAP")
    forty = f"Ours on {here}; the paper's on ModelNet40."
    return [
        Table(
            "Table 3: each choice of features",
            f"Ours on {here}; the paper's on ModelNet10. "
            "Its SVM figures follow training on 50,000 ShapeNet models.",
            both,
            combined(base, TABLE_3),
        ),
        Table(
            "Table 4: scans",
            f"Ours on partial, noisy clouds made from {here}, which are not real scans; "
            "the paper's on ScanObjectNN.",
            both,
            combined(scanned, TABLE_4),
        ),
        Table("Table 5: the encoders' size", forty, against, beside(TABLE_5)),
        Table(
            "Table 6: MAP from one representation to another",
            forty,
            ("Query", *(f"To {name}" for name in NAMES), *(f"Paper's to {name}" for name in NAMES)),
            [(name, *row, *known) for name, row, known in zip(NAMES, base["across"], TABLE_6)],
        ),
        Table("Table 7: taking parts away", forty, against, beside(TABLE_7)),
        Table(
            "Fig. 2: the latent's size",
            f"On {here}. The paper gives only a plot, and says that a latent of 8 already does well.",
            ("Latent", "MAP"),
            sorted(sweep.items()),
        ),
        Table(
            "Training on another collection",
            f"Scored on {here}. The paper trains on ShapeNet and gets an SVM accuracy of 93.0 on ModelNet10.",
            ("Trained on", "MAP", "SVM"),
            [
                (name, *result["combinations"][COMBINATIONS[-1]])
                for name, result in ((here, base), (other.name if other else "the built-in shapes", moved))
            ],
        ),
        Table(
            "What each part of our default is worth",
            f"On {here}. This is our recipe, not the paper's.",
            ("", "MAP", "Without the graph step"),
            [
                *((row.name, *map(retrieval(row).get, ("map", "plain"))) for row in PARTS),
                ("the paper's losses", None, base["map"]),
            ],
        ),
    ]
