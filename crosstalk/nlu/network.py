"""Inference for the small networks that `training.desk` fits on the outputs of pretrained models."""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from crosstalk.resources import ASSETS

type Floats = NDArray[np.float32]

WEIGHTS_DIRECTORY = ASSETS / "understanding"


@cache
def load_weights(name: str) -> dict[str, Floats]:
    """Return the arrays of the shipped network `name`."""
    arrays = load_file(WEIGHTS_DIRECTORY / f"{name}.safetensors")
    return {key: array.astype(np.float32) for key, array in arrays.items()}


def multiply_matrices(left: Floats, right: Floats) -> Floats:
    """Return `left @ right`, without BLAS, which would wake a thread on every core for so small a product."""
    product: Floats = np.einsum("...i,io->...o", left, right)
    return product


def compute_softmax(logits: Floats) -> Floats:
    """Return the probabilities for the last axis of `logits`."""
    exponentials: Floats = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return exponentials / exponentials.sum(axis=-1, keepdims=True)
