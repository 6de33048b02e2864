"""The vision transformer, split where BiRT stores its representations."""

import torch
from torch import Tensor, nn

from birt_engine.models.blocks import Block, Dropout
from birt_engine.models.convolutional import ConvolutionalEncoder, TokenMerger
from birt_engine.preset.schema import Model, Preset
from birt_engine.preset.sizes import count_patches
from birt_engine.randomness import generator_for, reseed


class PatchEncoder(nn.Module):
    """g: normalised images to representations, (batch, tokens, width)."""

    def __init__(self, settings: Model, channels: int, image_size: int) -> None:
        super().__init__()
        patch, overlap = settings.patch_size, settings.patch_overlap
        self.patches = nn.Conv2d(channels, settings.width, patch + 2 * overlap, patch, overlap)
        self.class_token = nn.Parameter(torch.zeros(settings.width))
        tokens = (image_size // patch) ** 2 + 1
        self.positions = nn.Parameter(torch.zeros(tokens, settings.width))
        self.dropout = Dropout(settings.dropout)
        self.blocks = nn.Sequential(*(Block(settings) for _ in range(settings.encoder_blocks)))

    def forward(self, images: Tensor) -> Tensor:
        patches = self.patches(images).flatten(2).mT
        tokens = torch.cat([self.class_token.expand(len(images), 1, -1), patches], dim=1)
        representations: Tensor = self.blocks(self.dropout(tokens + self.positions))
        return representations


Encoder = PatchEncoder | ConvolutionalEncoder


class Classifier(nn.Module):
    """f: representations to logits, for all of the data's classes."""

    def __init__(self, settings: Model, patches: int, classes: int) -> None:
        super().__init__()
        self.merger = TokenMerger(settings, patches) if settings.stem == "conv" else nn.Identity()
        depth = settings.blocks - settings.encoder_blocks
        self.blocks = nn.ModuleList(
            Block(settings, class_token_only=index == depth - 1) for index in range(depth)
        )
        self.norm = nn.LayerNorm(settings.width)
        self.head = nn.Linear(settings.width, classes)

    def features(self, tokens: Tensor, attention_noise: Tensor | None = None) -> Tensor:
        """`attention_noise` is (blocks, the batch's last rows, heads, tokens, tokens)."""
        tokens = self.merger(tokens)
        for index, block in enumerate(self.blocks):
            tokens = block(tokens, None if attention_noise is None else attention_noise[index])
        features: Tensor = self.norm(tokens[:, 0])
        return features

    def forward(self, tokens: Tensor, attention_noise: Tensor | None = None) -> Tensor:
        logits: Tensor = self.head(self.features(tokens, attention_noise))
        return logits.float()


class Network(nn.Module):
    """f(g(x)): normalised images to logits."""

    def __init__(self, encoder: Encoder, classifier: Classifier) -> None:
        super().__init__()
        self.encoder = encoder
        self.classifier = classifier

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.classifier(self.encoder(images))
        return logits


def build_network(preset: Preset, channels: int, classes: int) -> Network:
    """On the CPU and in evaluation mode, with weights that depend on the preset alone."""
    settings, side = preset.model, preset.data.image_size
    encoder = (
        ConvolutionalEncoder(settings, channels)
        if settings.stem == "conv"
        else PatchEncoder(settings, channels, side)
    )
    network = Network(encoder, Classifier(settings, count_patches(preset), classes))
    generator = reseed(torch.Generator(), generator_for(preset.seed, "weights"))
    for name, parameter in network.named_parameters():
        if name.endswith("bias"):
            nn.init.zeros_(parameter)
        elif parameter.ndim > 1 or name.endswith("class_token"):
            nn.init.normal_(parameter, std=settings.init_std, generator=generator)
    return network.eval()
