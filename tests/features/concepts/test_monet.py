import json
from dataclasses import replace

import numpy as np
import open_clip
import pandas as pd
import pytest
import safetensors
import torch
from PIL import Image

from dermprobe.baselines.commands.settings import USUAL, USUAL_CENTRAL
from dermprobe.features.cache.store import Store
from dermprobe.features.common.errors import InputError
from dermprobe.features.concepts import estimates, monet
from dermprobe.features.concepts.monet import Concept
from dermprobe.features.data import loading
from dermprobe.features.data.reading.request import Request
from dermprobe.features.encoders import catalogue
from dermprobe.features.encoders.inference.backbones import load_clip
from dermprobe.features.encoders.jobs import Hardware
from dermprobe.features.encoders.workers import inference
from dermprobe.features.matrix import build
from dermprobe.features.parallel.pool import Pool
from tests.helpers import clinic

TINY = {
    "embed_dim": 64,
    "quick_gelu": True,
    "vision_cfg": {"image_size": 32, "layers": 2, "width": 128, "patch_size": 8},
    "text_cfg": {"width": 64, "heads": 2, "layers": 2},
}


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    """transformers' CLIPModel, small and random, and the folder that has its weights in each format."""
    from transformers import CLIPConfig, CLIPModel

    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("monet")
    both = {"num_hidden_layers": 2, "num_attention_heads": 2}
    vision = {"hidden_size": 128, "intermediate_size": 512, "image_size": 32, "patch_size": 8, **both}
    model = CLIPModel(
        CLIPConfig(
            text_config={"hidden_size": 64, "intermediate_size": 256, **both}, vision_config=vision, projection_dim=64
        )
    ).eval()
    with torch.no_grad():
        for parameter in model.parameters():  # Fresh biases and norms are all alike, and would hide a mix-up.
            parameter += 0.05 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    torch.save(model.state_dict(), folder / "pytorch_model.bin")
    (folder / "tiny-monet.json").write_text(json.dumps(TINY))
    open_clip.add_model_config(folder / "tiny-monet.json")
    openai = load_clip(tiny_monet(), [folder / "model.safetensors"]).state_dict()
    torch.save({**openai, "input_resolution": torch.tensor(32)}, folder / "weight_clip.pt")
    return model, folder


def tiny_monet():
    return replace(catalogue.ENCODERS["monet"], architecture="tiny-monet", layers=(1, 2), size=32)


def test_the_formula_gives_the_published_check_value():
    groups = [((0.30, 0.26), 0.25), ((0.25, 0.23), 0.25), ((0.20, 0.22), 0.21)]
    score = monet.score_cosines([(np.array([targets]), np.array([[reference]])) for targets, reference in groups])
    assert score == pytest.approx(0.574051, abs=1e-6)


@pytest.mark.parametrize("file", ["model.safetensors", "pytorch_model.bin", "weight_clip.pt"])
def test_each_weight_format_matches_transformers(reference, file):
    theirs, folder = reference
    ours = load_clip(tiny_monet(), [folder / file])
    pixels, tokens = torch.randn(3, 3, 32, 32), open_clip.tokenize(["This is dermoscopy of hair", "This is image"])
    with torch.no_grad():
        expected = theirs(input_ids=tokens, pixel_values=pixels)
        torch.testing.assert_close(ours.encode_image(pixels, normalize=True), expected.image_embeds, atol=1e-5, rtol=0)
        torch.testing.assert_close(ours.encode_text(tokens, normalize=True), expected.text_embeds, atol=1e-5, rtol=0)


def test_scores_from_files_match_transformers_and_a_new_vocabulary_reads_no_image(reference, tmp_path, monkeypatch):
    theirs, folder = reference
    clinic(tmp_path, lesions=2)
    monkeypatch.setitem(catalogue.ENCODERS, "monet", tiny_monet())

    def scores(concept):
        recipe = build.Recipe((), "monet", (concept,), {"monet": str(folder / "weight_clip.pt")}, Hardware("cpu", True))
        return build.embed(loading.load(tmp_path, Request(), tmp_path), recipe, Store(tmp_path / "cache")).scores

    started = []
    monkeypatch.setattr(
        "dermprobe.features.encoders.extract.encoder_pool", lambda *_, **__: Pool()
    )  # Only this process knows the model.
    monkeypatch.setattr(
        "dermprobe.features.encoders.extract.inference", lambda *call: started.append(call[0]) or inference(*call)
    )
    scores(Concept("hair", ("hair",)))
    found = scores(Concept("crust", ("crust", "scab")))
    assert started == ["embedding.embed", "prompts.embed", "prompts.embed"]

    def expected(name, sets):
        transform = open_clip.image_transform(32, is_train=False, mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))

        def mean_cosine(texts):
            with torch.no_grad():
                output = theirs(
                    input_ids=open_clip.tokenize(texts),
                    pixel_values=transform(Image.open(tmp_path / "photos" / name))[None],
                )
            return (output.text_embeds @ output.image_embeds[0]).mean()

        gaps = [
            mean_cosine([f"{start} of {term}" for start in starts for term in ("crust", "scab")]) - mean_cosine(starts)
            for starts in sets
        ]
        return torch.sigmoid(np.exp(4.5944) * torch.stack(gaps)).mean().item()

    clinical = expected("shot000c.jpg", [["This is skin image"], ["This is dermatology image"], ["This is image"]])
    dermoscopic = expected("shot000d.jpg", [["This is dermatoscopy", "This is dermoscopy"]])
    assert list(found["crust"][:2]) == pytest.approx([clinical, dermoscopic], abs=2e-3)


def test_an_artefact_has_one_group_for_each_dermoscopic_template():
    assert Concept("gel", ("gel",), artefact=True).groups("dermoscopic") == [
        (["This is dermatoscopy of gel"], ["This is dermatoscopy"]),
        (["This is dermoscopy of gel"], ["This is dermoscopy"]),
    ]


def test_vocabularies(tmp_path):
    sizes = {name: len(monet.vocabulary(name)) for name in ("milk10k", "skincon", "seven-point", "artefacts")}
    assert sizes == {"milk10k": 7, "skincon": 48, "seven-point": 9, "artefacts": 6}
    (tmp_path / "own.csv").write_text("Concept;Terms\nBlue veil;blue veil | whitish veil\n")
    (tmp_path / "own.json").write_text('{"Blue veil": ["blue veil", "whitish veil"]}')
    for name in ("own.csv", "own.json"):
        assert monet.vocabulary(name) == [Concept("blue_veil", ("blue veil", "whitish veil"))]
    with pytest.raises(InputError, match="Did you mean 'skincon'"):
        monet.vocabulary("skinkon")


@pytest.mark.parametrize("linear", estimates.MAPS)
def test_the_estimates_credit_their_data(linear):
    with safetensors.safe_open(linear.path, "numpy") as file:
        notes = file.metadata()
    assert "MILK study team" in notes["credit"] and "CC BY-NC 4.0" in notes["licence"]
    assert json.loads(notes["concepts"]) == [concept.name for concept in monet.vocabulary("milk10k")]


@pytest.mark.parametrize("default", [USUAL, USUAL_CENTRAL])
def test_shipped_scores_are_not_used_when_the_test_set_lacks_them(tmp_path, default):
    training = loading.load(None, Request(), tmp_path)
    store = Store(tmp_path)
    assert build.automatic_concepts(training, default, {}, store) == "shipped"
    in_test = training.images["lesion_id"].map(training.lesions["test"])
    training.images.loc[in_test, list(training.concepts)] = pd.NA
    assert build.automatic_concepts(training, default, {}, store) == "estimated"
    assert build.automatic_concepts(training, ("clip-b32",), {}, store) == "none"
    (tmp_path / "other.pt").write_text("other weights")
    assert build.automatic_concepts(training, default, {"dinov2-s": "other.pt"}, store) == "none"
