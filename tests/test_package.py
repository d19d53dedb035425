import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def files(folder):
    return {path.relative_to(folder) for path in folder.rglob("*.*") if "__pycache__" not in path.parts}


def test_a_build_carries_every_file_of_the_package_and_the_recipes(tmp_path):
    for name in ("gen3d", "recipes"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.py", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path)
    subprocess.run(
        [sys.executable, "setup.py", "--quiet", "build_py", "-d", "built"], cwd=tmp_path, check=True
    )
    recipes = {"recipes" / path for path in files(tmp_path / "recipes")}
    assert files(tmp_path / "built" / "gen3d") == files(tmp_path / "gen3d") | recipes
