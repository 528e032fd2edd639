"""Seeded inputs."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from bench.arrays import Array

# Of BERT's uncased vocabulary.
PAD, CLS, SEP, FIRST_WORD, VOCABULARY = 0, 101, 102, 1000, 30522


def noise(shape: Sequence[int], dtype: DTypeLike = np.float32, seed: int = 0) -> Array:
    """Standard normal floats, or bytes of any value."""
    random = np.random.default_rng(seed)
    if np.dtype(dtype) == np.uint8:
        return random.integers(0, 256, shape, np.uint8)
    return np.asarray(random.standard_normal(shape, np.float32), dtype)


def pictures(batch: int, seed: int = 0) -> Array:
    """Normalised 224x224 pictures with detail at every scale. White noise would pool to the same features each time."""
    random = np.random.default_rng(seed)
    total = np.zeros((batch, 3, 224, 224), np.float32)
    for cells in (1, 2, 7, 28, 224):
        octave = random.standard_normal((batch, 3, cells, cells), np.float32)
        total += octave.repeat(224 // cells, axis=2).repeat(224 // cells, axis=3)
    return total / np.float32(2)


def sentences(lengths: Sequence[int], seed: int = 0) -> dict[str, Array]:
    """MiniLM's inputs for sentences of so many tokens, padded to the longest as a tokenizer would."""
    ends = np.array(lengths)[:, None]
    positions = np.arange(max(lengths))
    words = np.random.default_rng(seed).integers(FIRST_WORD, VOCABULARY, (len(lengths), max(lengths)))
    ids = np.select([positions == 0, positions == ends - 1, positions >= ends], [CLS, SEP, PAD], words)
    mask = positions < ends
    second_half = mask & (2 * positions >= ends)
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": second_half}
    return {name: value.astype(np.int64) for name, value in inputs.items()}
