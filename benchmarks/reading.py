"""Time gen3d's readers beside trimesh's, on one thread: `python benchmarks/reading.py FOLDER`.

The folder's meshes are timed as they are, then written again in each other format.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import trimesh

from gen3d.data.discovery import find
from gen3d.formats.read import read
from gen3d.formats.write import encode


def seconds(reader: Callable[[Path], object], paths: list[Path]) -> float:
    """The least processor time of three passes."""
    times = []
    for _ in range(3):
        start = time.process_time()
        for path in paths:
            reader(path)
        times.append(time.process_time() - start)
    return min(times)


def row(title: str, paths: list[Path]) -> str:
    """One line of the table. trimesh is spared its own cleaning, which gen3d's time includes."""
    megabytes = sum(path.stat().st_size for path in paths) / 1e6
    ours, theirs = seconds(read, paths), seconds(partial(trimesh.load_mesh, process=False), paths)
    speeds = f"{megabytes / ours:.0f} | {megabytes / theirs:.0f}"
    return f"| {title} | {megabytes:.1f} | {speeds} | {theirs / ours:.1f}× |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=40, help="how many of its meshes, evenly spread")
    options = parser.parse_args()
    entries = find(options.folder).entries
    paths = [options.folder / entry.name for entry in entries[:: max(1, len(entries) // options.count)]]
    print("| Format | MB | gen3d, MB/s | trimesh, MB/s | Speed-up |\n| --- | --- | --- | --- | --- |")
    print(row(f"{paths[0].suffix} as given", paths))
    with tempfile.TemporaryDirectory() as scratch:
        for suffix in (".obj", ".ply", ".stl", ".glb"):
            copies = [Path(scratch, f"{i}{suffix}") for i in range(len(paths))]
            for path, copy in zip(paths, copies):
                copy.write_bytes(encode(read(path), suffix))
            print(row(suffix, copies))


if __name__ == "__main__":
    main()
