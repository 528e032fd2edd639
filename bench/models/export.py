"""Exports distilgpt2 with torch, as a user would: `python export.py FILE`.

The store runs this in an environment of its own, so it imports nothing from the benchmark.
"""

import sys
from typing import Any

import torch
import transformers

LAYERS, HEADS, HEAD_SIZE = 6, 12, 64
PARTS = [f"{layer}.{part}" for layer in range(LAYERS) for part in ("key", "value")]


class Decoder(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    """distilgpt2 with its key-value cache as plain tensors."""

    def __init__(self) -> None:
        super().__init__()
        self.model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")

    def forward(self, input_ids: Any, attention_mask: Any, position_ids: Any, past: list[Any]) -> tuple[Any, ...]:
        cache = transformers.DynamicCache()
        for layer in range(LAYERS):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        result = self.model(input_ids, past_key_values=cache, attention_mask=attention_mask, position_ids=position_ids)
        return result.logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))


def distilgpt2(file: str) -> None:
    tokens, mask = torch.ones(2, 3, dtype=torch.int64), torch.ones(2, 8, dtype=torch.int64)
    past = [torch.zeros(2, HEADS, 5, HEAD_SIZE) for _ in PARTS]
    new = {0: "batch", 1: "length"}
    torch.onnx.export(
        Decoder().eval(),
        (tokens, mask, torch.arange(5, 8).repeat(2, 1), past),
        file,
        input_names=["input_ids", "attention_mask", "position_ids", *(f"past.{part}" for part in PARTS)],
        output_names=["logits", *(f"present.{part}" for part in PARTS)],
        dynamic_shapes=(new, {0: "batch", 1: "total"}, new, [{0: "batch", 2: "past"} for _ in PARTS]),
        external_data=False,
    )


if __name__ == "__main__":
    distilgpt2(sys.argv[1])
