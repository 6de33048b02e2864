"""Each family against its own library, which serves only as the oracle."""

import json

import numpy as np
import pytest
import safetensors.torch
import torch
import torch.nn.functional as F
from PIL import Image

import birt_engine
from birt_engine import InputError
from birt_engine.backbones.architecture import read_architecture
from birt_engine.backbones.hub import fetch_model
from birt_engine.backbones.pretrained_blocks import PretrainedBlock
from birt_engine.backbones.pretrained_weights import load_pretrained
from birt_engine.backbones.sizes import count_parameters, representation_shape
from birt_engine.common.progress import no_progress
from birt_engine.data.tasks.stream import load_stream
from birt_engine.training.learner.encoding import storing_encoder
from tests.photos import photo_preset, photo_run, tiny_model

TINY = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2, "patch_size": 4}


def ours(folder, side, split):
    settings = {"model.pretrained": str(folder), "model.encoder_blocks": split}
    preset = birt_engine.load_preset("digits", settings | {"data.image_size": side})
    return load_pretrained(preset, folder, classes=5)[0]


def through_transformers(oracle, images, split):
    """g's tokens and the features. SigLIP's pooling is our last block."""
    resizing = {} if oracle.config.model_type == "dinov2" else {"interpolate_pos_encoding": True}
    theirs = oracle.eval()(images, output_hidden_states=True, **resizing)
    if "siglip" in oracle.config.model_type:
        return F.pad(theirs.hidden_states[split], (0, 0, 1, 0)), theirs.pooler_output
    return theirs.hidden_states[:-1][split], theirs.last_hidden_state[:, 0]


def through_timm(oracle, images, split):
    blocks = oracle.eval().blocks[:split]
    return blocks(oracle._pos_embed(oracle.patch_embed(images))), oracle.forward_features(images)[
        :, 0
    ]


@torch.no_grad()
def assert_matches(through, oracle, folder, side, split, tolerance):
    backbone, generator = ours(folder, side, split), torch.Generator().manual_seed(0)
    pixels = torch.randint(256, (2, 3, side, side), generator=generator)
    expected = through(oracle, images := backbone.normalise(pixels), split)
    tokens = backbone.encode(images)
    found = tokens, backbone.classifier.features(tokens)
    torch.testing.assert_close(found, expected, rtol=tolerance, atol=tolerance)
    assert (storing_encoder(backbone)(pixels) - tokens).norm() < 0.02 * tokens.norm()
    assert tokens.shape[1:] == representation_shape(backbone.preset)
    assert count_parameters(backbone.preset, 3, 5) == sum(w.numel() for w in backbone.parameters())


def randomised(oracle):
    """So that no bias is 0 and no scale is 1."""
    generator = torch.Generator().manual_seed(0)
    for weight in oracle.parameters():
        weight.data = 0.3 * torch.randn(weight.shape, generator=generator)
    return oracle


def tiny_siglip(folder):
    import transformers

    vision = TINY | {"image_size": 16, "intermediate_size": 20}
    text = vision | {"vocab_size": 5}
    config = transformers.SiglipConfig(vision_config=vision, text_config=text)
    (oracle := randomised(transformers.SiglipModel(config))).save_pretrained(folder)
    return oracle.vision_model


SIDES_AND_SPLITS = [(16, -1), (16, 0), (24, 1), (8, 2)]


@pytest.mark.parametrize(
    ("model", "options", "shard_size"),
    [
        ("ViTModel", {"intermediate_size": 20}, "5kB"),
        ("ViTForImageClassification", {"intermediate_size": 20, "qkv_bias": False}, "1GB"),
        ("Dinov2Model", {}, "1GB"),
        ("Dinov2ForImageClassification", {"use_swiglu_ffn": True}, "1GB"),
        ("SiglipVisionModel", {"intermediate_size": 20}, "1GB"),
    ],
)
def test_tiny_models_give_what_transformers_gives(tmp_path, model, options, shard_size):
    import transformers

    kind = getattr(transformers, model)
    oracle = randomised(kind(kind.config_class(image_size=16, **TINY, **options)))
    oracle.save_pretrained(tmp_path, max_shard_size=shard_size)
    assert (len(list(tmp_path.glob("*.safetensors"))) > 1) == (shard_size == "5kB")
    for side, split in SIDES_AND_SPLITS:
        assert_matches(through_transformers, oracle.base_model, tmp_path, side, split, 1e-4)


@pytest.mark.parametrize("options", [{}, {"init_values": 1.0, "qkv_bias": False}])
def test_tiny_models_give_what_timm_gives(tmp_path, options):
    import timm

    sizes = {"embed_dim": 16, "depth": 3, "num_heads": 2, "patch_size": 4, "img_size": 16}
    arguments = sizes | options | {"dynamic_img_size": True}
    oracle = randomised(timm.create_model("vit_tiny_patch16_224", **arguments))
    timm.models.save_for_hf(oracle, tmp_path, model_args=arguments, safe_serialization=True)
    for side, split in SIDES_AND_SPLITS:
        assert_matches(through_timm, oracle, tmp_path, side, split, 1e-4)


def test_only_siglips_vision_tower_is_loaded_and_kept(tmp_path):
    tower = tiny_siglip(folder := tmp_path / "siglip")
    assert_matches(through_transformers, tower, folder, 16, -1, 1e-4)
    settings = {"model.pretrained": str(folder), "model.tokens": 9, "model.encoder_blocks": -2}
    run = photo_run(tmp_path, settings)
    kept = sum(weight.numel() for weight in birt_engine.load_model(run).parameters())
    placeholder, scales, head = 2 * 16, 4 * 2 * 16, 4 * 16
    assert kept == sum(w.numel() for w in tower.parameters()) + placeholder + scales + head
    (looked_at, _) = birt_engine.attention_maps(run, tmp_path / "photos/cow/0.png").values()
    assert torch.tensor(looked_at).shape == (4, 4)


@pytest.mark.hub
@pytest.mark.parametrize(
    ("name", "interpolation"),
    [
        ("facebook/dinov2-small", "bicubic"),
        ("google/vit-base-patch16-224", "bilinear"),
        ("google/siglip2-base-patch16-224", "bilinear"),
        ("timm/vit_base_patch16_224.augreg_in21k", "bicubic"),
    ],
)
def test_real_models_give_what_their_library_gives(monkeypatch, name, interpolation):
    import timm
    import transformers

    monkeypatch.undo()  # the network
    folder = fetch_model(name, no_progress)
    if name.startswith("timm/"):
        oracle = timm.create_model(f"local-dir:{folder}", pretrained=True, dynamic_img_size=True)
        through, stated = through_timm, [oracle.pretrained_cfg[key] for key in ("mean", "std")]
    else:
        kind = transformers.SiglipVisionModel if "siglip" in name else transformers.AutoModel
        through, oracle = through_transformers, kind.from_pretrained(folder)
        preprocessor = json.loads((folder / "preprocessor_config.json").read_text())
        stated = preprocessor["image_mean"], preprocessor["image_std"]
    for side, split in [(224, -1), (112, 6)]:
        assert_matches(through, oracle, folder, side, split, 2e-3)
    shape = read_architecture(folder)
    assert [*shape.mean, *shape.std] == pytest.approx([*stated[0], *stated[1]])
    assert shape.interpolation == interpolation


@pytest.mark.parametrize(
    ("file", "contents", "cause"),
    [
        ("config.json", {"architecture": "resnet18"}, "resnet18 is not a plain ViT"),
        ("model.safetensors.index.json", {"weight_map": {"a": "../x.safetensors"}}, "own folder"),
        ("model.safetensors.index.json", {"weight_map": {"a": "x.safetensors"}}, "x.safetensors"),
    ],
)
def test_other_networks_of_timm_and_missing_shards_are_refused(tmp_path, file, contents, cause):
    (tiny_model(tmp_path) / "model.safetensors").unlink()
    (tmp_path / file).write_text(json.dumps(contents))
    with pytest.raises(InputError, match=cause):
        ours(tmp_path, 16, -1)


def test_the_last_blocks_shortcut_is_the_whole_block_under_noise_too(tmp_path):
    last, generator = ours(tiny_model(tmp_path), 16, -1).classifier.blocks[0], torch.Generator()
    for weight in last.double().parameters():
        weight.data = 0.3 * torch.randn(weight.shape, generator=generator).double()
    tokens = 1 + torch.randn(5, 17, 24, generator=generator).double()
    noise = torch.randn(3, 2, 17, 17, generator=generator).double()
    short, whole = (
        last(tokens, noise[:, :, :1]),
        PretrainedBlock.forward(last, tokens, noise)[:, :1],
    )
    torch.testing.assert_close(short, whole)
    assert torch.equal(short[:2], last(tokens)[:2])
    gradients = (torch.autograd.grad(y.square().sum(), last.parameters()) for y in (short, whole))
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"data.image_size": 17}, "data.image_size: .* such as 16"),
        ({"model.encoder_blocks": 2}, "model.encoder_blocks: must be from -2 to 1"),
        ({"model.pretrained": "/no/such/model"}, "No folder /no/such/model"),
        ({"model.pretrained": "not a/na/me"}, "neither a folder nor a model"),
    ],
)
def test_a_model_that_does_not_suit_is_refused(tmp_path, overrides, cause):
    with pytest.raises(InputError, match=cause):
        birt_engine.train(photo_preset(tmp_path, overrides))
    assert birt_engine.list_runs() == []


def test_another_family_and_missing_weights_are_refused(tmp_path):
    preset = photo_preset(tmp_path)
    (tmp_path / "model" / "model.safetensors").write_bytes(b"cut")
    with pytest.raises(InputError, match=r"Cannot read .*model.safetensors"):
        birt_engine.train(preset)
    (tmp_path / "model" / "config.json").write_text('{"model_type": "resnet"}')
    with pytest.raises(InputError, match="its model_type is resnet"):
        birt_engine.train(preset)


@pytest.mark.parametrize(
    ("stated", "white"),
    [
        ({}, (1 - 0.5) / 0.25),
        ({"rescale_factor": 1 / 127.5}, (2 - 0.5) / 0.25),
        ({"do_rescale": False, "rescale_factor": 0.1}, (255 - 0.5) / 0.25),
        ({"do_rescale": False, "do_normalize": False}, 255),
    ],
)
def test_pixels_are_scaled_as_the_preprocessor_says(tmp_path, stated, white):
    stated = stated | {"image_mean": [0.5] * 3, "image_std": [0.25] * 3}
    (tiny_model(tmp_path) / "preprocessor_config.json").write_text(json.dumps(stated))
    found = ours(tmp_path, 16, -1).normalise(torch.full((1, 3, 1, 1), 255))
    assert found.flatten().tolist() == pytest.approx([white] * 3)


@pytest.mark.parametrize("resample", [Image.Resampling.BILINEAR, Image.Resampling.BICUBIC])
def test_images_are_resized_by_the_networks_own_filter(tmp_path, resample):
    preset = photo_preset(tmp_path, {"data.resize": "squeeze"})
    (tmp_path / "model" / "preprocessor_config.json").write_text(json.dumps({"resample": resample}))
    trained_on = load_stream(preset, no_progress).train
    expected = np.asarray(Image.open(trained_on.files[0]).resize((16, 16), resample))
    model = birt_engine.load_model(birt_engine.train(preset).id)
    for pixels in (trained_on.pixels[0], model.read(trained_on.files[:1])[0]):
        assert np.array_equal(pixels.permute(1, 2, 0), expected)


def test_normalising_can_be_left_out(tmp_path):
    settings = {"model.pretrained": str(tiny_model(tmp_path))}
    backbone = load_pretrained(birt_engine.load_preset("cifar100-vit", settings), tmp_path, 2)[0]
    assert backbone.normalise(torch.full((1, 3, 1, 1), 51)).unique() == pytest.approx(0.2)


@pytest.mark.parametrize(
    "name",
    ["embeddings.register_tokens", "encoder.layer.2.norm1.bias", "encoder.layer.0.mlp.fc1.lora_A"],
)
def test_a_tensor_that_would_go_unused_is_refused(tmp_path, name):
    path = tiny_model(tmp_path) / "model.safetensors"
    weights = safetensors.torch.load(path.read_bytes())
    safetensors.torch.save_file(weights | {name: torch.ones(24)}, path)
    with pytest.raises(InputError, match=f"no place for 1 of its tensors, such as {name}"):
        ours(tmp_path, 16, -1)
