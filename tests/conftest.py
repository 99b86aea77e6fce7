import os
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=30,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    """The default cache and report folders are relative, and must not land in the checkout."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    """The name of a very small timm model with random weights, saved as a user's local folder would be."""
    import timm
    import torch

    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("models") / "tiny"
    arguments = {"img_size": 32, "patch_size": 8, "embed_dim": 32, "depth": 2, "num_heads": 2}
    model = timm.create_model("vit_tiny_patch16_224", num_classes=0, **arguments)
    model.pretrained_cfg["input_size"] = (3, 32, 32)
    timm.models._hub.save_for_hf(model, folder, model_args=arguments, safe_serialization=True)
    return f"timm:{folder}"


@pytest.fixture(scope="session")
def shared_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="session")
def clinic_run(tmp_path_factory, tiny_encoder, shared_cache):
    """One whole run on a user's folder, with eight unlabelled lesions: its folder, its options and its result."""
    import dermprobe
    from tests.helpers import clinic

    folder = tmp_path_factory.mktemp("clinic")
    table = clinic(folder / "data", lesions=56)
    table.loc[table["lesion_id"] >= "LES048", "label"] = ""
    table.to_csv(folder / "data" / "table.csv", index=False)
    options = {"encoders": tiny_encoder, "cache": shared_cache, "metadata": "age,site", "folds": 3, "resamples": 100}
    return folder / "data", options, dermprobe.run(folder / "data", out=folder / "run", **options)


@pytest.fixture(scope="session")
def clean_run(tmp_path_factory, tiny_encoder):
    """A small run that nothing disturbed: its data, its options, its cache and its results."""
    import dermprobe
    from tests.helpers import clinic
    from tests.processes import results_in

    folder = tmp_path_factory.mktemp("clean")
    clinic(folder / "data", lesions=36)
    options = {"encoders": tiny_encoder, "heads": "kernel,logistic", "folds": 2, "resamples": 100, "device": "cpu"}
    dermprobe.run(folder / "data", out=folder / "run", cache=folder / "cache", **options)
    return SimpleNamespace(
        data=folder / "data", options=options, cache=folder / "cache", results=results_in(folder / "run")
    )
