import pytest
import torch
import torch.nn.functional as F
from torch import nn

from birt_engine import load_preset
from birt_engine.backbones.blocks import Dropout, training_mode
from birt_engine.backbones.factory import build_backbone
from birt_engine.config.presets.library import list_presets
from birt_engine.config.presets.loading import load_template
from birt_engine.training.plan import plan_run
from tests.support import tiny_preset


def torch_layer(block, settings):
    """torch's own transformer layer, with a block's weights."""
    layer = nn.TransformerEncoderLayer(
        settings.width,
        settings.heads,
        settings.mlp_width,
        0,
        "gelu",
        batch_first=True,
        norm_first=True,
    )
    own = block.attention
    layer.self_attn.in_proj_weight.data = torch.cat([own.query.weight, own.key_value.weight])
    layer.self_attn.in_proj_bias.data = torch.cat([own.query.bias, own.key_value.bias])
    layer.self_attn.out_proj = own.output
    layer.norm1, layer.norm2 = block.attention_norm, block.mlp_norm
    layer.linear1, layer.linear2 = block.mlp[0], block.mlp[2]
    return layer


@pytest.mark.parametrize("encoder_blocks", [0, 1, 3])
def test_the_split_model_is_the_unsplit_one(encoder_blocks):
    preset = tiny_preset({"model.blocks": 4, "model.encoder_blocks": encoder_blocks})
    network, images = build_backbone(preset, 1, 10), torch.randn(3, 1, 8, 8)
    g, f = network.encoder, network.classifier
    patches = F.unfold(images, 4, padding=1, stride=2).mT
    embedded = F.linear(patches, g.patches.weight.flatten(1), g.patches.bias)
    tokens = torch.cat([g.class_token.expand(3, 1, -1), embedded], dim=1) + g.positions
    for block in [*g.blocks, *f.blocks]:
        tokens = torch_layer(block, preset.model)(tokens)
    torch.testing.assert_close(network(images), f.head(f.norm(tokens)[:, 0]))


@pytest.mark.parametrize(("blocks", "classes"), [(5, 10), (8, 100)])
def test_f_has_the_remaining_blocks_and_the_head_the_datas_classes(blocks, classes):
    network = build_backbone(load_preset("cifar10", {"model.blocks": blocks}), 3, classes)
    assert (len(network.encoder.blocks), len(network.classifier.blocks)) == (2, blocks - 2)
    assert network(torch.zeros(1, 3, 32, 32)).shape == (1, classes)


@pytest.mark.parametrize(
    "name",
    [p.name for p in list_presets() if p.built_in and not load_template(p.path).model.pretrained],
)
def test_the_plan_knows_the_models_size(name):
    # Tiny ImageNet's classes are read from its files.
    plan = plan_run(load_preset(name, {"data.dataset": "cifar100"} if "imagenet" in name else {}))
    with torch.device("meta"):
        network = build_backbone(plan.preset, plan.channels, len(plan.class_names))
    assert plan.parameters == sum(weight.numel() for weight in network.parameters())


def test_initial_weights_depend_on_the_seed_alone():
    def weights(seed):
        network = build_backbone(tiny_preset({"seed": seed}), 1, 10)
        return nn.utils.parameters_to_vector(network.parameters())

    assert torch.equal(weights(1), weights(1))
    assert not torch.equal(weights(1), weights(2))


def test_dropout_acts_only_in_training_and_keeps_the_mean():
    dropout, ones = Dropout(0.25).eval(), torch.ones(20_000)
    with training_mode(dropout, torch.Generator().manual_seed(0)):
        dropped = dropout(ones)
    assert (dropped == 0).float().mean() == pytest.approx(0.25, abs=0.01)
    assert dropped.mean() == pytest.approx(1, abs=0.02)
    assert torch.equal(dropout(ones), ones)
