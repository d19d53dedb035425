"""Which networks, which losses and which stages. No files and no printing."""

from collections.abc import Callable

from gen3d.methods.base import Method
from gen3d.methods.gan import Gan
from gen3d.methods.sae import Sae
from gen3d.methods.sat import Sat
from gen3d.settings import Settings

METHODS: dict[str, Callable[[Settings], Method]] = {"sat": Sat, "sae": Sae, "wgan": Gan}
