import pytest

from gen3d.errors import Gen3dError
from gen3d.settings import load_recipe, parse_changes


def changed(text):
    return load_recipe("sat", "default").changed(parse_changes(text))


def test_values_get_their_types():
    settings = changed("shuffle=false, train.lr=1e-4,representations=voxels+views,epochs=3")
    assert (settings.sat.shuffle, settings.train.lr) == (False, 1e-4)
    assert settings.nets.representations == ("voxels", "views")
    assert (settings.train.epochs, settings.train.minutes) == (3, None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("latnet=3", "Did you mean 'latent'"),
        ("nets.latnet=3", "Did you mean 'nets.latent'"),
        ("stretch=1", "could be any of"),
        ("gan.spread=1", "Unknown sat setting"),
        ("latent=-1", "nets.latent = '-1'"),
        ("lr=nan", "finite"),
        ("latent", "has no value"),
        ("epochs=1,minutes=1", "not both"),
    ],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(Gen3dError, match=message):
        changed(text)


def test_a_recipe_file_changes_its_base(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text('base = "paper"\r\n[nets]\r\nlatent = 8\r\n', "utf-8-sig")
    settings = load_recipe("sat", str(path))
    assert (settings.nets.latent, settings.train.epochs, settings.about) == (
        8,
        200,
        "The paper recipe, changed.",
    )
    with pytest.raises(Gen3dError, match="Did you mean 'paper'"):
        load_recipe("sat", "papr")
