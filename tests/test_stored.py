"""Datasets, runs and indexes of every released format still open, and give what they gave."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from stored.make import results

from gen3d.storage import VERSIONS


@pytest.mark.parametrize("version", range(1, max(VERSIONS.values()) + 1))
def test_stores_give_what_they_gave_when_written(version, tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("stored") / f"format-{version}.zip", tmp_path)
    monkeypatch.chdir(tmp_path)
    found, expected = results(), np.load("expected.npz")
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-2, atol=1e-3, err_msg=name)
