"""Figures and metrics' names as text."""

import numpy as np

NAMES = {
    "macro_f1": "Macro F1",
    "auroc": "AUROC",
    "auroc_delong": "AUROC, with DeLong's interval",
    "f1": "F1",
    "ppv": "PPV",
    "npv": "NPV",
    "brier": "Brier score",
    "screening_sensitivity": "Sensitivity at the screening threshold, set on training folds",
    "screening_specificity": "Specificity at the screening threshold, set on training folds",
    "hindsight_threshold": "Screening threshold chosen in hindsight, on all lesions",
    "hindsight_sensitivity": "Sensitivity at that threshold (optimistic)",
    "hindsight_specificity": "Specificity at that threshold (optimistic)",
    "auroc_minus_rest": "Difference from the rest",
    "macro_f1_minus_rest": "Difference from the rest",
}
NOTHING, TOO_FEW = "–", "too few"


def metric_name(metric: str) -> str:
    return NAMES.get(metric, metric.replace("_", " ").capitalize().replace("benefit 0", "benefit at 0"))


def estimate(value: float, low: float = np.nan, high: float = np.nan, digits: int = 3) -> str:
    if np.isnan(value):
        return NOTHING
    value_text, low_text, high_text = (f"{number:z.{digits}f}".replace("-", "−") for number in (value, low, high))
    return value_text if np.isnan(low) else f"{value_text} ({low_text} to {high_text})"


def with_interval(value: float, low: float, high: float, digits: int = 3) -> str:
    """A figure whose groups are too few for an interval is not shown."""
    return TOO_FEW if np.isnan(low) and not np.isnan(value) else estimate(value, low, high, digits)


def with_counts(text: str, hits: float, total: float) -> str:
    """A rate's counts go into its brackets."""
    if not total > 0:
        return text
    counted = f"{hits:,.0f}/{total:,.0f}"
    return f"{text[:-1]}; {counted})" if text.endswith(")") else f"{text} ({counted})"


def p_value(p: float) -> str:
    return NOTHING if np.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"
