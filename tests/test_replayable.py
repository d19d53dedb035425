"""What a GPU needs to replay a step, checked on any machine: steps of one form do the very same work."""

from collections import defaultdict

import pytest
from conftest import SMALL
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

import gen3d
from gen3d.training.loop import Loop


class Transcript(TorchDispatchMode):
    """Each operation, with its tensors' sizes and its other arguments."""

    def __init__(self):
        super().__init__()
        self.lines = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if operation.namespace == "aten":
            self.lines.append((str(operation), tree_map_only(Tensor, lambda x: x.shape, (args, kwargs))))
        return operation(*args, **kwargs or {})


@pytest.mark.parametrize(
    "method, recipe, forms", [("sat", "default", 3), ("sae", "paper", 3), ("wgan", "default", 2)]
)
def test_steps_of_one_form_are_alike(method, recipe, forms, shapes_folder, tmp_path, monkeypatch):
    seen = defaultdict(list)

    def watched(form, work, inputs):
        with Transcript() as transcript:
            losses = work(inputs)
        seen[stage[0], form].append((transcript.lines, [x.data_ptr() for x in stage[1].buffers()]))
        return losses

    def step(loop, current, *rest):
        stage[:], loop.replays = (current.name, loop.method), watched
        return real_step(loop, current, *rest)

    stage, real_step = [], Loop._step
    monkeypatch.setattr(Loop, "_step", step)
    changes = SMALL + (",neighbours_after=0.1" if method == "sat" else ",prior.share=0.5,prior.width=16")
    options = {"recipe": recipe, "epochs": 40 if method == "sat" else 10, "batch_size": 4, "device": "cpu"}
    getattr(gen3d, f"train_{method}")(shapes_folder / "mug", out=tmp_path, set=changes, **options)
    assert len(seen) == forms
    for _, recorded, *later in (steps for steps in seen.values() if len(steps) > 2):
        assert all(steps == recorded for steps in later)
        assert not any("_local_scalar_dense" in name for name, _ in recorded[0])
    assert sum(len(steps) > 2 for steps in seen.values()) >= 2
