"""Finding shapes, classes and splits in folders and zips."""

import json
import os
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from gen3d.commands.inspect import inspect
from gen3d.data.discovery import find
from gen3d.errors import Gen3dError, ShapeError
from gen3d.formats.write import encode_png
from gen3d.storage import MARKER

OBJ = b"v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n"
PNG = encode_png(np.pad(np.full((4, 4), 99, np.uint8), 2))
GLTF = {
    "asset": {"version": "2.0"},
    "meshes": [{"primitives": [{"attributes": {"POSITION": 0}}]}],
    "accessors": [{"bufferView": 0, "componentType": 5126, "count": 3, "type": "VEC3"}],
    "bufferViews": [{"buffer": 0, "byteLength": 36}],
    "buffers": [{"uri": "my%20data.bin"}],
}
needs_links = pytest.mark.skipif(os.name == "nt", reason="making links needs a privilege on Windows")


def contents(files):
    return (
        files
        if isinstance(files, dict)
        else {name: PNG if name.endswith("png") else OBJ for name in files.split()}
    )


def folder(root, files):
    for name, content in contents(files).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return root


def zipped(root, files):
    with zipfile.ZipFile(root / "data.ZIP", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in contents(files).items():
            archive.writestr(name, content)
    return root / "data.ZIP"


@pytest.fixture(params=[folder, zipped])
def found(request, tmp_path):
    return lambda files: find(request.param(tmp_path, files))


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ("a.obj b.obj", "None:None None:None"),
        ("a/test/1.obj b/Train/1.obj", "a:test b:train"),
        ("test/a/1.obj train/b/1.obj val/a/1.obj", "a:test b:train a:val"),
        ("Set/a/train/1.obj Set/b/train/1.obj", "a:train b:train"),
        ("Set/a/test/1.obj Set/a/train/1.obj", "a:test a:train"),
        ("test/1.obj train/1.obj", "None:test None:train"),
        ("car/1.obj train/1.obj", "car:None train:None"),
        ("car/train/1.obj train/train/1.obj", "car:train train:train"),
        ("train/test/1.obj train/train/1.obj", "train:test train:train"),
        ("a/1.obj a/train/1.obj b/test/1.obj", "a:None a:None b:None"),
        ("1.obj pièce/1.obj", "None:None pièce:None"),
        ("01/f3/models/model_normalized.obj 02/e4/models/model_normalized.obj", "01:None 02:None"),
        ("01/e4/model.obj 01/f3/model.obj", "01:None 01:None"),
        ("a/test/x/0.png a/test/x/1.png b/train/y/0.png", "a:test b:train"),
    ],
)
def test_folders_name_classes_and_splits(found, files, expected):
    assert " ".join(f"{entry.label}:{entry.split}" for entry in found(files).entries) == expected


def test_only_shapes_are_found(found):
    shapes = "a/1.OBJ a/1.stl b/2/0.png b/2/1.png c/3/models/model.obj"
    clutter = (
        "__MACOSX/a/1.obj a/._1.obj .git/1.obj a/1.mtl a/1.png sheet.png b/sheet.png a/Textures/wood/1.png "
        f"c/3/images/0.png c/3/screenshots/0.png c/3/models/model.solid.binvox out/{MARKER} out/a/1.obj f.npz"
    )
    texts = {
        "README.txt": b"1 2 3\n",
        "about.txt": b"Version 1 2 3\nof the chairs\nand tables\n",
        "guessed.csv": b"name,label,score\na.obj,1,0.5\n",
        "losses.csv": b"epoch,loss,rate\n1,0.5,0.1\n2,0.4,0.1\n",
        "a/scan.txt": b"1,2,3\n4,5,6\n",
        "a/part.STEP": b"ISO",
    }
    collection = found(contents(shapes) | contents(clutter) | texts)
    names = [entry.name for entry in collection.entries]
    assert names == ["a/1.OBJ", "a/1.stl", "a/scan.txt", "b/2", "c/3/models/model.obj"]
    assert [name for name, _ in collection.skipped] == ["a/part.STEP", "losses.csv"]
    assert len(collection.entries[3].read().images) == 2
    with pytest.raises(ShapeError, match="^a/1.stl: "):
        collection.entries[1].read()


def test_our_own_output_is_read_when_it_is_the_root(found):
    assert [entry.name for entry in found(f"{MARKER} a.obj").entries] == ["a.obj"]


def test_one_file_or_one_folder_of_pictures_is_single(tmp_path):
    folder(tmp_path, "a.obj mug/0.png mug/1.png")
    for name in "a.obj", "mug":
        collection = find(tmp_path / name)
        assert collection.single and [entry.name for entry in collection.entries] == [name]
    assert not find(tmp_path).single
    with pytest.raises(Gen3dError, match="no such file"):
        find(tmp_path / "gone")


def test_stamps_and_digests_cover_companions_and_ignore_names(found):
    def files(size):
        gltf = {"a.gltf": json.dumps(GLTF).encode(), "my data.bin": (size * np.eye(3, dtype="<f4")).tobytes()}
        return gltf | {"b/0.png": PNG, "b/1.png": PNG + b" " * size, "c.obj": OBJ, "d.obj": OBJ}

    before = [(entry.stamp, entry.digest()) for entry in found(files(1)).entries]
    longer = files(2)
    longer["my data.bin"] += b"    "
    after = found(longer).entries
    assert after[0].read().vertices.max() == 2
    assert all(entry.stamp != old[0] and entry.digest() != old[1] for entry, old in zip(after[:2], before))
    assert after[2].digest() == after[3].digest() == before[2][1]


@needs_links
def test_links_are_followed_once_and_never_upward(tmp_path):
    folder(tmp_path, "data/a/1.obj elsewhere/1.obj")
    links = {
        "a/loop": "data",
        "a/up": ".",
        "0": "data/a",
        "b": "elsewhere",
        "self": "data/self",
        "c.obj": "gone",
    }
    for name, target in links.items():
        (tmp_path / "data" / name).symlink_to(tmp_path / target)
    entries = find(tmp_path / "data").entries
    assert [entry.name for entry in entries] == ["a/1.obj", "b/1.obj", "c.obj"]
    with pytest.raises(ShapeError, match="c.obj: it cannot be opened"):
        entries[2].read()


@needs_links
def test_gltf_follows_no_link_out_of_its_folder(tmp_path):
    folder(
        tmp_path, {"data/a.gltf": json.dumps(GLTF).encode(), "other.bin": np.eye(3, dtype="<f4").tobytes()}
    )
    (tmp_path / "data/my data.bin").symlink_to(tmp_path / "other.bin")
    with pytest.raises(ShapeError, match="outside"):
        find(tmp_path / "data").entries[0].read()


def test_a_zip_neither_escapes_nor_explodes(tmp_path, monkeypatch):
    monkeypatch.setattr("gen3d.formats.limits.FREE_EXPANSION", 1000)
    collection = find(zipped(tmp_path, {"../a.obj": OBJ, "/b.obj": OBJ, "c.obj": OBJ + b" " * 10**6}))
    assert [name for name, _ in collection.skipped] == ["../a.obj", "/b.obj"]
    with pytest.raises(ShapeError, match="would expand"):
        collection.entries[0].read()


def test_threads_read_one_zip_at_once(tmp_path):
    files = {f"{i:03}.obj": OBJ.replace(b"v 1", b"v %d" % i) for i in range(1, 200)}
    with ThreadPoolExecutor(4) as pool:
        sizes = pool.map(lambda entry: entry.read().vertices.max(), find(zipped(tmp_path, files)).entries)
    assert list(sizes) == list(range(1, 200))


def test_hdf5_rows_are_shapes(tmp_path, found, monkeypatch):
    h5py = pytest.importorskip("h5py")
    monkeypatch.setattr("gen3d.formats.hdf5.BLOCK_BYTES", 400)
    points, path = np.random.default_rng(0).random((3, 8, 3)), tmp_path / ".made.h5"
    with h5py.File(path, "w") as file:
        file.create_dataset("data", data=points, compression="gzip")
        file["label"] = [[1], [0], [1]]
    content = path.read_bytes()
    files = {"data_test0.h5": content, "data_train0.h5": content, "cut.h5": content[:-99]}
    collection = found(files | {"shape_names.txt": b"bed\r\nmug\r\n"})
    assert [(entry.name, entry.label, entry.split) for entry in collection.entries[2:5]] == [
        ("data_test0.h5/2", "mug", "test"),
        ("data_train0.h5/0", "mug", "train"),
        ("data_train0.h5/1", "bed", "train"),
    ]
    assert np.array_equal([entry.read().points for entry in collection.entries[:3]], points)
    assert len({entry.digest() for entry in collection.entries}) == 3
    assert [name for name, _ in collection.skipped] == ["cut.h5"]
    assert inspect(path)["shapes"] == 3


def test_hdf5_that_lies_or_points_elsewhere_is_refused(tmp_path):
    h5py = pytest.importorskip("h5py")
    with h5py.File(tmp_path / "a.h5", "w") as lying, h5py.File(tmp_path / "b.h5", "w") as linked:
        lying.create_dataset("data", (10**5, 1000, 3), "f4", chunks=True)
        linked["data"] = h5py.ExternalLink("a.h5", "data")
    causes = dict(find(tmp_path).skipped)
    assert "would expand" in causes["a.h5"] and "not followed" in causes["b.h5"]
