"""Time gen3d beside its peers, in one run, and print the table of docs/speed.md.

python benchmarks/speed.py MESHES [--device cpu] [--only training,geometry,commands]

MESHES is a folder of OFF files, for the geometry rows. Open3D and point-cloud-utils are timed if installed.
"""

import argparse
import os
import tempfile
from pathlib import Path

from rows import commands, geometry, training

PARTS = {"training": training.rows, "geometry": geometry.rows, "commands": commands.rows}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("meshes", type=Path, nargs="?")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--only", default=",".join(PARTS))
    args = parser.parse_args()
    if "geometry" in args.only and not args.meshes:
        parser.error("the geometry rows need MESHES")
    table = ["| Work | gen3d | Fastest peer | Peer | Ratio |", "| --- | --- | --- | --- | --- |"]
    for name in args.only.split(","):
        with tempfile.TemporaryDirectory() as work:
            os.environ["GEN3D_CACHE"] = str(Path(work, "cache"))
            table += map(str, PARTS[name](Path(work), args.meshes, args.device))
    print("\n".join(table))


if __name__ == "__main__":
    main()
