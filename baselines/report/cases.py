"""cases.html and the page of `predict --explain`: single lesions, with their pictures and their explanations."""

import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from dermprobe.baselines.explain.cases import Case, Picture
from dermprobe.baselines.report.page import templates
from dermprobe.features.data.cohort import Cohort
from dermprobe.features.data.pictures import images

SIDE, NEIGHBOUR_SIDE = 320, 130
MOST_PAIRS = 40
FOUND = (0, 230, 120)
FOR, AGAINST = np.array([255, 176, 0]), np.array([0, 90, 255])


def cases_page(cohort: Cohort, cases: list[Case]) -> str:
    by_class: dict[str, list[Case]] = {}
    for case in cases:
        by_class.setdefault(case.label, []).append(case)
    return _page("cases.html", cohort=cohort, by_class=by_class, copies=_copies(cohort))


def new_lesions_page(
    cohort: Cohort,
    cases: list[Case],
    total: int,
    classes: tuple[str, ...],
    thresholds: dict[str, float],
    synthetic: bool,
) -> str:
    """`cases` are some of `total` lesions. With no `thresholds`, the most probable class is called. `synthetic` is said
    of the model's training lesions."""
    model = {"classes": classes, "thresholds": thresholds, "synthetic": synthetic}
    return _page("new_lesions.html", cohort=cohort, cases=cases, total=total, **model)


def _page(template: str, **values: object) -> str:
    return templates().get_template(template).render(pictures=_with_map, neighbour=_neighbour, bars=_bars, **values)


def _copies(cohort: Cohort) -> list[dict[str, object]]:
    """Pairs from across the range of likeness, the least alike first: those are the ones to doubt."""
    if cohort.copies.empty:
        return []
    pairs = cohort.copies.sort_values("likeness", kind="stable")
    shown = pairs.iloc[np.unique(np.linspace(0, len(pairs) - 1, MOST_PAIRS).round().astype(int))]
    return [
        pair | {"jpegs": _neighbour([Picture("", str(pair[side]), "") for side in ("path", "path_other")])}
        for pair in shown.to_dict("records")
    ]


def _thumbnail(picture: Picture, side: int) -> Image.Image | None:
    try:
        image = images.decode(Path(picture.path).read_bytes())
    except (images.UnreadableImage, OSError):  # A run without encoders has not checked its images.
        return None
    image.thumbnail((side, side))
    return image


def _jpeg(image: Image.Image) -> bytes:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=82, comment=b"")  # A camera's own comment is not passed on.
    return file.getvalue()


def _neighbour(pictures: list[Picture]) -> list[bytes]:
    return [_jpeg(image) for picture in pictures if (image := _thumbnail(picture, NEIGHBOUR_SIDE))]


def evidence_map(picture: Picture, size: tuple[int, int]) -> np.ndarray:
    """Evidence per pixel, summed over the encoders, for a picture of this size."""
    total = np.zeros(size[::-1])
    for traced in picture.evidence:
        left, top, right, bottom = (traced["box"] * (size * 2)).round().astype(int)
        if right > left and bottom > top:
            smooth = np.asarray(
                Image.fromarray(traced["grid"]).resize((right - left, bottom - top), Image.Resampling.BICUBIC)
            )
            total[top:bottom, left:right] += smooth * traced["grid"].size / smooth.size
    return total


def _with_map(picture: Picture) -> list[bytes]:
    """The picture, then its map over a grey copy. Nothing, if it cannot be read."""
    image = _thumbnail(picture, SIDE)
    if image is None or not picture.evidence:
        return [_jpeg(image)] if image else []
    evidence = evidence_map(picture, image.size)[..., None]
    strength = 0.85 * np.abs(evidence) / (np.abs(evidence).max() or 1)
    ensembled = (1 - strength) * np.asarray(image.convert("L"))[..., None] + strength * np.where(
        evidence > 0, FOR, AGAINST
    )
    return [_jpeg(_outlined(image, picture)), _jpeg(Image.fromarray(ensembled.astype(np.uint8)))]


def _outlined(image: Image.Image, picture: Picture) -> Image.Image:
    """With an oval where the lesion was found, and a box about what each encoder saw."""
    draw, size = ImageDraw.Draw(image), image.size * 2
    for traced in picture.evidence:
        draw.rectangle(tuple(np.minimum(traced["box"] * size, np.subtract(size, 1))), outline="white")
    for place in [traced["place"] for traced in picture.evidence if "place" in traced][:1]:
        corners = np.r_[place[:2] - place[2:] / 2, place[:2] + place[2:] / 2]
        draw.ellipse(tuple(corners * size), outline=FOUND, width=2)
    return image


def _bars(case: Case) -> list[dict[str, object]]:
    """The waterfall's bars, placed in percent of its width."""
    levels = case.base + np.cumsum([0, *(effect for *_, effect in case.steps)])
    places = 100 * (levels - levels.min()) / (np.ptp(levels) or 1)
    return [
        {
            "feature_group": feature_group,
            "value": value,
            "effect": effect,
            "left": min(start, end),
            "width": abs(end - start),
        }
        for (feature_group, value, effect), start, end in zip(case.steps, places, places[1:], strict=False)
    ]
