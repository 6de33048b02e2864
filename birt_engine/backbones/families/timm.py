"""Plain ViTs in the format of timm, which most published continual learning starts from."""

import re
from typing import Any, ClassVar

from birt_engine.backbones.architecture import Config, Family

# A configuration gives only the name of timm's function, and the name implies the sizes.
_NAME = re.compile(r"(?:vit|deit)_(tiny|small|base|large|huge)_patch(\d+)_(?:\d+|dinov2)")
_SIZES = {  # embed_dim, depth, num_heads
    "tiny": (192, 12, 3),
    "small": (384, 12, 6),
    "base": (768, 12, 12),
    "large": (1024, 24, 16),
    "huge": (1280, 32, 16),
}
# Arguments that change nothing here, or whose effect shows in the tensors.
_OTHER_ARGUMENTS = {"img_size", "dynamic_img_size", "in_chans", "num_classes", "global_pool"}
_OTHER_ARGUMENTS |= {"init_values", "qkv_bias"}


class Timm(Family):
    renames: ClassVar = {
        r"^patch_embed\.proj": "patches",
        "^cls_token": "class_token",
        "^pos_embed": "positions",
        r"attn\.qkv": "qkv",
        r"attn\.proj": "output",
        "norm1": "attention_norm",
        "norm2": "mlp_norm",
        r"mlp\.fc1": "up",
        r"mlp\.fc2": "down",
        r"ls1\.gamma": "attention_scale",
        r"ls2\.gamma": "mlp_scale",
    }
    ignored = ("head.",)
    has_preprocessor = False
    antialiases_positions = True

    def reads(self, config: Config) -> bool:
        return "architecture" in config

    def architecture(self, config: Config) -> dict[str, Any]:
        named = _NAME.fullmatch(config["architecture"])
        if not named or config.get("global_pool", "token") != "token":
            raise ValueError(f"{config['architecture']} is not a plain ViT with a class token")
        sizes = dict(zip(("embed_dim", "depth", "num_heads"), _SIZES[named[1]], strict=True))
        sizes |= {"patch_size": int(named[2]), "mlp_ratio": 4}
        arguments, inputs = config.get("model_args", {}), config["pretrained_cfg"]
        if unknown := arguments.keys() - sizes.keys() - _OTHER_ARGUMENTS:
            raise ValueError(f"its model_args change {', '.join(sorted(unknown))}")
        sizes |= arguments
        return {
            "width": sizes["embed_dim"],
            "blocks": sizes["depth"],
            "heads": sizes["num_heads"],
            "mlp_width": int(sizes["embed_dim"] * sizes["mlp_ratio"]),
            "patch_size": sizes["patch_size"],
            "sparse_mlp": True,
            "float_blocks": 1,
            "mean": inputs["mean"],
            "std": inputs["std"],
            "interpolation": "bilinear" if inputs.get("interpolation") == "bilinear" else "bicubic",
        }
