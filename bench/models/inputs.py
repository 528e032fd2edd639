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


def voice(batch: int, samples: int, rate: int) -> Array:
    """A buzz with a vowel's resonances, a wavering pitch and pauses, which a voice detector takes for speech."""
    time = np.arange(samples) / rate
    pitch = np.linspace(110, 190, batch)[:, None] * (1 + 0.15 * np.sin(2 * np.pi * 2 * time))
    phase, wave = 2 * np.pi * np.cumsum(pitch, axis=1) / rate, np.zeros((batch, samples))
    for harmonic in range(1, 18):
        for resonance in (650 + 200 * np.sin(2 * np.pi * 3 * time), 1250, 2500):
            wave += np.sin(harmonic * phase) / (1 + ((harmonic * pitch - resonance) / 120) ** 2)
    return np.asarray(0.1 * wave * np.maximum(np.sin(2 * np.pi * 1.5 * time), 0), np.float32)


def page(batch: int, height: int, width: int) -> Array:
    """Lines of dark marks on white, in -1..1, which a text detector takes for print."""
    marks = np.random.default_rng(0).random((batch, 1, height // 2, width // 2)) < 0.45
    rows, columns = np.ogrid[:height, :width]
    ink = marks.repeat(2, axis=2).repeat(2, axis=3) & (rows % 32 >= 12) & (rows % 32 < 24) & (columns % 10 < 8)
    return np.where(ink & (columns > 16) & (columns < width - 16), -1, 1).repeat(3, axis=1).astype(np.float32)


def phonemes(count: int) -> dict[str, Array]:
    """piper's inputs, with both noise scales at zero so that the sound is the same every time."""
    ids = np.random.default_rng(count).integers(14, 39, count)
    ids[1::2], ids[0], ids[-1] = 0, 1, 2
    return {"input": ids[None], "input_lengths": np.array([count]), "scales": np.array([0, 1, 0], np.float32)}


def decoder_step(tokens: Array, past: Sequence[Array]) -> dict[str, Array]:
    """distilgpt2's inputs for more tokens, given the keys and values of those before."""
    (batch, length), seen = tokens.shape, past[0].shape[2]
    return {
        "input_ids": tokens,
        "attention_mask": np.ones((batch, seen + length), np.int64),
        "position_ids": np.tile(np.arange(seen, seen + length), (batch, 1)),
        **{f"past.{i // 2}.{('key', 'value')[i % 2]}": part for i, part in enumerate(past)},
    }


def decoder_past(batch: int, length: int) -> list[Array]:
    return [noise((batch, 12, length, 64), seed=seed) for seed in range(12)]
