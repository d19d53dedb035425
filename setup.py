"""Ships the top-level `recipes/` folder inside the package, as `gen3d/recipes/`."""

from setuptools import find_packages, setup

setup(
    packages=[*find_packages(include=["gen3d*"]), "gen3d.recipes"],
    package_dir={"gen3d": "gen3d", "gen3d.recipes": "recipes"},
    package_data={"gen3d.recipes": ["*.toml"], "gen3d.reporting": ["assets/*"], "gen3d": ["py.typed"]},
)
