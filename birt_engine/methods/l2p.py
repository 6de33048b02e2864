"""Learning to Prompt (Wang and others, 2022, arXiv 2112.08654).

The frozen model's features of an image are a query q. The N prompts whose keys k are nearest to it
join the image's tokens, and the head takes the mean of the outputs at their places.

    L = CE(head(mean of the prompts' outputs), y) + λ Σ_chosen (1 − cos(q, k))
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pydantic import Field

from birt_engine.methods import Classifier, F, Inputs, Losses, Method, Section, torch

if TYPE_CHECKING:
    from collections.abc import Iterator

    from torch import Tensor

    from birt_engine.methods import Backbone, CommonSettings, Model


class PromptedClassifier(Classifier):
    def __init__(self, plain: Classifier, prompts: Tensor, keys: Tensor, chosen: int) -> None:
        """`prompts` are (pool, length, width), and `keys` (pool, width)."""
        parts = list(plain.blocks), plain.norm, plain.head, plain.attention_size
        super().__init__(torch.nn.Identity(), *parts)
        self.embed, self.chosen = plain.merger, min(chosen, len(keys))
        self.prompts, self.keys = torch.nn.Parameter(prompts), torch.nn.Parameter(keys)

    def prompted(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """The tokens followed by their prompts, and the chosen keys' distances."""
        tokens = self.embed(tokens)
        with torch.no_grad():
            queries = super().features(tokens)
        cosines, chosen = (F.normalize(queries) @ F.normalize(self.keys).T).topk(self.chosen)
        # A product, since the gradient of indexing adds in another order each time.
        picks = chosen[:, :, None] == torch.arange(len(self.keys), device=chosen.device)
        prompts = (picks.float() @ self.prompts.flatten(1)).unflatten(2, self.prompts.shape[1:])
        return torch.cat([tokens, prompts.flatten(1, 2)], dim=1), 1 - cosines

    def pooled(self, prompted: Tensor) -> Tensor:
        return self.all_tokens(prompted)[:, -self.chosen * self.prompts.shape[1] :].mean(dim=1)

    def features(self, tokens: Tensor, attention_noise: Tensor | None = None) -> Tensor:
        return self.pooled(self.prompted(tokens)[0])

    def class_attention(self, tokens: Tensor) -> Tensor:
        attention = super().class_attention(self.prompted(tokens)[0])
        return attention[:, :, : -self.chosen * self.prompts.shape[1]]


def _class_token(preset: CommonSettings, backbone: Backbone) -> Tensor:
    """As it enters the first block. It is zero where no pretraining has made one."""
    if not preset.model.pretrained:
        return torch.zeros(backbone.classifier.head.in_features)
    g = backbone.encoder
    return g.get_parameter("class_token")[0, 0] + g.get_parameter("positions")[0]


def _suitable_rate(class_token: Tensor) -> float:
    """Adam's steps do not depend on a weight's size, so one rate cannot suit every network."""
    size = class_token.square().mean().sqrt().item()
    return float(f"{10 * size:.1g}") or 1  # one digit, so that no device's last bits change it


class LearningToPrompt(Method):
    """L2P: stores no image, and learns a pool of prompts and a head for a frozen model."""

    title = "L2P"
    checked_against = "its authors' code, for the pool of prompts"
    terms = ("current", "keys")

    class Settings(Section):
        """Learning to Prompt."""

        pool: int = Field(
            10,
            ge=0,
            le=10_000,
            description="Prompts in the pool (M). With 0, a linear head is trained in the same "
            "way, which shows what the prompts add.",
        )
        length: int = Field(5, ge=1, le=1000, description="Tokens in a prompt (L_p).")
        chosen: int = Field(
            5, ge=1, le=1000, description="Prompts that an image gets (N), at most the whole pool."
        )
        pull: float = Field(0.5, ge=0, le=1000, description="Weight of the keys' distances (λ).")
        prompt_rate: float | None = Field(
            None,
            gt=0,
            le=1000,
            description="Prompts learn at this multiple of the head's rate. Unset, it follows the "
            "size of the class token: 10 for ViT-B/16, 0.3 for DINOv2-small, and 1 without one.",
        )

    @classmethod
    def imposed_model(cls, model: Model) -> dict[str, Any]:
        """Prompts enter at the first block, so only the patches' embeddings can be cached."""
        return {"encoder_blocks": 0, "tokens": None, "second_encoder": None, "cosine_scale": 0.0}

    @classmethod
    def doubts(cls, preset: CommonSettings, steps: int) -> Iterator[str]:
        if not preset.model.pretrained:
            yield "l2p never trains its backbone, whose weights are random. Set model.pretrained."

    @classmethod
    def build_modules(cls, preset: CommonSettings, backbone: Backbone) -> None:
        backbone.requires_grad_(False).classifier.head.requires_grad_(True)
        if not (own := preset.table("l2p")).pool:
            return
        start, size = _class_token(preset, backbone), torch.tensor(preset.model.init_std)
        if preset.model.pretrained:
            size = backbone.encoder.get_parameter("positions")[1:].std()
        # Near the class token, a prompt sums the image up from the first step. A random one must
        # first learn that, and is only for a network that has no class token.
        spread = size / 10 if start.any() else size
        prompts = start + spread * torch.randn(own.pool, own.length, len(start))
        keys = size * torch.randn(own.pool, len(start))
        backbone.classifier = PromptedClassifier(backbone.classifier, prompts, keys, own.chosen)

    def rate_multiple(self, weight: str) -> float:
        if not weight.endswith("prompts"):
            return 1
        return self.settings.prompt_rate or _suitable_rate(_class_token(self.preset, self.backbone))

    def losses(self, images: Tensor, labels: Tensor, inputs: Inputs) -> Losses:
        classifier: Any = self.backbone.classifier
        if self.settings.pool:
            prompted, distances = classifier.prompted(self.backbone.encode(images))
            logits, pull = (
                classifier.head(classifier.pooled(prompted)),
                distances.float().sum(dim=1),
            )
        else:
            logits, pull = self.backbone(images), labels.new_zeros(1).float()
        logits = self.seen(logits).float().masked_fill(self.absent, -torch.inf)
        return {
            "current": F.cross_entropy(logits, labels),
            "keys": self.settings.pull * pull.mean(),
        }
