"""The original ViT (Dosovitskiy and others, 2021), in the format of transformers."""

from typing import Any, ClassVar

from birt_engine.backbones.architecture import Config, Family

SHARED_NAMES = {  # DINOv2 has these too
    r"^embeddings\.patch_embeddings\.projection": "patches",
    r"^embeddings\.cls_token": "class_token",
    r"^embeddings\.position_embeddings": "positions",
    r"^encoder\.layer": "blocks",
    r"attention\.attention\.": "",
    r"attention\.output\.dense": "output",
    r"^layernorm": "norm",
}


def shared_sizes(config: Config, activation: str = "gelu") -> dict[str, Any]:
    """Those that all vision models of transformers name alike."""
    if config.get("hidden_act", activation) != activation or config.get("num_channels", 3) != 3:
        raise ValueError(f"it must use {activation}, and take three channels")
    return {
        "width": config["hidden_size"],
        "blocks": config["num_hidden_layers"],
        "heads": config["num_attention_heads"],
        "patch_size": config["patch_size"],
        "epsilon": config["layer_norm_eps"],
    }


class Vit(Family):
    renames: ClassVar = {
        r"^vit\.": "",
        **SHARED_NAMES,
        "layernorm_before": "attention_norm",
        "layernorm_after": "mlp_norm",
        r"intermediate\.dense": "up",
        r"output\.dense": "down",
    }
    ignored = ("classifier.", "decoder.", "pooler.", "embeddings.mask_token")

    def reads(self, config: Config) -> bool:
        return config.get("model_type") == "vit"

    def architecture(self, config: Config) -> dict[str, Any]:
        return shared_sizes(config) | {"mlp_width": config["intermediate_size"], "sparse_mlp": True}
