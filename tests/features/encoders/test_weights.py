"""Which file is loaded, and as which model."""

import json
import re
import socket
from pathlib import Path

import numpy as np
import open_clip
import pytest
import safetensors.torch
import timm
import torch
from huggingface_hub import errors

from dermprobe.features.cache.store import Store
from dermprobe.features.common.checksums import file_digest, name_of
from dermprobe.features.common.errors import InputError
from dermprobe.features.encoders import catalogue, weights
from dermprobe.features.encoders.inference.backbones import load_backbone
from dermprobe.features.encoders.jobs import Hardware, target_for

TINY = {"img_size": 32, "patch_size": 8, "embed_dim": 32, "depth": 2, "num_heads": 2}
PIXELS = torch.randn(2, 3, 32, 32, generator=torch.Generator().manual_seed(0))


def saved(architecture, classes=None, **arguments):
    """A random model in the folder `model`. Its weights are large enough for the activation to matter."""
    torch.manual_seed(0)
    model = timm.create_model(architecture, num_classes=classes, **arguments).eval()
    for parameter in model.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    model.pretrained_cfg["input_size"] = (3, 32, 32)
    timm.models._hub.save_for_hf(model, "model", model_args=arguments, safe_serialization=True)
    return model


def rewrite(change, path="model/model.safetensors"):
    safetensors.torch.save_file(change(safetensors.torch.load(Path(path).read_bytes())), path)


def without(pattern):
    return lambda state: {name: value for name, value in state.items() if not re.match(pattern, name)}


def target(name):
    return target_for(catalogue.parse(name), Store(Path("cache")), Hardware())


def backbone(name):
    own = target(name)
    return load_backbone(own.encoder, own.files)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda state: {f"backbone.{name}": value for name, value in state.items()}, "lacks blocks.0"),
        (without("pos_embed"), "lacks pos_embed"),
        (without("blocks.1.norm2.bias"), "lacks blocks.1.norm2.bias"),
        (lambda state: state | {"blocks.0.ls1.gamma": torch.ones(32)}, "no place for blocks.0.ls1.gamma"),
    ],
)
def test_a_classifiers_file_that_does_not_match_its_config_is_refused(change, reason):
    saved("vit_tiny_patch16_224", **TINY)
    rewrite(change)
    with pytest.raises(InputError, match=reason):
        backbone("timm:model")


def test_a_file_may_lack_weights_that_no_vector_uses():
    model = saved("test_convnext")
    rewrite(without("head"))
    (*_, last), _ = backbone("timm:model")(PIXELS)
    expected = torch.nn.functional.layer_norm(model.forward_features(PIXELS).flatten(2).mT, last.shape[-1:])
    torch.testing.assert_close(last, expected)


@pytest.mark.parametrize(
    ("tag", "classes", "twin"),
    [("openai", None, "clip_quickgelu"), ("laion2b", None, "clip"), ("openai", 7, "clip")],
    ids=["QuickGELU", "GELU", "fine-tuned with GELU"],
)
def test_a_clip_tower_gets_the_activation_that_it_was_trained_with(tag, classes, twin):
    state = saved(f"vit_base_patch32_clip_224.{tag}", classes, **TINY).state_dict()
    reference = timm.create_model(f"vit_base_patch32_{twin}_224", num_classes=len(state["head.bias"]), **TINY)
    reference.load_state_dict(state)
    layers, _ = backbone("timm:model")(PIXELS)
    expected = torch.nn.functional.layer_norm(reference.forward_features(PIXELS)[:, 1:], [32])
    torch.testing.assert_close(layers[-1], expected)


def test_the_quickgelu_models_are_those_that_the_libraries_note():
    names = [name for name in timm.list_pretrained() if "quickgelu" not in name]
    noted = {name for name in names if "QuickGELU" in str(timm.get_pretrained_cfg(name).notes)}
    if open_clip.get_pretrained_cfg("ViT-B-16", "dfn2b")["quick_gelu"]:  # timm has no note on this one.
        noted.add("vit_base_patch16_clip_224.dfn2b")
    assert set(filter(catalogue.QUICK_GELU.fullmatch, names)) == noted


@pytest.mark.parametrize("class_token", [False, True])
def test_centre_never_takes_a_register_for_the_class_token(class_token):
    model = saved(
        "vit_tiny_patch16_224", class_token=class_token, reg_tokens=2, global_pool="avg", fc_norm=False, **TINY
    )
    _, vectors = backbone("timm:model@centre")(PIXELS)
    torch.testing.assert_close(vectors, {"class": model.forward_features(PIXELS)[:, 0]} if class_token else {})


@pytest.mark.parametrize(("tag", "was_right"), [("laion2b", True), ("openai", False)])
def test_the_first_loaders_vectors_are_not_reused_but_its_right_models_keep_their_recipe(tag, was_right):
    saved(f"vit_base_patch32_clip_224.{tag}", **TINY)
    first = dict.fromkeys(["architecture", "layers", "normalisation", "size"])
    first |= {"library": "timm", "pools": ["lesion"], "crop": 1.0, "turns": 1, "version": [1, 1], "exact": False}
    first |= {"kind": "image", "weights": [file_digest("model/model.safetensors"), file_digest("model/config.json")]}
    Store(Path("cache")).shard_folder(first).put(["00" * 32], {"lesion.02": np.ones((1, 32))})
    assert target("timm:model").shard_folder.lacking(["00" * 32])
    assert (name_of(target("timm:model").recipe) == name_of(first)) == was_right


@pytest.fixture
def no_network(monkeypatch):
    """Some libraries swallow the error, so attempts are also counted."""
    attempts = []

    def refuse(*arguments, **_):
        attempts.append(arguments)
        raise RuntimeError("a connection was attempted")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    yield
    assert not attempts


def test_a_folder_with_a_hugging_face_text_tower_needs_no_hub(no_network):
    from transformers import BertConfig

    BertConfig(vocab_size=9, hidden_size=8, num_hidden_layers=1, num_attention_heads=1).save_pretrained("bert")
    vision = {"timm_model_name": "test_vit", "timm_pool": "", "timm_proj": "linear", "image_size": 160}
    text = {"hf_model_name": "bert", "hf_model_pretrained": False, "hf_proj_type": "mlp"}
    model = open_clip.CustomTextCLIP(16, vision, text).eval()
    Path("model").mkdir()
    torch.save(model.state_dict(), "model/open_clip_pytorch_model.bin")
    config = {"embed_dim": 16, "vision_cfg": vision, "text_cfg": text | {"hf_model_name": "someone/bert"}}
    Path("model/open_clip_config.json").write_text(
        json.dumps({"model_cfg": config, "preprocess_cfg": {"std": [1] * 3}})
    )
    loaded, pixels = backbone("open_clip:model"), torch.randn(1, 3, 160, 160)
    torch.testing.assert_close(loaded(pixels)[0][-1], model.visual.trunk.forward_features(pixels)[:, 1:])
    assert loaded.normalisation == (open_clip.OPENAI_DATASET_MEAN, [1] * 3)
    torch.save(without("visual.trunk.norm")(model.state_dict()), "model/open_clip_pytorch_model.bin")
    with pytest.raises(InputError, match="does not load"):
        backbone("open_clip:model")


def hub_error(kind):
    return kind.__new__(kind)  # Its constructor wants a response, whose class differs between releases.


@pytest.fixture
def hub(tmp_path, monkeypatch, no_network):
    """The names of the files that every repository has. They download into a cache that the real client reads."""
    offered = set()

    def download(repository, name):
        folder = tmp_path / "hub" / f"models--{repository.replace('/', '--')}"
        path = folder / ("snapshots" if name in offered else ".no_exist") / "commit" / name
        for file in (path, folder / "refs" / "main"):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text("commit")
        if name not in offered:
            raise hub_error(errors.RemoteEntryNotFoundError)
        return str(path)

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    return offered


def test_the_default_clip_passes_over_the_image_tower_that_timm_has_cached(hub):
    hub |= {"pytorch_model.bin", "config.json", "open_clip_model.safetensors"}
    assert target("timm:vit_base_patch32_clip_224.openai").files[0].name == "pytorch_model.bin"
    assert not weights.is_on_disk(catalogue.parse("clip-b32"))
    assert [file.name for file in target("clip-b32").files] == ["open_clip_model.safetensors"]
    hub.remove("open_clip_model.safetensors")
    assert [file.name for file in target("monet").files] == ["pytorch_model.bin"]


@pytest.mark.parametrize("prefixed", [False, True])
@pytest.mark.parametrize(
    ("library", "files"),
    [
        ("timm", ["model.safetensors", "config.json"]),
        ("open_clip", ["open_clip_model.safetensors", "open_clip_config.json"]),
    ],
)
def test_a_name_from_a_model_card_is_taken_and_asked_for_once(hub, monkeypatch, library, files, prefixed):
    hub |= {*files, "config.json"}
    name = f"{library}:" * prefixed + "hf-hub:owner/name@crop55"
    assert not weights.is_on_disk(catalogue.parse(name))
    first = target(name)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", None)
    assert [file.name for file in first.files] == files and weights.is_on_disk(catalogue.parse(name))
    assert first.shard_folder == target(name).shard_folder == target(f"{library}:owner/name@crop55").shard_folder


def test_a_gated_repository_is_told_to_ask_for_access(hub, monkeypatch):
    def refuse(*_):
        raise hub_error(errors.GatedRepoError)

    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    with pytest.raises(InputError, match="gated.*huggingface.co/owner/name.*hf auth login"):
        target("open_clip:owner/name")
