"""Each backbone against its own library's preprocessing and forward pass."""

from urllib.error import URLError

import numpy as np
import pytest
import torch
import transformers
from configs import tiny_plan
from PIL import Image
from torchvision import models

from topicap.features.backbones import fetch_backbone, load_backbone
from topicap.features.extractor import GridExtractor
from topicap.features.settings import FeatureSettings
from topicap.features.store import FeatureStore, write_shard
from topicap.io.errors import InputError
from topicap.pipeline.preflight import machine_errors
from topicap.pipeline.stages.backbone import add_backbone

PHOTO = Image.fromarray(np.random.default_rng(0).integers(0, 256, (9, 14, 3), np.uint8)).resize((410, 290))
NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (300, 300, 3), np.uint8))
# The crop's edge falls on a pixel in some of these, and between two in others.
OTHER_SHAPES = [NOISE.crop((0, 0, *size)) for n in range(240, 252, 2) for size in ((n, 200), (200, n))]
VIT = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "patch_size": 16, "image_size": 64}


def extract(folder, backbone, weights, **settings):
    fetch_backbone(backbone, str(weights), folder)
    extractor = GridExtractor(folder, FeatureSettings(backbone=backbone, **settings), torch.device("cpu"))
    pixels = extractor.preprocessing(PHOTO)
    return torch.from_numpy(pixels)[None], extractor([pixels])[0]


def assert_same(stored, exact):
    torch.testing.assert_close(torch.from_numpy(stored).float(), exact.detach(), rtol=2e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "grid", "pooled"), [("resnet18", "layer4", "avgpool"), ("vgg11", "features", "classifier.4")]
)
def test_torchvision_from_a_local_file(tmp_path, name, grid, pooled):
    network, seen = models.get_model(name).eval(), {}
    torch.save(network.state_dict(), tmp_path / "own.pth")
    pixels, features = extract(tmp_path / "backbone", f"torchvision:{name}", tmp_path / "own.pth")
    torch.testing.assert_close(pixels[0], models.get_model_weights(name).IMAGENET1K_V1.transforms()(PHOTO))
    ours = load_backbone(tmp_path / "backbone").preprocessing
    for photo in OTHER_SHAPES:
        theirs = models.get_model_weights(name).IMAGENET1K_V1.transforms()(photo)
        torch.testing.assert_close(torch.from_numpy(ours(photo)), theirs)
    for layer in (grid, pooled):
        network.get_submodule(layer).register_forward_hook(
            lambda _, __, out, layer=layer: seen.update({layer: out})
        )
    network(pixels)
    assert_same(features.pooled, seen[pooled].flatten())
    assert_same(features.regions, seen[grid][0].flatten(1).T)


def test_pretrained_means_the_first_release_and_a_failed_download_says_what_to_put_where(
    tmp_path, monkeypatch
):
    def offline(url, **_):
        raise URLError("no route")

    monkeypatch.setattr(models._api, "load_state_dict_from_url", offline)
    with pytest.raises(InputError, match=r"put it in .*checkpoints") as raised:
        fetch_backbone("torchvision:resnet50", "pretrained", tmp_path)
    assert models.ResNet50_Weights.IMAGENET1K_V1.url in str(raised.value)
    assert not any(tmp_path.iterdir())


def test_another_networks_weights_are_refused(tmp_path):
    torch.save(models.resnet34().state_dict(), tmp_path / "other.pth")
    (tmp_path / "text.pth").write_text("not weights")
    for name in ("other.pth", "text.pth"):
        with pytest.raises(InputError, match=f"{name} does not hold the weights of resnet18"):
            fetch_backbone("torchvision:resnet18", str(tmp_path / name), tmp_path / "backbone")


@pytest.mark.parametrize("kind", ["registers", "vit", "resnet"])
def test_hugging_face_from_a_local_folder(tmp_path, kind):
    t = transformers
    config, processor = {
        "registers": (
            t.Dinov2WithRegistersConfig(**VIT),
            t.BitImageProcessor(size={"shortest_edge": 80}, crop_size={"height": 64, "width": 64}),
        ),
        "vit": (
            t.ViTConfig(**VIT, intermediate_size=8),
            t.ViTImageProcessor(size={"height": 64, "width": 64}),
        ),
        "resnet": (
            t.ResNetConfig(embedding_size=4, hidden_sizes=[8, 8, 8], depths=[1, 1, 1]),
            t.ConvNextImageProcessor(size={"shortest_edge": 64}, crop_pct=0.8),
        ),
    }[kind]
    network = t.AutoModel.from_config(config).eval()
    for part in (network, processor):
        part.save_pretrained(tmp_path / "own")
    pixels, features = extract(
        tmp_path / "backbone", "huggingface:own", tmp_path / "own", image_size=64, grid=4
    )
    torch.testing.assert_close(pixels, processor(PHOTO, return_tensors="pt").pixel_values, atol=0.04, rtol=0)
    ours = load_backbone(tmp_path / "backbone").preprocessing
    for photo in OTHER_SHAPES:
        theirs = processor(photo, return_tensors="np").pixel_values[0]
        np.testing.assert_allclose(ours(photo), theirs, atol=0.04)
    hidden = network(pixels).last_hidden_state[0]
    assert_same(features.regions, hidden.flatten(1).T if kind == "resnet" else hidden[-16:])
    assert_same(features.pooled, hidden.mean((1, 2)) if kind == "resnet" else hidden[0])


@pytest.mark.parametrize("family", ["Siglip", "CLIP"])
def test_a_vision_tower_has_its_own_preprocessing_and_pooled_vector(tmp_path, family):
    square, text = {"height": 64, "width": 64}, {"hidden_size": 8, "num_attention_heads": 2, "vocab_size": 9}
    sizes = {"size": square} if family == "Siglip" else {"size": {"shortest_edge": 64}, "crop_size": square}
    config = getattr(transformers, f"{family}Config")(
        vision_config=VIT | {"intermediate_size": 8}, text_config=text | {"num_hidden_layers": 1}
    )
    network = transformers.AutoModel.from_config(config).eval()
    processor = getattr(transformers, f"{family}ImageProcessor")(**sizes)
    for part in (network, processor):
        part.save_pretrained(tmp_path / "own")
    pixels, features = extract(
        tmp_path / "backbone", "huggingface:own", tmp_path / "own", image_size=64, grid=4
    )
    torch.testing.assert_close(pixels, processor(PHOTO, return_tensors="pt").pixel_values, atol=0.04, rtol=0)
    theirs = network.vision_model(pixels)
    assert_same(features.regions, theirs.last_hidden_state[0, -16:])
    assert_same(features.pooled, theirs.pooler_output[0])
    assert not any("text" in name for name in load_backbone(tmp_path / "backbone").state_dict())


@pytest.mark.parametrize(
    ("kind", "sizes"),
    [("ViTMAE", VIT), ("ViTMAE", VIT | {"mask_ratio": 0.0}), ("Swin", {}), ("Bert", {}), ("VideoMAE", VIT)],
)
def test_a_model_without_a_feature_map_is_refused_by_name_before_any_job(tmp_path, kind, sizes):
    (config := getattr(transformers, f"{kind}Config")(**sizes)).save_pretrained(tmp_path / "own")
    own = {"backbone": "huggingface:own", "weights": str(tmp_path / "own")}
    plan = tiny_plan(tmp_path, {"features": {"regions": own}})
    (message,) = machine_errors(plan, [plan.runs[add_backbone(plan, "regions")]])
    assert f"{tmp_path / 'own'} is a {config.model_type} model" in message


def test_a_folder_with_no_model_is_named(tmp_path):
    with pytest.raises(InputError, match=f"{tmp_path} could not be loaded"):
        fetch_backbone("huggingface:own", str(tmp_path), tmp_path / "backbone")


def test_features_in_bf16_are_close_to_fp32_and_join_the_same_store(tmp_path):
    settings, found = FeatureSettings(backbone="torchvision:resnet18", image_size=64, grid=2), []
    fetch_backbone(settings.backbone, "untrained", tmp_path)
    for precision in (torch.float32, torch.bfloat16):
        extractor = GridExtractor(tmp_path, settings, torch.device("cpu"), precision=precision)
        (features,) = extractor([extractor.prepare(PHOTO)])
        write_shard(tmp_path, {str(precision): features}, extractor.origin("the same"))
        found.append(FeatureStore(tmp_path)[str(precision)].regions.astype(np.float32))
    assert 0 < np.linalg.norm(found[0] - found[1]) / np.linalg.norm(found[0]) < 0.03
    write_shard(tmp_path, {"other": features}, extractor.origin("another"))
    with pytest.raises(InputError, match="mixes"):
        FeatureStore(tmp_path)
