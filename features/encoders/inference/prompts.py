"""Embeds concept prompts with a CLIP model's text tower."""

from collections.abc import Iterator

import open_clip
import torch

from dermprobe.features.common.errors import InputError
from dermprobe.features.encoders.inference.backbones import load_clip, loading
from dermprobe.features.encoders.jobs import Target

BATCH = 64


def embed(target: Target, texts: dict[str, str]) -> Iterator[int]:
    with loading(target.encoder, target.files):
        model = load_clip(target.encoder, target.files)
    digests = list(texts)
    for start in range(0, len(digests), BATCH):
        batch = digests[start : start + BATCH]
        tokens = open_clip.tokenize([texts[digest] for digest in batch], model.context_length)
        for digest, row in zip(batch, tokens, strict=True):
            if row[-1]:
                raise InputError(f"The prompt '{texts[digest]}' is too long for the model. Shorten its term.")
        with torch.inference_mode():
            target.shard_folder.put(batch, {"output": model.encode_text(tokens).numpy()})
        yield len(batch)
