"""A model family that a user wrote. Whatever goes wrong in it fails one trial, not the search."""

import functools
import inspect
import sys
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from harness.errors import InputError, ModelFault
from harness.models.config import OwnFamilyConfig
from harness.storage import value_digest


class OwnNetwork(nn.Module):
    def __init__(self, config: OwnFamilyConfig, bands: int) -> None:
        super().__init__()
        self._target, make = config.target, own_family(config)
        with self._at_fault():
            self.network = make(bands, **config.arguments)
            if not any(weight.requires_grad for weight in self.network.parameters()):
                raise ValueError("it has no weights to train")

    def forward(self, image: Tensor) -> Tensor:
        with self._at_fault():
            logits: Tensor = self.network(image)
            if logits.shape[1:] != (1, *image.shape[2:]):
                raise ValueError("its logits are not (N, 1, H, W) for images of (N, bands, H, W)")
        return logits

    @contextmanager
    def _at_fault(self) -> Iterator[None]:
        try:
            yield
        except torch.OutOfMemoryError:
            # The training loop decides whether the model or another process is the cause.
            raise
        except Exception as error:
            raise ModelFault(f"{self._target} failed with {error!r}") from error


def own_family(config: OwnFamilyConfig) -> Callable[..., nn.Module]:
    """The user's function or class, once it is known to take these arguments."""
    file, _, name = config.target.rpartition(":")
    make: Callable[..., nn.Module] | None = getattr(_load(file, config.source), name, None)
    if make is None:
        raise InputError(f"{file}: defines no '{name}'. Mend the space's family.")
    try:
        inspect.signature(make).bind(1, **config.arguments)
    except TypeError as error:
        raise InputError(
            f"{config.target}: {error}. It must take the band count, then the space's parameters."
        ) from None
    return make


@functools.cache
def _load(file: str, source: str) -> types.ModuleType:
    """From text, because a machine that trains may not have the file."""
    module = types.ModuleType(f"fireharness_family_{value_digest(source)}")
    sys.modules[module.__name__] = module
    try:
        exec(compile(source, file, "exec"), vars(module))
    except Exception as error:
        raise InputError(f"{file}: importing it raised {error!r}. Mend the file.") from error
    return module
