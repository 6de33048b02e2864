"""The vision tower of SigLIP (Zhai and others, 2023) and of SigLIP 2 at a fixed resolution.

It has no class token. A learnt probe attends to the patches instead, and that pooling counts as
the last block here. The text tower is never loaded.
"""

from typing import Any, ClassVar

from birt_engine.backbones.architecture import Config, Family
from birt_engine.backbones.families.vit import shared_sizes

_BASE_SIZES = {  # its configurations state only what differs from these
    "hidden_size": 768,
    "intermediate_size": 3072,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "patch_size": 16,
    "layer_norm_eps": 1e-6,
}


class Siglip(Family):
    renames: ClassVar = {
        r"^vision_model\.": "",
        r"^embeddings\.patch_embedding": "patches",
        r"^embeddings\.position_embedding\.weight": "positions",
        r"^encoder\.layers": "blocks",
        "^post_layernorm": "pooling.attention_norm",
        "^head": "pooling",
        r"attention\.in_proj_": "qkv.",
        r"self_attn\.q_proj": "query",
        r"self_attn\.k_proj": "key",
        r"self_attn\.v_proj": "value",
        r"(self_attn|attention)\.out_proj": "output",
        "layer_norm1": "attention_norm",
        "layer_norm2|layernorm": "mlp_norm",
        r"mlp\.fc1": "up",
        r"mlp\.fc2": "down",
    }
    ignored = ("text_model.", "logit_", "classifier.")

    def reads(self, config: Config) -> bool:
        return config.get("model_type") in ("siglip", "siglip_vision_model")

    def architecture(self, config: Config) -> dict[str, Any]:
        tower = {**_BASE_SIZES, **config.get("vision_config", config)}
        return shared_sizes(tower, "gelu_pytorch_tanh") | {
            "blocks": tower["num_hidden_layers"] + 1,
            "mlp_width": tower["intermediate_size"],
            "sparse_mlp": True,
            "float_blocks": 1,
            "gelu": "tanh",
            "pooling": "attention",
            "interpolation": "bicubic",
        }
