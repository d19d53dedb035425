import errno
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gen3d
from gen3d import storage
from gen3d.data import prepare
from gen3d.data.dataset import split_of
from gen3d.errors import Gen3dError
from gen3d.settings import Resolution


@pytest.fixture
def folder(shapes_folder, tmp_path):
    return shutil.copytree(shapes_folder / "chair" / "train", tmp_path / "data")


@pytest.fixture
def drawn(monkeypatch):
    """Grows by one for each shape that is really prepared."""
    calls, real = [], prepare.represent
    monkeypatch.setattr(prepare, "represent", lambda *a, **k: calls.append(1) or real(*a, **k))
    return calls


def opened(path, up=None):
    return prepare.open_data(path, Resolution(), up)


def test_only_what_changed_is_prepared_again(folder, shapes_folder, drawn):
    before = opened(folder)
    assert (len(opened(folder)), len(drawn)) == (8, 8)
    a, b, c, *_ = sorted(folder.iterdir())
    mugs = sorted((shapes_folder / "mug" / "train").iterdir())
    a.write_bytes(mugs[0].read_bytes())
    b.unlink()
    c.rename(folder / "renamed.obj")
    shutil.copy(mugs[1], folder / "new.obj")
    after = opened(folder)
    assert len(drawn) == 10 and after.names == sorted(path.name for path in folder.iterdir())
    assert np.array_equal(after.cells()[0], opened(mugs[0]).cells()[0])
    assert np.array_equal(after.cells()[after.names.index("renamed.obj")], before.cells()[2])


def test_a_broken_file_is_named_and_counted_every_time(folder, capfd):
    (folder / "cut.off").write_text("OFF\n3 1 0\n0 0 0\n")
    for _ in range(2):
        assert [name for name, _ in opened(folder).skipped] == ["cut.off"]
        told = capfd.readouterr().err
        assert "cut.off" in told and "1 skipped" in told


def test_nothing_usable_is_an_error(tmp_path):
    (tmp_path / "a.obj").write_text("<html>")
    (tmp_path / "b.obj").write_text("")
    with pytest.raises(Gen3dError, match="no shape"):
        opened(tmp_path)


def test_a_prepared_dataset_stands_without_its_files(folder, tmp_path):
    cells = opened(folder).cells()
    assert gen3d.prepare(folder, out=tmp_path / "set")["shapes"] == 8
    with pytest.raises(Gen3dError, match="overwrite"):
        gen3d.prepare(folder, out=tmp_path / "set", up="y")
    shutil.rmtree(folder)
    assert np.array_equal(opened(tmp_path / "set").cells(), cells)
    with pytest.raises(Gen3dError, match="up=y"):
        opened(tmp_path / "set", "y")


def test_a_dataset_inside_its_own_data_is_not_read_as_data(folder):
    for _ in range(2):
        assert gen3d.prepare(folder, out=folder / "set")["shapes"] == 8


@pytest.mark.parametrize("fails", ["represent", "manifest"])
def test_a_full_disk_leaves_the_last_good_dataset(folder, shapes_folder, tmp_path, monkeypatch, fails):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    gen3d.prepare(folder, out=tmp_path / "set")
    cells = opened(tmp_path / "set").cells()
    shutil.copy(next((shapes_folder / "mug" / "test").iterdir()), folder)
    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(
            *((prepare, "represent") if fails == "represent" else (storage.Path, "write_bytes")), full
        )
        gen3d.prepare(folder, out=tmp_path / "set")
    assert np.array_equal(opened(tmp_path / "set").cells(), cells)
    assert gen3d.prepare(folder, out=tmp_path / "set")["shapes"] == 9
    assert len(list((tmp_path / "set").glob("arrays-*"))) == 1


def test_two_at_once_both_get_it_whole(folder, drawn):
    with ThreadPoolExecutor(2) as pool:
        one, two = pool.map(opened, [folder, folder])
    assert np.array_equal(one.cells(), two.cells()) and len(one) == len(drawn) == 8


def test_a_newer_format_is_refused(folder, tmp_path):
    gen3d.prepare(folder, out=tmp_path / "set")
    manifest = tmp_path / "set" / "dataset.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"version": 99}))
    with pytest.raises(Gen3dError, match="Upgrade"):
        opened(tmp_path / "set")


def test_content_decides_the_split_unless_folders_do():
    digests = [np.random.default_rng(i).bytes(16).hex() for i in range(2000)]
    splits = [split_of(None, digest) for digest in digests]
    assert [splits.count(name) / 2000 for name in ("train", "val", "test")] == pytest.approx(
        [0.85, 0.05, 0.1], abs=0.02
    )
    held = [split_of("train", digest, 0.2) for digest in digests]
    assert held.count("val") / 2000 == pytest.approx(0.2, abs=0.03) and "test" not in held
    assert {split_of("test", digest, 0.2) for digest in digests} == {"test"}
