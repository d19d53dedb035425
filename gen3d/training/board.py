"""What a run tells people: notes on stderr, `metrics.jsonl` and TensorBoard."""

import json
import time

import numpy as np
import torch
from torch.utils.tensorboard import SummaryWriter

from gen3d import console, storage
from gen3d.data.batches import Batches
from gen3d.formats.axes import UPRIGHT
from gen3d.methods.base import Method
from gen3d.training import previews
from gen3d.training.run import Run

PICTURE_SECONDS = 60
PROJECTED = 500


class Board:
    """Only rank 0's writes anything. `names` and `labels` caption the projector, and reach no method."""

    def __init__(
        self, run: Run, method: Method, data: Batches, steps: int, captions: list[tuple[str, str]], up: str
    ) -> None:
        self.run, self.method, self.data, self.captions, self.up = run, method, data, captions, up
        self.writer = None
        self.told: set[str] = set()
        self.pictured, self.tenths = time.monotonic(), 0
        if data.runtime.rank == 0:
            # What was logged after the checkpoint that this run goes on from is about to be done again.
            kept = [json.dumps(row) + "\n" for row in run.read_metrics() if row["step"] <= steps]
            storage.write_bytes(run.metrics, "".join(kept).encode())
            self.writer = SummaryWriter(str(run.events), purge_step=steps + 1 if steps else None)

    def __enter__(self) -> "Board":
        return self

    def __exit__(self, *_: object) -> None:
        if self.writer:
            self.writer.close()

    def _tell(self, text: str) -> None:
        if self.writer and text not in self.told:
            self.told.add(text)
            console.note(text)

    def announce(self, stage: str) -> None:
        self._decisions()
        self._tell(f"Stage: {stage}")

    def _decisions(self) -> None:
        facts = self.method.facts
        if "turn_axis" in facts:
            found = f"{facts['turned_share']:.0%} of close pairs match better after a quarter turn"
            if facts["turn_axis"] is None:
                self._tell(f"Taking the shapes as they face ({found}).")
            else:
                axis = "xyz"[int(np.abs(UPRIGHT[self.up][facts["turn_axis"]]).argmax())]
                self._tell(f"Allowing for shapes that face different ways about {axis} ({found}).")
        if "in_place" in facts:
            how = "as it stands" if facts["in_place"] else "in a pose of its own"
            self._tell(f"The pretrained model sees each shape {how}.")
        if "walk_steps" in facts:
            self._tell(f"These shapes' clusters allowed neighbourhoods {facts['walk_steps']} steps wide.")

    def losses(self, stage: str, step: int, seconds: float, done: float, means: dict[str, float]) -> None:
        if not self.writer:
            return
        for name, value in means.items():
            self.writer.add_scalar(f"{stage}/{name}", value, step)
        with self.run.metrics.open("a", encoding="utf-8") as file:
            file.write(
                json.dumps({"stage": stage, "step": step, "seconds": round(seconds, 2), "losses": means})
                + "\n"
            )
        if not console.stderr.is_terminal and int(done * 10) > self.tenths:  # a log file gets no bar
            self.tenths = int(done * 10)
            shown = ", ".join(f"{name} {value:.4f}" for name, value in means.items())
            console.note(f"{done:4.0%} after {seconds:.0f} s, {seconds / done - seconds:.0f} s left: {shown}")

    def pictures_if_due(self, step: int) -> None:
        if self.writer and time.monotonic() - self.pictured > PICTURE_SECONDS:
            training = [module for module in self.method.modules() if module.training]
            self.method.eval()
            self._pictures(self.writer, step)
            for module in training:
                module.training = True
            self.pictured = time.monotonic()

    @torch.no_grad()
    def _pictures(self, writer: SummaryWriter, step: int) -> None:
        method = self.method
        if method.settings.method != "wgan":
            sheet = previews.transcodings(method, next(self.data.in_order(method.reads(), 4)))
            writer.add_image("transcodings", sheet, step, dataformats="HWC")
        if method.settings.method != "sat":
            noise = np.random.default_rng(0).standard_normal((16, method.settings.nets.latent), np.float32)
            logits = method.sample(self.data.runtime.tensor(noise)).cpu().numpy()
            meshes = [previews.surface(cells, method.level()) for cells in logits]
            writer.add_image(
                "samples", previews.grid([*map(previews.picture, meshes)]), step, dataformats="HWC"
            )
            for i, mesh in enumerate(meshes[:4]):
                if mesh:
                    writer.add_mesh(
                        f"sample/{i}", mesh.vertices[None], faces=mesh.faces[None], global_step=step
                    )

    @torch.no_grad()
    def finish(self, step: int) -> None:
        """The last pictures, and the projector. That is written once, since a second would replace it."""
        self._decisions()
        if not self.writer:
            return
        self._pictures(self.writer, step)
        if self.method.settings.method != "wgan":
            batches = self.data.in_order(self.method.reads(), PROJECTED)
            with self.data.runtime.autocast():
                features = torch.cat(
                    [self.method.describe(batch, ["all"])["all"][0] for batch in batches]
                ).float()
            rows = [[ascii(text)[1:-1] for text in pair] for pair in self.captions[: len(features)]]
            self.writer.add_embedding(features, rows, global_step=step, metadata_header=["name", "class"])
