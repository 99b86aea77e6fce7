"""Fits the lesion finder to MILK10k's pictures. It uses no label and no mask.

    python scripts/fit_finder.py MILK10K_FOLDER [--cache DIR]

All that it knows is that MILK10k's lesions lie near the middle:
1. A linear teacher learns which of DINOv2-S's patches are a picture's middle, from windows that move it anywhere.
2. The teacher outlines each lesion.
3. The finder learns those outlines from cheaper patches, in windows that move the lesion and shrink it.

It rewrites features/resources/finder.safetensors, which changes every vector of an encoder that frames the lesion.
"""

import argparse
import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch
from PIL import Image
from scipy import ndimage
from sklearn.linear_model import Ridge
from torch import Tensor
from torch.nn import functional

from dermprobe.features.cache.store import Arrays, Store
from dermprobe.features.data.layouts.milk10k import CREDIT
from dermprobe.features.encoders.catalogue import FINDER, FINDER_HEAD
from dermprobe.features.encoders.inference.batches import in_batches
from dermprobe.features.encoders.inference.engines import Engine, engine_for
from dermprobe.features.encoders.inference.finder import elected, patch_middles, patch_tokens, votes
from dermprobe.features.encoders.jobs import Hardware, target_for

TEACHER = replace(FINDER, layers=(6, 8, 10), size=168)
TEACHER_PICTURES, TEACHER_PENALTY = 1500, 50_000
# How far from the middle a patch is taken for lesion, and for skin.
SURELY_LESION, SURELY_SKIN = 0.07, 0.3
OUTLINE_LEVEL = 0.45
# The least and the most that each kind of window spans, in pictures.
SPANS = {"whole": (0.85, 1), "cut": (0.5, 0.85), "moved": (0.8, 1.6), "wide": (1.6, 5)}
HIDDEN, EPOCHS, BATCH, CHECKED = 64, 8, 64, 2000


def fitted_on(folder: Path) -> list[Path]:
    """Every other lesion's pictures. The rest are left to judge the finder."""
    lesions = sorted(path for path in (folder / "MILK10k_Training_Input").iterdir() if path.is_dir())
    return [picture for lesion in lesions[::2] for picture in sorted(lesion.glob("*.jpg"))]


def bounced(distance: np.ndarray, span: float) -> np.ndarray:
    """Where a point ends that travels this far, back and forth between 0 and `span`."""
    return span - np.abs(distance % (2 * span) - span)


def sampled(image: Image.Image, across: np.ndarray, down: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """The pixels at these shares of the picture, at half their number. `spans` is how much of it they cover."""
    width, height = (len(across) / spans).astype(int)
    pixels = np.asarray(image.resize((width, height), Image.Resampling.BILINEAR))
    rows, columns = ((own * size).astype(int).clip(0, size - 1) for own, size in ((down, height), (across, width)))
    return np.asarray(Image.fromarray(pixels[rows][:, columns]).reduce(2))


def steps(start: float, span: float, count: int) -> np.ndarray:
    return start + span * (np.arange(count) + 0.5) / count


def each(work: Callable[[int], tuple[np.ndarray, ...]], count: int) -> list[np.ndarray]:
    def batch(numbers: Sequence[int]) -> list[tuple[np.ndarray, ...]]:
        return [work(number) for number in numbers]

    results = (result for own in in_batches(batch, range(count), "cpu") for result in own)
    return [np.concatenate(parts) for parts in zip(*results, strict=True)]


def centred_tokens(pixels: list[np.ndarray], engine: Engine) -> np.ndarray:
    tokens = patch_tokens(np.stack(pixels), engine)
    return tokens - tokens.mean(axis=1, keepdims=True)


def teach(paths: list[Path], engine: Engine) -> np.ndarray:
    """Tokens tell where in the frame they are, so the picture is mirrored at its edges to put its middle anywhere."""
    size = engine.framing.size

    def examples(number: int) -> tuple[np.ndarray, ...]:
        random, windows, distances = np.random.default_rng(number), [], []
        for path in paths[4 * number : 4 * number + 4]:
            span = random.uniform(0.6, 1.1)
            starts = random.random(2) - span / 2
            across, down = (bounced(steps(start, span, 2 * size), 1) for start in starts)
            windows.append(sampled(Image.open(path), across, down, np.full(2, span)))
            across, down = (bounced(steps(start, span, size // 14), 1) - 0.5 for start in starts)
            distances.append(np.hypot(across, down[:, None]).ravel())
        tokens, distance = np.concatenate(centred_tokens(windows, engine)), np.concatenate(distances)
        lesion = random.permutation(np.flatnonzero(distance < SURELY_LESION))[:12]
        skin = random.permutation(np.flatnonzero(distance > SURELY_SKIN))[:60]
        return tokens[np.r_[lesion, skin]], distance[np.r_[lesion, skin]] < SURELY_LESION

    tokens, is_lesion = each(examples, TEACHER_PICTURES // 4)
    return Ridge(TEACHER_PENALTY).fit(tokens / tokens.std(axis=0), is_lesion).coef_ / tokens.std(axis=0)


def outline(scores: np.ndarray) -> np.ndarray:
    """The place of the patch of high scores that lies most in the middle."""
    side = round(len(scores) ** 0.5)
    fine = ndimage.zoom(scores.reshape(side, side), 4, order=1, grid_mode=True, mode="nearest").ravel()
    points = patch_middles(4 * side)
    distances, skin = np.linalg.norm(points - 0.5, axis=1), np.quantile(fine, 0.25)
    is_high = fine - skin >= OUTLINE_LEVEL * (fine[distances < 0.15].max() - skin)
    patches = ndimage.label(is_high.reshape(4 * side, -1))[0].ravel()
    inside = points[patches == 1 + np.bincount(patches, np.exp(-(distances**2) / 0.02))[1:].argmax()]
    return np.r_[inside.mean(axis=0), 4 * inside.std(axis=0) + 0.01]


def window(
    image: Image.Image, place: np.ndarray, kind: str, size: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Its pixels, and the lesion's place in it. Past the picture's edge, the skin beside the lesion is repeated."""
    middle, extent = place[:2], place[2:]
    spans = np.exp(random.uniform(*np.log(SPANS[kind])) + (kind != "whole") * random.normal(0, 0.15) * np.r_[1, -1])
    if kind in ("whole", "cut"):
        spans = spans.clip(0, 1)
        starts = (middle - spans * random.uniform(0.1, 0.9, 2)).clip(0, 1 - spans)
    else:
        starts = middle - spans * (
            random.uniform(0.1, 0.9, 2) if random.random() < 0.7 else random.normal(0.5, 0.08, 2)
        )
    shares = []
    for start, span, before, after in zip(starts, spans, middle - 0.7 * extent, 1 - middle - 0.7 * extent, strict=True):
        own = steps(start, span, 2 * size)
        outside = bounced(-own, max(before, 0.06)), 1 - bounced(own - 1, max(after, 0.06))
        shares.append(np.select([own < 0, own > 1], outside, own))
    pixels, place = sampled(image, shares[0], shares[1], spans), np.r_[(middle - starts) / spans, extent / spans]
    return (pixels.swapaxes(0, 1), place[[1, 0, 3, 2]]) if random.random() < 0.5 else (pixels, place)


class Voter(torch.nn.Module):
    """`finder.votes`, in a form that can be trained."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.patch, self.picture = torch.nn.Linear(width, HIDDEN), torch.nn.Linear(width, HIDDEN, bias=False)
        self.around, self.vote = torch.nn.Conv2d(HIDDEN, HIDDEN, 3, padding=1), torch.nn.Linear(HIDDEN, 5)
        self.vote.bias.data[3:] = -1.3

    def forward(self, tokens: Tensor) -> Tensor:
        own = functional.dropout((self.patch(tokens) + self.picture(tokens.mean(1, keepdim=True))).relu(), 0.1)
        grid = own.mT.unflatten(2, (round(tokens.shape[1] ** 0.5), -1))
        return self.vote(own + self.around(grid).relu().flatten(2).mT)

    def head(self, mean: Tensor, deviation: Tensor) -> Arrays:
        """For tokens that have not been standardised."""
        assert self.around.bias is not None
        patch, picture = self.patch.weight / deviation, self.picture.weight / deviation
        tensors = {
            "patch": patch.T,
            "picture": picture.T,
            "patch_bias": self.patch.bias - (patch + picture) @ mean,
            "around": self.around.weight.flatten(1).T,
            "around_bias": self.around.bias,
            "vote": self.vote.weight.T,
            "vote_bias": self.vote.bias,
        }
        return {name: tensor.detach().contiguous().numpy() for name, tensor in tensors.items()}


def loss(ballots: Tensor, places: Tensor) -> Tensor:
    """Patches on the lesion should vote the loudest, and should be right."""
    side = round(ballots.shape[1] ** 0.5)
    way, extent = places[:, None, :2] - torch.tensor(patch_middles(side)).float(), places[:, None, 2:]
    say = (-((way / (extent / 5 + 0.3 / side)) ** 2).sum(-1) / 2).softmax(1)
    misplaced = ((ballots[..., 1:3] / side - way).abs() / (extent + 0.1)).sum(-1)
    missized = (ballots[..., 3:] - extent.log()).abs().sum(-1)
    return (say * (3 * misplaced + missized - ballots[..., 0].log_softmax(1))).sum(1).mean()


def train(tokens: Tensor, places: Tensor) -> Arrays:
    torch.manual_seed(0)
    deviation, mean = torch.std_mean(tokens[:CHECKED].float(), (0, 1))
    voter = Voter(len(mean))
    optimiser = torch.optim.AdamW(voter.parameters(), weight_decay=0.1)
    batches = [batch for _ in range(EPOCHS) for batch in torch.randperm(len(tokens)).split(BATCH)]
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, total_steps=len(batches))
    for batch in batches:
        optimiser.zero_grad()
        loss(voter(tokens[batch].float().sub_(mean).div_(deviation)), places[batch]).backward()
        optimiser.step()
        schedule.step()
    return voter.head(mean, deviation)


def main(folder: Path, cache: Path) -> None:
    hardware, paths = Hardware("cpu"), fitted_on(folder)
    targets = [target_for(encoder, Store(cache), hardware) for encoder in (TEACHER, FINDER)]
    teacher, finder = (engine_for(target, hardware) for target in targets)
    slopes = teach(paths, teacher)

    def examples(number: int) -> tuple[np.ndarray, ...]:
        images, random = (
            [Image.open(path) for path in paths[4 * number : 4 * number + 4]],
            np.random.default_rng(number),
        )
        whole = [np.asarray(image.resize((teacher.framing.size,) * 2)) for image in images]
        outlines = map(outline, centred_tokens(whole, teacher) @ slopes)
        windows = [
            window(image, place, kind, finder.framing.size, random)
            for image, place in zip(images, outlines, strict=True)
            if np.linalg.norm(place[:2] - 0.5) < 0.2
            for kind in SPANS
        ]
        pixels, places = map(np.stack, zip(*windows, strict=True))
        return patch_tokens(pixels, finder).astype(np.float16), places.astype(np.float32)

    tokens, places = each(examples, len(paths) // 4)
    head = train(torch.from_numpy(tokens[CHECKED:]), torch.from_numpy(places[CHECKED:]))
    found, true = elected(votes(tokens[:CHECKED].astype(np.float32), head)), places[:CHECKED]
    is_inside = np.linalg.norm((found - true)[:, :2] / true[:, 2:], axis=1) < 0.5
    for number, kind in enumerate(SPANS):
        print(f"{kind}: inside the teacher's outline in {is_inside[number :: len(SPANS)].mean():.1%} of unseen windows")
    notes = {
        "weights": json.dumps(targets[1].recipe["weights"]),
        "credit": f"Fitted to the images of {CREDIT}",
        "licence": "CC BY-NC 4.0",
    }
    FINDER_HEAD.write_bytes(safetensors.numpy.save(head, notes))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cache", type=Path, default=Path("cache"))
    main(**vars(parser.parse_args()))
