import base64
import json
import re
import shutil
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
import trimesh
from PIL import Image
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist

import gen3d
from gen3d.evaluation.neighbours import unit
from gen3d.formats.shapes import Mesh, PointCloud
from gen3d.models.base import Model
from gen3d.reporting.packing import clustered, pack
from gen3d.reporting.results import curves
from gen3d.reporting.vectors import groups, positions
from gen3d.settings import Resolution

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
COMMAND = "gen3d.commands.report"


def collection(page):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page.read_text("utf-8"))[1])


def sections(page):
    return set(re.findall(r'<section id="(\w+)"', page.read_text("utf-8")))


def written(run, data, folder):
    return Path(gen3d.report(run, data, out=folder / "report.html")["out"])


@pytest.fixture(scope="module")
def sat_page(sat_run, tmp_path_factory):
    return written(sat_run, None, tmp_path_factory.mktemp("page"))


@pytest.fixture
def mixed(shapes_folder, tmp_path):
    """No labels and no split: two meshes, a point cloud and a set of pictures."""
    folder = tmp_path / "mixed"
    (folder / "turntable").mkdir(parents=True)
    for kind in ("chair", "mug"):
        shutil.copy(min((shapes_folder / kind).rglob("*.obj")), folder / f"{kind}.obj")
    np.savetxt(folder / "ball.xyz", unit(np.random.default_rng(0).normal(size=(500, 3))))
    for i in range(12):
        picture = np.zeros((48, 48), np.uint8)
        picture[10:38, 10 : 14 + 2 * i] = 200
        Image.fromarray(picture).save(folder / "turntable" / f"{i:02}.png")
    return folder


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=[*QUIET, "--disable-gpu"])


@pytest.fixture
def visit(browser):
    """Opens a report. A script error, a console message or a request fails the test."""
    tab, faults = browser.new_page(viewport={"width": 1300, "height": 850}), []
    tab.on("pageerror", lambda error: faults.append(error))
    tab.on("console", lambda message: faults.append(message.text))
    tab.on(
        "request", lambda request: request.url.startswith(("file:", "data:")) or faults.append(request.url)
    )

    def open_page(page):
        tab.goto(page.as_uri())
        tab.wait_for_function("() => map.pictured.length && map.pictured.every(shape => shape.bitmap)")
        return tab

    yield open_page
    tab.close()
    assert not faults


def viewed(tab):
    """The 3D view's pixels, once it has been drawn."""
    tab.wait_for_function("() => viewer.shown === map.selected")
    tab.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    return tab.evaluate("byId('viewer').toDataURL()")


def drag(tab, selector):
    box = tab.locator(selector).bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    tab.mouse.move(x, y)
    tab.mouse.down()
    tab.mouse.move(x + 80, y + 20, steps=2)
    tab.mouse.up()


def test_page_holds_the_runs_own_neighbours_and_scores(sat_run, sat_page, shapes_folder):
    model, shapes = gen3d.load(sat_run), collection(sat_page)["shapes"]
    found = model.describe(shapes_folder)
    assert [shape["name"] for shape in shapes] == found.names
    similar = found.features @ found.features.T - 9 * np.eye(len(shapes))
    for shape, row in zip(shapes, similar):
        assert row[shape["neighbours"]] == pytest.approx(np.sort(row)[::-1][:8], abs=1e-4)
    text = sat_page.read_text("utf-8")
    assert f"<td>{gen3d.evaluate(sat_run)['iou']['views']:.3f}</td>" in text
    assert model.settings.about in text.replace("&#39;", "'")
    assert "outside weights" not in text
    assert sections(sat_page) == {"scores", "reconstructions", "transcodings", "curves"}


def test_click_filter_zoom_and_drag(sat_page, visit):
    tab, shapes = visit(sat_page), collection(sat_page)["shapes"]
    name, (x, y) = tab.evaluate("[map.pictured.at(-1).name, map.place(map.pictured.at(-1))]")
    tab.click("#map", position={"x": x, "y": y})
    assert tab.text_content("#name") == name != shapes[0]["name"]
    tab.click("#neighbours button >> nth=2")
    third = shapes[next(shape for shape in shapes if shape["name"] == name)["neighbours"][2]]["name"]
    assert tab.text_content("#name") == third

    before = viewed(tab)
    drag(tab, "#viewer")
    assert viewed(tab) != before
    drag(tab, "#map")
    assert tab.evaluate("[map.x, map.y]") == pytest.approx([80, 20], abs=1)
    assert tab.text_content("#name") == third
    tab.mouse.wheel(0, -300)
    tab.wait_for_function("() => map.zoom > 1")
    tab.click("#fit")
    assert tab.evaluate("[map.zoom, map.x]") == [1, 0]

    tab.fill("#filter", "MUG/test")
    assert tab.text_content("#count") == "2 of 60"
    tab.click("#matches button >> nth=1")
    assert tab.text_content("#name").startswith("mug/test/")
    tab.fill("#filter", "")
    tab.click("#legend button >> nth=0")
    assert tab.text_content("#count") == "10 of 60"


def test_viewer_unpacks_what_was_packed(sat_page, visit):
    ring = trimesh.creation.torus(1, 0.3)
    found = visit(sat_page).evaluate(
        "text => unpack(text)", pack(Mesh(ring.vertices, ring.faces), "z", 24000)
    )
    assert KDTree(ring.vertices / 1.3).query(found["vertices"])[0].max() < 0.015
    area = trimesh.Trimesh(found["vertices"], found["faces"]).area
    assert area == pytest.approx(ring.area / 1.3**2, rel=0.03)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows forbids these names")
def test_names_stay_text(sat_run, shapes_folder, tmp_path, visit):
    names = ["a</script><b>bold.obj", 'it\'s "so" &amp; {{ 1 }}/<!--<script>.obj', "椅子/größe.obj"]
    folder = tmp_path / "<i>title"
    for name, source in zip(names, sorted(shapes_folder.rglob("*.obj"))[::20]):
        (folder / name).parent.mkdir(parents=True)
        shutil.copy(source, folder / name)
    (folder / "椅子" / "<u>empty.obj").touch()
    tab = visit(written(sat_run, folder, tmp_path))
    assert tab.text_content("h1") == "<i>title"
    assert "<u>empty.obj" in tab.text_content("details")
    assert sorted(tab.locator(".pairs figcaption").all_text_contents()) == names
    for name in names:
        tab.fill("#filter", name)
        tab.click("#matches button")
        assert tab.text_content("#name") == name
        assert name.split("/")[0] in tab.text_content("#legend")
    assert tab.locator("script").count() == 2


def test_every_kind_turns_after_its_files_have_gone(sat_run, mixed, tmp_path, visit):
    gen3d.prepare(mixed, out=tmp_path / "prepared")
    shutil.rmtree(mixed)
    tab = visit(written(sat_run, tmp_path / "prepared", tmp_path))
    assert "files of 4 shapes have changed or gone" in tab.text_content("header")
    assert "cluster 1" in tab.text_content("#legend")
    for name in ("chair", "turntable"):
        tab.fill("#filter", name)
        tab.click("#matches button")
        before = viewed(tab)
        drag(tab, "#viewer")
        assert viewed(tab) != before


@pytest.mark.parametrize(
    ("run", "parts"), [("sae_run", {"reconstructions", "transcodings"}), ("wgan_run", set())]
)
def test_generators_show_samples(run, parts, mixed, tmp_path, request):
    page = written(request.getfixturevalue(run), mixed, tmp_path)
    assert sections(page) == {"scores", "samples", "curves", *parts}
    assert sorted(shape["kind"] for shape in collection(page)["shapes"]) == [
        "mesh",
        "mesh",
        "points",
        "views",
    ]
    assert ("by coarse voxels" in page.read_text("utf-8")) == (run == "wgan_run")


@pytest.mark.parametrize("name", ["mug.obj", "turntable"])
def test_one_shape(sat_run, mixed, tmp_path, name):
    page = written(sat_run, mixed / name, tmp_path)
    (shape,) = collection(page)["shapes"]
    assert (shape["at"], shape["neighbours"]) == ([0, 0], [])
    assert "too few test shapes" in page.read_text("utf-8")


def test_outside_model_is_marked_and_sees_each_shape_once(shapes_folder, tmp_path, monkeypatch):
    seen = []

    class Outside(Model):
        recipe, resolution, up, sources = "pretrained", Resolution(), "z", ["views"]

        def vectors_by_source(self, data, sources):
            seen.extend(data.names)
            vectors = unit([shape.vertices.std(axis=0) for shape in data.shapes()])
            return dict.fromkeys(sources, (vectors, vectors))

    assert gen3d.report  # imports the command's module
    monkeypatch.setattr(sys.modules[COMMAND], "load", lambda *_: Outside())
    monkeypatch.setattr(sys.modules[COMMAND], "MOST_SHAPES", 9)
    result = gen3d.report("pretrained", shapes_folder, out=tmp_path / "a.html", classes="mug,lamp")
    text = (tmp_path / "a.html").read_text("utf-8")
    assert (result["shapes"], result["shown"], len(seen), len(set(seen))) == (20, 9, 20, 20)
    assert "Uses outside weights" in text and "a sample of 9 shapes" in text
    assert sections(tmp_path / "a.html") == {"scores"}


def test_nothing_is_replaced_by_mistake(sat_run, mixed, tmp_path):
    with pytest.raises(gen3d.Gen3dError, match="already exists"):
        gen3d.report(tmp_path / "no run", out=mixed / "mug.obj")
    prepared = tmp_path / "prepared"
    gen3d.prepare(mixed, out=prepared)
    for data, out in [
        (mixed, mixed / "mug.obj"),
        (mixed, mixed / "turntable" / "03.png"),
        (mixed, sat_run / "weights.safetensors"),
        (mixed / "mug.obj", mixed / "mug.obj"),
        (prepared, prepared / "dataset.json"),
        (prepared, mixed / "mug.obj"),
    ]:
        before = out.read_bytes()
        with pytest.raises(gen3d.Gen3dError, match="is an input"):
            gen3d.report(sat_run, data, out=out, overwrite=True)
        assert out.read_bytes() == before
    (mixed / "old.html").write_text("old")
    gen3d.report(sat_run, mixed / "mug.obj", out=mixed / "old.html", overwrite=True)
    assert len(collection(mixed / "old.html")["shapes"]) == 1


@pytest.mark.parametrize("count", [2, 3, 7, 8, 31])
def test_copies_get_places_of_their_own(count):
    features = unit(np.ones((count, 4)))
    points = positions(features)
    assert np.abs(points).max() == pytest.approx(1) and pdist(points).min() > 0.05
    assert groups([None] * count, features) == (["cluster 1"], [0] * count)


def test_map_and_clusters_keep_like_with_like():
    truth = np.arange(20) % 3
    features = unit(np.eye(8)[truth] + np.random.default_rng(0).normal(0, 0.05, (20, 8)))
    points = positions(features)
    assert (truth[KDTree(points).query(points, 2)[1][:, 1]] == truth).all()
    assert len({*zip(groups([None] * 20, features)[1], truth)}) == 3


def test_geometry_keeps_to_its_budget():
    ball = trimesh.creation.icosphere(5)
    for shape in (Mesh(ball.vertices, ball.faces), PointCloud(ball.vertices)):
        packed = base64.b64decode(pack(shape, "z", 4400))
        assert len(packed) <= 4400
        assert np.frombuffer(zlib.decompress(packed), "<u2", 2).min() > 400


def test_a_wire_survives_as_a_line():
    wire = trimesh.creation.box(bounds=[[0, 0, 0], [1, 1, 255]])
    coarse = clustered(Mesh(wire.vertices, wire.faces), 8)
    assert coarse.faces.tolist() == [[0, 1, 1]]
    assert coarse.vertices.tolist() == [[0.5, 0.5, 0], [0.5, 0.5, 255]]


def test_curves_leave_out_what_is_not_finite():
    log = [{"stage": "s", "step": i, "losses": {"a": value}} for i, value in enumerate([3, np.nan, 1])]
    (chart,) = curves(log)
    assert chart["path"].split()[1:] == ["0.0,0.0", "100.0,100.0"]
