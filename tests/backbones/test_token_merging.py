import pytest
import torch

import birt_engine
from birt_engine.backbones.pretrained_weights import load_pretrained
from birt_engine.backbones.sizes import count_parameters, representation_shape
from birt_engine.backbones.token_merging import TokenMerging
from birt_engine.memory.codecs import codec_for
from birt_engine.training.plan import plan_run
from tests.photos import photo_preset, photo_run, tiny_model


def random_numbers(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def backbone_with(root, tokens, split=-1):
    folder = tiny_model(root / "deep", blocks=3)
    settings = {"model.tokens": tokens, "model.encoder_blocks": split, "memory.codec": "int4"}
    preset = photo_preset(root, settings | {"model.pretrained": str(folder)})
    return load_pretrained(preset, folder, classes=4)[0]


@pytest.mark.parametrize("count", [2, 3, 9, 25, 26])
def test_each_merged_token_is_the_mean_of_its_patches(count):
    tokens, merge = random_numbers(3, 26, 8), TokenMerging(count)
    merged, shares = merge(tokens), merge.shares(tokens)
    assert merged.shape == (3, count, 9)
    assert torch.equal(merged[:, 0, :8], tokens[:, 0])
    assert ((shares > 0).sum(dim=1) == 1).all()
    torch.testing.assert_close(merged[:, 1:, :8], shares @ tokens[:, 1:])
    torch.testing.assert_close(merged[:, 1:, 8].exp(), (shares > 0).sum(dim=2).float())
    torch.testing.assert_close(merge(tokens[1:2]), merged[1:2])
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(merge(tokens), merged)


@pytest.mark.parametrize("split", [-1, -3])
def test_merging_equal_patches_changes_nothing_in_f(tmp_path, split):
    backbone = backbone_with(tmp_path, 5, split)
    tokens = random_numbers(2, 5, 24)[:, [0, *[1] * 8, *[2] * 4, 3, 3, 4, 4]]
    features = backbone.classifier.features
    torch.testing.assert_close(features(backbone.encoder.merge(tokens)), features(tokens))


@pytest.mark.parametrize(("tokens", "shape"), [(None, (17, 24)), (6, (6, 25)), (99, (17, 25))])
def test_the_planned_sizes_are_the_real_ones(tmp_path, tokens, shape):
    backbone = backbone_with(tmp_path, tokens, split=1)
    rows, f = backbone.encode(random_numbers(2, 3, 16, 16)), backbone.classifier
    assert rows.shape[1:] == representation_shape(backbone.preset) == shape
    assert count_parameters(backbone.preset, 3, 4) == sum(w.numel() for w in backbone.parameters())
    assert f(rows, torch.zeros(f.attention_shape(1))).shape == (2, 4)


def test_small_rows_export_to_onnx(tmp_path):
    import onnxruntime

    class Rounded(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.backbone = backbone_with(tmp_path, 6, split=1)

        def forward(self, images):
            rows = codec_for(self.backbone.preset.memory).rounded(self.backbone.encode(images))
            return self.backbone.classifier.features(rows)

    model, images = Rounded().eval(), random_numbers(3, 3, 16, 16)
    any_batch = ({0: torch.export.Dim("batch")},)
    program = torch.onnx.export(model, (images[:2],), dynamic_shapes=any_batch, verbose=False)
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString())
    (found,) = session.run(None, {"images": images.numpy()})
    torch.testing.assert_close(torch.from_numpy(found), model(images), atol=0.02, rtol=0)


@pytest.mark.parametrize("method", ["birt", "derpp"])
def test_a_run_learns_from_small_rows_and_shows_attention_by_patch(tmp_path, method):
    run = photo_run(tmp_path, {"method": method, "model.tokens": 6, "memory.codec": "int4"})
    summary = run.summary()
    assert summary.last_accuracy > 70
    assert run.history().memory.stored_bytes == plan_run(run.preset).memory_bytes
    grid = torch.tensor(
        birt_engine.attention_maps(run.id, tmp_path / "photos/ant/0.png")["working"]
    )
    assert grid.shape == (4, 4)
    assert len(grid.unique()) == 5
    assert grid.sum() == pytest.approx(1)
