"""How each command's time and memory grow, from one number of generated shapes to ten times as many.

python benchmarks/scale.py [--shapes 5000]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from gen3d.data.builtin import CLASSES, write_shapes

COMMANDS = {
    "`prepare`": "prepare shapes --out dataset",
    "An epoch": "train-sat dataset --out run --epochs 1",
    "`embed`": "embed run dataset --out features.npz",
    "`evaluate`": "evaluate run",
    "`index`": "index run shapes --out index",
}


def measure(count: int) -> list[tuple[float, float]]:
    """Each command's seconds, and its peak resident gigabytes, which include the mapped dataset."""
    results = []
    with tempfile.TemporaryDirectory() as work:
        write_shapes(Path(work, "shapes"), count // len(CLASSES))
        for words in COMMANDS.values():
            start = time.perf_counter()
            command = [sys.executable, "-m", "gen3d", *words.split()]
            _, status, usage = os.wait4(subprocess.Popen(command, cwd=work, stdout=subprocess.DEVNULL).pid, 0)
            if status:
                sys.exit(f"`gen3d {words}` failed.")
            results.append((time.perf_counter() - start, usage.ru_maxrss / 2**20))
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--shapes", type=int, default=5000)
    count = parser.parse_args().shapes
    print(f"| Command | {count:,} shapes | {10 * count:,} | Ratio | Peak memory |\n" + "| --- " * 5 + "|")
    for name, (small, _), (large, peak) in zip(COMMANDS, measure(count), measure(10 * count)):
        print(f"| {name} | {small:.0f} s | {large:.0f} s | {large / small:.1f} | {peak:.1f} GB |")


if __name__ == "__main__":
    main()
