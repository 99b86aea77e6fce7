"""LightGBM and XGBoost behind `TreeHead`. Each is imported on first use, since a cached run needs neither."""

from typing import Any

import numpy as np

from dermprobe.baselines.models.trees import BINS, PATIENCE, Rows, TreeHead


class LightGBMHead(TreeHead):
    saved_as = "LightGBMHead"

    def _boost(self, training: Rows, depth: int, rounds: int, stop_on: Rows | None) -> tuple[Any, int]:
        import lightgbm

        settings = {
            "objective": "multiclass",
            "num_class": len(self.classes_),
            "max_depth": depth,
            "num_leaves": 2**depth,
            "learning_rate": self.learning_rate,
            "max_bin": BINS,
            "feature_fraction": 0.5,
            "min_data_in_leaf": 5,
            "lambda_l2": 5,
            "early_stopping_round": PATIENCE if stop_on else 0,
            "seed": self.random_state,
            "deterministic": True,
            "force_col_wise": True,
            "feature_pre_filter": False,
            "num_threads": 1,
            "verbosity": -1,
        }
        data = lightgbm.Dataset(*training, init_score=self._starts(len(training[1])))
        watched = [data.create_valid(*stop_on, init_score=self._starts(len(stop_on[1])))] if stop_on else None
        booster = lightgbm.train(settings, data, rounds, valid_sets=watched)
        return booster, booster.best_iteration or rounds

    def _margins(self, booster: Any, inputs: np.ndarray) -> np.ndarray:
        return booster.predict(inputs, raw_score=True, num_threads=1)

    def _contributions(self, booster: Any, inputs: np.ndarray) -> np.ndarray:
        return booster.predict(inputs, pred_contrib=True, num_threads=1)

    def _dump(self, booster: Any) -> str:
        return booster.model_to_string()

    def _load(self, text: str) -> Any:
        import lightgbm

        return lightgbm.Booster(model_str=text)


class XGBoostHead(TreeHead):
    saved_as = "XGBoostHead"

    def _boost(self, training: Rows, depth: int, rounds: int, stop_on: Rows | None) -> tuple[Any, int]:
        import xgboost

        settings = {
            "objective": "multi:softprob",
            "num_class": len(self.classes_),
            "max_depth": depth,
            "eta": 2 * self.learning_rate,  # XGBoost doubles the softmax's hessian, which halves its steps.
            "max_bin": BINS,
            "colsample_bytree": 0.5,
            "lambda": 10,
            "min_child_weight": 0.1,
            "seed": self.random_state,
            "nthread": 1,
        }
        watched = [(self._matrix(*stop_on, start=True), "held_out")] if stop_on else None
        patience = PATIENCE if stop_on else None
        data = self._matrix(*training, start=True)
        booster = xgboost.train(
            settings, data, rounds, evals=watched, early_stopping_rounds=patience, verbose_eval=False
        )
        best = booster.best_iteration + 1 if stop_on else rounds
        return booster[:best], best

    def _matrix(self, inputs: np.ndarray, labels: np.ndarray | None = None, start: bool = False) -> Any:
        import xgboost

        return xgboost.DMatrix(inputs, labels, base_margin=self._starts(len(inputs)) * start, nthread=1)

    def _margins(self, booster: Any, inputs: np.ndarray) -> np.ndarray:
        return booster.predict(self._matrix(inputs), output_margin=True).astype(float)

    def _contributions(self, booster: Any, inputs: np.ndarray) -> np.ndarray:
        return booster.predict(self._matrix(inputs), pred_contribs=True)

    def _dump(self, booster: Any) -> str:
        return booster.save_raw("json").decode()

    def _load(self, text: str) -> Any:
        import xgboost

        return xgboost.Booster({"nthread": 1}, model_file=bytearray(text, "utf-8"))
