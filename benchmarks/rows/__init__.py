"""The rows of `speed.py`."""

import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    """Speeds, in things a second."""

    work: str
    ours: float
    peers: dict[str, float]

    def __str__(self) -> str:
        peer = max(self.peers, key=self.peers.__getitem__)
        theirs = self.peers[peer]
        return f"| {self.work} | {self.ours:.1f} | {theirs:.1f} | {peer} | {self.ours / theirs:.1f}× |"


def rate(count: int, work: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> float:
    """Things a second, for `work` on `count` of them."""
    start = clock()
    work()
    return count / (clock() - start)
