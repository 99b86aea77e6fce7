"""dermprobe's Python API. Each verb takes its command's options as keywords."""

from baselines.embedder import Embedder
from baselines.models.boosters import LightGBMHead, XGBoostHead
from baselines.models.ensembles import GeometricMean, Stack, WeightedMean
from baselines.models.fusion import BlockScaler
from baselines.models.kernel import KernelHead
from baselines.models.logistic import LogisticHead
from baselines.output.result import Result
from baselines.verbs.cache import cache
from baselines.verbs.check import check
from baselines.verbs.embed import embed
from baselines.verbs.evaluate import evaluate
from baselines.verbs.predict import predict
from baselines.verbs.run import run
from features.blocks import Block
from features.errors import InputError

__all__ = [
    "Block",
    "BlockScaler",
    "Embedder",
    "GeometricMean",
    "InputError",
    "KernelHead",
    "LightGBMHead",
    "LogisticHead",
    "Result",
    "Stack",
    "WeightedMean",
    "XGBoostHead",
    "cache",
    "check",
    "embed",
    "evaluate",
    "predict",
    "run",
]
