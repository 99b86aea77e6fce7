"""PanDerm, DermLIP and DINOv3 by name, on small random models saved under their authors' key names."""

import argparse
import json
from dataclasses import replace
from functools import partial
from pathlib import Path

import open_clip
import pytest
import safetensors.torch
import timm
import torch
from huggingface_hub import errors

from dermprobe.features.common.errors import InputError
from dermprobe.features.data.pictures.framing import Framing
from dermprobe.features.encoders import catalogue, weights
from dermprobe.features.encoders.inference import panderm
from dermprobe.features.encoders.inference.backbones import load_backbone

TINY = {"embed_dim": 32, "depth": 2, "num_heads": 2}
TINY_REFERENCE = {"hidden_size": 32, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2}
close = partial(torch.testing.assert_close, atol=1e-4, rtol=1e-4)


@pytest.fixture(autouse=True)
def tiny(monkeypatch):
    torch.manual_seed(0)
    for name, (shape, prefixes) in panderm.ARCHITECTURES.items():
        monkeypatch.setitem(panderm.ARCHITECTURES, name, (shape | TINY, prefixes))


def backbone(name, path):
    encoder = replace(catalogue.parse(name, {name.partition("@")[0]: path}), layers=(1, 2))
    return load_backbone(encoder, weights.locate(encoder))


def shaken(model):
    """Fresh biases, norms and scales are all alike, and would hide a mix-up."""
    for parameter in model.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    return model.eval()


def prefixed(prefix, state):
    return {prefix + name: tensor.clone() for name, tensor in state.items()}


@pytest.fixture
def beit():
    """PanDerm is a BEiT with absolute positions. timm's BEiT has its key names, and is not the class that loads it."""
    options = {"init_values": 0.1, "use_abs_pos_emb": True, "use_rel_pos_bias": False, "global_pool": "token"}
    return shaken(timm.create_model("beit_base_patch16_224", num_classes=512, **options, **TINY))


@pytest.mark.parametrize(
    ("name", "wrap"),
    [
        ("panderm-b", lambda state: state),
        ("panderm-l", lambda state: prefixed("encoder.", state) | {"teacher.cls_token": torch.ones(1)}),
        ("panderm-l", lambda state: {"model": prefixed("encoder.", state), "args": argparse.Namespace()}),
    ],
)
def test_panderm_gives_the_tokens_of_a_beit(beit, name, wrap):
    torch.save(wrap({key: value for key, value in beit.state_dict().items() if "head" not in key}), "file.pth")
    loaded, pixels = backbone(name, "file.pth"), torch.randn(2, 3, 224, 224)
    (layers, vectors), expected = loaded(pixels), beit.forward_features(pixels)
    close((layers[-1], vectors), (expected[:, 1:], {"class": expected[:, 0]}))
    assert loaded.framing == Framing(224, 0.875, bilinear=True)
    assert loaded.normalisation == ((0.485, 0.456, 0.406), (0.228, 0.224, 0.225))
    assert backbone(f"{name}@112px", "file.pth")(pixels[..., :112, :112])[0][0].shape == (2, 49, 32)


def test_dermlip_panderm_projects_the_normalised_mean_of_its_tokens(beit):
    state = prefixed("visual.", beit.state_dict()) | {"text.proj": torch.ones(1), "logit_scale": torch.ones(())}
    safetensors.torch.save_file(state, "open_clip_model.safetensors")
    loaded, pixels = backbone("dermlip-panderm", "."), torch.randn(2, 3, 224, 224)
    close(loaded(pixels)[1], {"output": beit.head(beit.norm(beit.forward_features(pixels)[:, 1:].mean(1)))})
    assert (loaded.framing, loaded.normalisation) == (Framing(224), catalogue.OPENAI)


@pytest.mark.parametrize(
    ("name", "change", "reason"),
    [
        ("panderm-b", lambda state: {key: state[key] for key in state if key != "norm.bias"}, "lacks norm.bias"),
        ("panderm-b", lambda state: {key: state[key] for key in state if "v_bias" not in key}, "v_bias"),
        ("panderm-b", lambda state: state | {"blocks.2.gamma_1": torch.ones(32)}, "no place for blocks.2"),
        ("panderm-b", lambda state: state | {"norm.bias": torch.ones(8)}, "does not load"),
        ("panderm-b", lambda state: state | {"code": Path("anything")}, "does not load"),
        ("panderm-b", partial(prefixed, "visual."), "lacks"),
        ("dermlip-panderm", lambda state: state, "lacks"),
    ],
    ids=["no norm", "no bias", "deeper", "wider", "not only weights", "DermLIP as PanDerm", "PanDerm as DermLIP"],
)
def test_another_models_file_is_refused(beit, name, change, reason):
    torch.save(change(dict(beit.state_dict())), "file.pth")
    with pytest.raises(InputError, match=reason):
        backbone(name, "file.pth")


@pytest.mark.parametrize("quick_gelu", [False, True])
def test_dermlip_b16_follows_its_own_config(quick_gelu):
    vision = {"image_size": 224, "patch_size": 16, "width": 64, "layers": 2}
    text = {"layers": 1, "width": 8, "heads": 1, "vocab_size": 8}
    config = {"embed_dim": 16, "vision_cfg": vision, "text_cfg": text, "quick_gelu": quick_gelu}
    model, preprocessing = shaken(open_clip.CLIP(**config)), {"mean": [0.4] * 3, "std": [0.3] * 3}
    safetensors.torch.save_file(model.state_dict(), "open_clip_model.safetensors")
    Path("open_clip_config.json").write_text(json.dumps({"model_cfg": config, "preprocess_cfg": preprocessing}))
    loaded, pixels = backbone("dermlip-b16", "."), torch.randn(2, 3, 224, 224)
    close(loaded(pixels)[1], {"output": model.encode_image(pixels)})
    assert [list(values) for values in loaded.normalisation] == list(preprocessing.values())


def test_dinov3_gives_the_tokens_of_transformers_model(monkeypatch):
    from transformers import DINOv3ViTConfig, DINOv3ViTModel

    config = DINOv3ViTConfig(num_register_tokens=4, query_bias=False, value_bias=False, **TINY_REFERENCE)
    reference = shaken(DINOv3ViTModel(config))
    renamed = {
        "model.": "",
        "layer.": "blocks.",
        "embeddings.patch_embeddings": "patch_embed.proj",
        "embeddings.register_tokens": "reg_token",
        "embeddings.": "",
        "attention.o_proj": "attn.proj",
        "layer_scale1.lambda1": "gamma_1",
        "layer_scale2.lambda1": "gamma_2",
        "up_proj": "fc1",
        "down_proj": "fc2",
    }
    state = reference.state_dict()
    for old, new in renamed.items():
        state = {name.replace(old, new): tensor for name, tensor in state.items() if "mask_token" not in name}
    for block in ("blocks.0", "blocks.1"):
        parts = [state.pop(f"{block}.attention.{part}_proj.weight") for part in "qkv"]
        state[f"{block}.attn.qkv.weight"] = torch.cat(parts)
    safetensors.torch.save_file(state, "model.safetensors")
    monkeypatch.setattr(timm, "create_model", partial(timm.create_model, **TINY))
    loaded, pixels = backbone("dinov3-s", "model.safetensors"), torch.randn(2, 3, 256, 256)
    (layers, vectors), expected = loaded(pixels), reference(pixels)
    close((layers[-1], vectors), (expected.last_hidden_state[:, 5:], {"class": expected.pooler_output}))
    assert (loaded.framing, loaded.normalisation) == (Framing(256, squash=True, bilinear=True), catalogue.IMAGENET)
    assert backbone("dinov3-s@crop55", "model.safetensors").framing == Framing(256, 0.55, bilinear=True)


@pytest.mark.parametrize("name", ["dinov3-s", "dinov3-b", "dinov3-l"])
def test_dinov3_comes_from_the_repository_that_timm_names(name):
    encoder = catalogue.parse(name)
    assert timm.get_pretrained_cfg(encoder.architecture).hf_hub_id == encoder.source


def test_panderm_says_where_its_weights_are(monkeypatch):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", None)
    encoder = catalogue.parse("panderm-l@turns2")
    assert not weights.is_on_disk(encoder)
    with pytest.raises(InputError, match="github.com/SiyuanYan1/PanDerm.*--weights panderm-l=FILE"):
        weights.locate(encoder)


@pytest.mark.parametrize(
    ("name", "error", "advice"),
    [
        ("dermlip-b16", errors.GatedRepoError, "access at huggingface.co/redlessone/DermLIP_ViT-B-16,.*hf auth login"),
        ("dermlip-panderm", errors.GatedRepoError, "access at huggingface.co/redlessone/DermLIP_PanDerm-base"),
        ("dermlip-b16", OSError, "--weights dermlip-b16=FOLDER"),
        ("dinov3-b@centre", OSError, "--weights dinov3-b=FILE"),
    ],
)
def test_a_refused_download_says_what_to_do(monkeypatch, tmp_path, name, error, advice):
    def refuse(*_):
        raise error.__new__(error)  # The hub's constructors want a response.

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    with pytest.raises(InputError, match=advice):
        weights.locate(catalogue.parse(name))


def test_only_a_squashed_encoders_recipe_mentions_it():
    encoder = catalogue.parse("dinov3-s")
    assert not {"squash", "bilinear"} & catalogue.parse("dinov2-s").recipe([]).keys()
    assert encoder.recipe([]) == replace(encoder, squash=False).recipe([]) | {"squash": True}
