"""Synthetic lesions, drawn in MILK10k's layout so that the demo runs the code that real data does."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from scipy.ndimage import gaussian_filter
from scipy.special import expit

from dermprobe.features.common.files import write_atomically
from dermprobe.features.data.layouts.milk10k import CLASSES, CONCEPTS, DRAWN_MARK

SIDE = 160
# Colour, ragged edge, mottling, red streaks and typical age. They caricature the classes; they do not model them.
LOOKS = {
    "NV": ((120, 78, 55), 0.05, 0.10, 0.0, 42),
    "MEL": ((88, 60, 52), 0.17, 0.30, 0.1, 60),
    "BCC": ((196, 128, 122), 0.10, 0.10, 0.6, 68),
    "BKL": ((142, 104, 70), 0.09, 0.24, 0.0, 66),
}
SITES = ("trunk", "head_neck_face", "upper_extremity", "lower_extremity")
VIEWS = {"clinical: close-up": 0.33, "dermoscopic": 0.62}


def draw_demo(folder: Path, training: int = 180, test: int = 20) -> Path:
    """Draw the data set into `folder`, unless it is already there."""
    if (folder / "MILK10k_Training_GroundTruth.csv").exists():
        return folder
    write_atomically(folder / DRAWN_MARK, b"These images and tables are synthetic. dermprobe drew them.\n")
    random = np.random.default_rng(0)
    labels = {f"SYNTHETIC_{number:03d}": list(LOOKS)[number % len(LOOKS)] for number in range(training + test)}
    table = pd.DataFrame([row for name, label in labels.items() for row in _lesion(folder, name, label, random)])
    known = list(labels)[:training]
    truth = pd.DataFrame([[float(labels[name] == label) for label in CLASSES] for name in known], columns=CLASSES)
    truth.insert(0, "lesion_id", known)
    in_training = table["lesion_id"].isin(known)
    parts = {
        "Test_Metadata": table[~in_training],
        "Training_Metadata": table[in_training],
        "Training_GroundTruth": truth,
    }
    for name, part in parts.items():
        write_atomically(folder / f"MILK10k_{name}.csv", part.to_csv(index=False).encode())
    return folder


def _lesion(folder: Path, name: str, label: str, random: np.random.Generator) -> list[dict[str, object]]:
    usual_colour, *usual_traits, age = LOOKS[label]
    colour = np.array(usual_colour) + random.normal(0, 22) + random.normal(0, 7, 3)
    ragged, mottled, streaked = np.abs(usual_traits + random.normal(0, (0.04, 0.07, 0.2)))
    tone = int(random.integers(1, 6))
    facts = {
        "lesion_id": name,
        "age_approx": int(np.clip(5 * round(random.normal(age, 14) / 5), 10, 85)),
        "sex": random.choice(["female", "male"]),
        "skin_tone_class": tone,
        "site": random.choice(SITES),
    }
    concept_logits = np.array(
        [4 * mottled - 2, -1, 4 * streaked - 2, (colour[0] - 150) / 40, (130 - colour[0]) / 30, -1, -1]
    )
    rows = []
    for number, (view, radius) in enumerate(VIEWS.items()):
        picture = io.BytesIO()
        _picture(colour, tone, radius, ragged, mottled, streaked, random).save(picture, "JPEG", quality=90)
        write_atomically(folder / "images" / f"{name}_{number}.jpg", picture.getvalue())
        scores = expit(concept_logits + random.normal(0, 0.8, len(CONCEPTS))).round(4)
        rows.append(
            facts | {"isic_id": f"{name}_{number}", "image_type": view} | dict(zip(CONCEPTS, scores, strict=True))
        )
    return rows


def _picture(
    colour: np.ndarray,
    tone: int,
    radius: float,
    ragged: float,
    mottled: float,
    streaked: float,
    random: np.random.Generator,
) -> Image.Image:
    def texture(grain: float) -> np.ndarray:
        noise = gaussian_filter(random.normal(size=(SIDE, SIDE)), grain)
        return (noise / noise.std())[..., None]

    axis = np.linspace(-1, 1, SIDE)
    distance = np.hypot(axis[:, None], axis)[..., None]
    inside = expit(18 * (1 + ragged * texture(7) - distance / radius))
    skin = np.array([150, 105, 80]) + tone * np.array([17, 19, 19]) + 4 * texture(1)
    streaks = min(streaked, 1) * np.exp(-((6 * texture(6)) ** 2))
    lesion = colour * (1 + mottled * texture(3)) * (1 - streaks) + streaks * np.array([170, 30, 40])
    return Image.fromarray((skin * (1 - inside) + lesion * inside).clip(0, 255).astype(np.uint8))
