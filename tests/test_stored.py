"""Datasets, runs and indexes of every released format still open, and give what they gave."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from stored.make import results

import gen3d
from gen3d.storage import VERSIONS

STORED = Path(__file__).with_name("stored")


def test_every_format_has_a_sample():
    assert all((STORED / f"format-{n + 1}.zip").exists() for n in range(max(VERSIONS.values())))


@pytest.mark.parametrize("archive", sorted(path.name for path in STORED.glob("*.zip")))
def test_stores_give_what_they_gave_when_written(archive, tmp_path, monkeypatch):
    shutil.unpack_archive(STORED / archive, tmp_path)
    monkeypatch.chdir(tmp_path)
    found, expected = results(), np.load("expected.npz")
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-2, atol=1e-3, err_msg=name)
    assert gen3d.load("sat").fingerprint == json.loads(Path("index/index.json").read_bytes())["fingerprint"]
    gen3d.index("sat", "shapes", out="fresh")
    scores = [hit["score"] for hit in gen3d.search("fresh", "shapes/train/0.stl")["0.stl"]]
    np.testing.assert_allclose(scores, expected["scores"], atol=1e-3)
    if Path("stopped").exists():
        gen3d.train_sat("shapes", out="stopped", resume=True)
        features = gen3d.load("stopped").embed("shapes")
        np.testing.assert_allclose(np.linalg.norm(features, axis=1), 1, atol=1e-5)
