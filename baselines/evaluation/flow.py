"""How many files and lesions were found, left out and analysed."""

from dataclasses import dataclass

from dermprobe.features.data.cohort import Cohort


@dataclass(frozen=True)
class Step:
    """What there is at one step, and what is left out, by reason, before the next."""

    counts: dict[str, int]
    left_out: dict[str, int]


def flow(cohort: Cohort) -> list[Step]:
    lesions, images = cohort.lesions, cohort.images
    left_out: dict[str, dict[str, int]] = {"files": {}, "images": {}, "lesions": {}}
    for item in cohort.exclusions:
        if item.unit in left_out:
            left_out[item.unit][item.reason] = left_out[item.unit].get(item.reason, 0) + len(item.names)
    pictures = {f"{unit}: {reason}": count for unit in ("files", "images") for reason, count in left_out[unit].items()}
    usable = images["digest"].notna().sum() if cohort.images_were_read else len(images)
    is_labelled = lesions["label"].notna()
    parts = {
        "lesions in cross-validation": (~lesions["test"]).sum(),
        "labelled test lesions": (lesions["test"] & is_labelled).sum(),
        "lesions with no label, only predicted": (~is_labelled).sum(),
        "images of these lesions": usable,
    }
    return [
        Step({"pictures and tables found": cohort.files_found}, pictures),
        Step({"lesions read": len(lesions) + sum(left_out["lesions"].values())}, left_out["lesions"]),
        Step({name: int(count) for name, count in parts.items() if count}, {}),
    ]
