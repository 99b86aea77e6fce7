"""The usual script: three grid-searched models on the concatenated embeddings, and a bootstrap loop."""

import sys

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

SEARCHES = {
    "logistic": GridSearchCV(
        make_pipeline(StandardScaler(), LogisticRegression(max_iter=300)),
        {"logisticregression__C": [0.001, 0.01, 0.1]},
        cv=3,
    ),
    "lightgbm": GridSearchCV(LGBMClassifier(verbosity=-1), {"max_depth": [2, 4]}, cv=3),
    "xgboost": GridSearchCV(XGBClassifier(), {"max_depth": [2, 4]}, cv=3),
}


def bootstrap_loop(truth: np.ndarray, probabilities: np.ndarray, resamples: int) -> list[tuple[float, float]]:
    """Macro F1 and the mean of each class's AUROC."""
    random, figures = np.random.default_rng(0), []
    for _ in range(resamples):
        rows = random.integers(len(truth), size=len(truth))
        labels, scores = truth[rows], probabilities[rows]
        aurocs = [roc_auc_score(labels == label, scores[:, label]) for label in np.unique(labels)]
        figures.append((f1_score(labels, scores.argmax(axis=1), average="macro"), np.mean(aurocs)))
    return figures


def main(file: str) -> None:
    with np.load(file) as arrays:
        inputs, truth = arrays["inputs"], arrays["truth"]
    for name, search in SEARCHES.items():
        probabilities = np.zeros((len(truth), truth.max() + 1))
        for fold, (train, rest) in enumerate(StratifiedKFold(5, shuffle=True, random_state=0).split(inputs, truth)):
            probabilities[rest] = search.fit(inputs[train], truth[train]).predict_proba(inputs[rest])
            print(f"  usual script: {name}, fold {fold + 1} of 5", flush=True)
        print(
            f"  usual script: {name}",
            np.quantile(bootstrap_loop(truth, probabilities, 1000), [0.025, 0.975], axis=0).T.round(3).tolist(),
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
