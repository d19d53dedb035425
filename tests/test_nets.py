import pytest
import torch
from torch import nn

from gen3d.errors import Gen3dError
from gen3d.geometry.represent import represent
from gen3d.methods import METHODS
from gen3d.nets.generative import Critic
from gen3d.nets.layers import Patch, largest
from gen3d.nets.points import PooledDense
from gen3d.nets.transposed import Deconv3d
from gen3d.settings import load_recipe, recipe_names


def sizes(stack, run):
    """The output size of each of a stack's layers, without the batch axis."""
    seen = []
    hooks = [
        layer.register_forward_hook(lambda _, __, y: seen.append(tuple(y.shape[1:])))
        for layer in stack.layers
    ]
    output = run()
    for hook in hooks:
        hook.remove()
    return seen, tuple(output.shape)


@pytest.fixture(scope="module", params=["paper", "paper-aligned"])
def paper(request):
    return METHODS["sat"](load_recipe("sat", request.param)).eval().requires_grad_(False)


def cubes(*pairs):
    return [(channels, side, side, side) for side, channels in pairs]


def squares(*pairs):
    return [(channels, side, side) for side, channels in pairs]


def test_the_encoders_follow_table_1(paper):
    voxels, points, views = paper.encoders.values()
    assert sizes(voxels.trunk, lambda: voxels(torch.zeros(1, 32, 32, 32))) == (
        cubes(
            (32, 16),
            (16, 16),
            (16, 32),
            (16, 32),
            (8, 32),
            (8, 64),
            (8, 64),
            (4, 64),
            (4, 128),
            (4, 128),
            (2, 128),
        ),
        (1, 64),
    )
    assert sizes(points.trunk, lambda: points(torch.zeros(1, 1024, 3))) == (
        [(64,), (64,), (64,), (128,)],
        (1, 64),
    )
    assert points.count == 1024 and points.pool.linear.weight.shape == (1024, 128)
    assert sizes(views.trunk, lambda: views(torch.zeros(1, 12, 64, 64))) == (
        squares((64, 32), (32, 32), (32, 64), (32, 64), (16, 64), (16, 128), (16, 128))
        + squares((8, 128), (8, 128), (8, 128), (4, 128), (4, 256), (4, 256)),
        (1, 64),
    )
    hidden = [tuple(encoder.hidden[0].weight.shape) for encoder in (voxels, points, views)]
    assert hidden == [(512, 2**3 * 128), (512, 1024), (512, 4**2 * 256)]


def test_the_decoders_follow_table_2(paper):
    voxels, points, views = paper.decoders.values()
    z = torch.zeros(1, 64)
    assert (voxels.stem[0].out_features, views.stem[0].out_features) == (65536, 98304)
    assert sizes(voxels.body, lambda: voxels(z)) == (
        cubes((8, 64), (16, 32), (16, 16), (32, 8), (32, 1)),
        (1, 32, 32, 32),
    )
    assert sizes(points.body, lambda: points(z)) == ([(512,), (1024,)], (1, 1024, 3))
    assert sizes(views.body, lambda: views(z)) == (
        squares((8, 256), (16, 128), (32, 64), (64, 32), (64, 1)),
        (1, 12, 64, 64),
    )


@pytest.mark.parametrize("training", [True, False])
def test_pooled_dense_equals_the_plain_layers(training):
    torch.manual_seed(0)
    fast = PooledDense(5, 7).double().train(training)
    plain = nn.Sequential(nn.Linear(5, 7, bias=False), nn.BatchNorm1d(7), nn.ReLU()).double().train(training)
    for tensor in (fast.norm.weight, fast.norm.bias, fast.norm.running_mean):
        nn.init.normal_(tensor)  # some scales are negative
    plain[0].load_state_dict(fast.linear.state_dict())
    plain[1].load_state_dict(fast.norm.state_dict())
    x, weights = torch.randn(3, 11, 5).double().requires_grad_(), torch.randn(3, 7)
    ours, theirs = fast(x), plain(x.flatten(0, 1)).view(3, 11, 7).amax(1)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(
        torch.autograd.grad((ours * weights).sum(), [x, *fast.parameters()]),
        torch.autograd.grad((theirs * weights).sum(), [x, *plain.parameters()]),
    )
    torch.testing.assert_close(fast.norm.running_var, plain[1].running_var)
    torch.testing.assert_close(fast.norm.running_mean, plain[1].running_mean)
    if not training:
        with torch.no_grad():
            torch.testing.assert_close(fast(x), theirs)


@pytest.mark.parametrize(
    ("outputs", "kernel", "stride"), [(1, 4, 2), (3, 4, 2), (3, 3, 2), (1, 3, 1), (2, 2, 2), (1, 4, 4)]
)
def test_deconv_equals_pytorchs(outputs, kernel, stride):
    torch.manual_seed(0)
    sizes = 4, outputs, kernel, stride, (kernel - stride + 1) // 2, (kernel - stride) % 2
    fast, plain = Deconv3d(*sizes), nn.ConvTranspose3d(*sizes)
    plain.load_state_dict(fast.state_dict())
    x = torch.randn(2, 4, 3, 3, 3, requires_grad=True)
    ours, theirs = fast(x), plain(x)
    torch.testing.assert_close(ours, theirs)
    above = torch.randn_like(theirs)
    torch.testing.assert_close(
        torch.autograd.grad(ours, [x, *fast.parameters()], above),
        torch.autograd.grad(theirs, [x, *plain.parameters()], above),
        atol=1e-4,
        rtol=1e-4,
    )


@pytest.mark.parametrize("layers", ["conv4k4s2 conv8k4s2 conv8k4s2", "conv3s2 conv4s3 conv2"])
def test_the_critics_slope_equals_autograds_and_so_does_its_gradient(layers):
    torch.manual_seed(0)
    critic = Critic(load_recipe("wgan", "paper").changed({"gan.critic": layers})).double()
    x = torch.randn(2, 32, 32, 32).double().requires_grad_()
    ours, (theirs,) = critic.slope(x), torch.autograd.grad(critic(x).sum(), x, create_graph=True)
    torch.testing.assert_close(ours, theirs)
    weights = [p for p in critic.parameters() if p.ndim > 1]
    torch.testing.assert_close(*(torch.autograd.grad(slope.norm(), weights) for slope in (ours, theirs)))


def test_patches_hold_whole_blocks_and_can_be_undone():
    x = torch.randn(2, 3, 8, 8, 8)
    patches = Patch(3, 3, 2, 4)(x)
    assert torch.equal(patches[1, :, 0, 1, 1], x[1, :, :4, 4:, 4:].movedim(0, -1).flatten())
    assert torch.equal(Patch(3, 3, 2, 4, undo=True)(patches), x)


def test_largest_equals_max():
    x = torch.randn(3, 9, 5)
    torch.testing.assert_close(largest(x), tuple(x.max(1)))


def test_carved_views_hold_the_shape_and_little_else(lopsided):
    made = represent(lopsided, "z")
    encoder = METHODS["sae"](load_recipe("sae", "default")).encoders["views"]
    hull = encoder.carve(torch.from_numpy(made.views)[None] / 255)[0, 0].numpy()
    assert hull[made.solid].mean() > 0.6 and hull[~made.solid].mean() < 0.05


@pytest.mark.parametrize("method", METHODS)
def test_every_recipe_builds_at_64_cells(method):
    for recipe in recipe_names(method):
        settings = load_recipe(method, recipe).changed({"resolution.voxels": 64})
        if settings.nets.latent_grid:
            settings = settings.changed({"latent": 512})
        with torch.device("meta"):
            assert METHODS[method](settings).decoders["voxels"].body.side == 64


@pytest.mark.parametrize("words", ["", "conv", "conv8 pol", "dense8 conv8", "patch3", "pool " * 6, "start8"])
def test_layers_that_do_not_fit_are_refused(words):
    with pytest.raises(Gen3dError):
        METHODS["sat"](load_recipe("sat", "default").changed({"voxel_encoder": words}))
