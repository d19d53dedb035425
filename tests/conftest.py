import os

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["GEN3D_CACHE"] = str(tmp_path_factory.mktemp("cache"))


# Networks small enough to train in a second or two.
SMALL = "nets.width=0.25,decoder_width=0.25,points_in=64,points_out=64,nets.hidden=128"


@pytest.fixture(scope="session")
def shapes_folder(tmp_path_factory):
    """Six classes, each with 8 training and 2 test shapes."""
    from gen3d.data.builtin import write_shapes

    folder = tmp_path_factory.mktemp("shapes")
    write_shapes(folder, 10)
    return folder


def _trained(method, shapes_folder, tmp_path_factory, changes="", **options):
    import gen3d

    out = tmp_path_factory.mktemp(method)
    getattr(gen3d, f"train_{method}")(shapes_folder, out=out, batch_size=16, set=SMALL + changes, **options)
    return out


@pytest.fixture(scope="session")
def sat_run(shapes_folder, tmp_path_factory):
    return _trained("sat", shapes_folder, tmp_path_factory, ",agree.share=0.4", epochs=50)


@pytest.fixture(scope="session")
def sae_run(shapes_folder, tmp_path_factory):
    return _trained("sae", shapes_folder, tmp_path_factory, ",prior.width=32,train.lr=0.01", epochs=50)


@pytest.fixture(scope="session")
def wgan_run(shapes_folder, tmp_path_factory, sae_run):
    return _trained("wgan", shapes_folder, tmp_path_factory, ",prior.width=32", epochs=50, init=sae_run)


@pytest.fixture(scope="session")
def lopsided():
    """A solid with no symmetry."""
    import trimesh

    from gen3d.formats.read import from_object

    corners = [[[0, 0, 0], [3, 1, 0.5]], [[0, 0, 0], [0.7, 2, 0.5]], [[2.2, 0, 0], [3, 0.6, 1.6]]]
    return from_object(trimesh.util.concatenate([trimesh.creation.box(bounds=box) for box in corners]))
