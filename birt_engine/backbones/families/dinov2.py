"""DINOv2 (Oquab and others, 2023) without registers, in the format of transformers."""

from typing import Any, ClassVar

from birt_engine.backbones.architecture import Config, Family
from birt_engine.backbones.families.vit import SHARED_NAMES, shared_sizes


class Dinov2(Family):
    renames: ClassVar = {
        r"^dinov2\.": "",
        **SHARED_NAMES,
        "norm1": "attention_norm",
        "norm2": "mlp_norm",
        r"mlp\.(fc1|weights_in)": "up",
        r"mlp\.(fc2|weights_out)": "down",
        r"layer_scale1\.lambda1": "attention_scale",
        r"layer_scale2\.lambda1": "mlp_scale",
    }
    ignored = ("classifier.", "embeddings.mask_token")

    def reads(self, config: Config) -> bool:
        return config.get("model_type") == "dinov2"

    def architecture(self, config: Config) -> dict[str, Any]:
        hidden = int(config["hidden_size"] * config["mlp_ratio"])
        is_gated = config.get("use_swiglu_ffn", False)
        return shared_sizes(config) | {
            "mlp_width": (2 * hidden // 3 + 7) // 8 * 8 if is_gated else hidden,
            "gated_mlp": is_gated,
            "mean": (0.485, 0.456, 0.406),
            "std": (0.229, 0.224, 0.225),
            "interpolation": "bicubic",
        }
