"""Builds a small model of an architecture, with random weights, and makes inputs for it."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

MakeInputs = Callable[[], dict[str, Any]]

_TOKENS = 13
_VOCABULARY = 211

# Configs spell their sizes in many ways. Each is lowered to this, if the config has it.
_SIZES = {
    64: "hidden_size d_model n_embd embed_dim embedding_size emb_dim dim pooler_hidden_size "
    "word_embed_proj_dim input_embedding_size output_embedding_size attention_hidden_size "
    "projection_dim projection_size intra_bottleneck_size true_hidden_size",
    96: "intermediate_size d_ff d_inner n_inner ffn_dim dff hidden_dim ffn_hidden_size "
    "encoder_ffn_dim decoder_ffn_dim moe_intermediate_size shared_expert_intermediate_size",
    2: "num_hidden_layers num_layers n_layer n_layers encoder_layers decoder_layers "
    "num_decoder_layers num_key_value_heads num_experts_per_tok num_frames",
    4: "num_attention_heads n_head n_heads num_heads encoder_attention_heads "
    "decoder_attention_heads num_local_experts num_experts n_routed_experts",
    16: "head_dim d_kv d_head",
    8: "rotary_dim sliding_window attention_window chunk_size",
    _VOCABULARY: "vocab_size decoder_vocab_size",
}
# Sizes that have to agree with one another in ways that the table does not know.
_SPECIAL: dict[str, dict[str, Any]] = {
    "esm": {"vocab_size": 33, "pad_token_id": 1, "position_embedding_type": "rotary"},
    "falcon": {"num_kv_heads": 2, "new_decoder_architecture": True},
    "funnel": {"block_sizes": [1, 1], "architectures": ["FunnelModel"]},
    "gpt_neo": {"attention_types": [[["global", "local"], 1]], "window_size": 8},
    "mamba2": {"num_heads": 8, "n_groups": 2, "state_size": 16},
    "nemotron": {"num_key_value_heads": 2},
    "whisper": {"max_source_positions": 50},
}


def _small_config(config_class: Any, special: dict[str, Any]) -> Any:
    default = config_class()
    given = vars(default)
    changes: dict[str, Any] = {}
    # Models in stages derive their widths from one another, and are small already.
    if "depths" in given:
        changes["depths"] = [min(depth, 2) for depth in default.depths]
    else:
        for size, names in _SIZES.items():
            changes |= {n: min(size, given[n]) for n in names.split() if type(given.get(n)) is int}
    for name, value in given.items():
        if name.endswith("token_id") and isinstance(value, int) and value >= _VOCABULARY:
            changes[name] = 2
        if name in ("text_config", "vision_config") and value is not None:
            changes[name] = _small_config(type(value), {}).to_dict()
    accepted = inspect.signature(config_class).parameters
    return config_class(**{n: value for n, value in changes.items() if n in accepted} | special)


def _pixels(config: Any) -> torch.Tensor:
    config = getattr(config, "vision_config", config)
    size = getattr(config, "image_size", None) or 128
    frames = [config.num_frames] if hasattr(config, "num_frames") else []
    return torch.randn(2, *frames, 3, *([size, size] if isinstance(size, int) else size))


def _tokens(count: int) -> torch.Tensor:
    return torch.randint(5, 30, (2, count))


def from_transformers(name: str) -> tuple[nn.Module, MakeInputs]:
    import transformers

    config = _small_config(transformers.CONFIG_MAPPING[name], _SPECIAL.get(name, {}))
    model = transformers.AutoModel.from_config(config)
    takes = inspect.signature(model.forward).parameters

    def inputs() -> dict[str, Any]:
        made: dict[str, Any] = {"use_cache": False} if "use_cache" in takes else {}
        if "input_ids" in takes:
            made["input_ids"] = _tokens(_TOKENS)
        if "input_ids" in takes and "attention_mask" in takes:
            lengths = torch.randint(_TOKENS // 2, _TOKENS, (2, 1))
            made["attention_mask"] = (torch.arange(_TOKENS) < lengths).long()
        if "decoder_input_ids" in takes:
            made["decoder_input_ids"] = _tokens(7)
        if "pixel_values" in takes:
            made["pixel_values"] = _pixels(config)
        if model.main_input_name == "input_features":
            frames = 2 * getattr(config, "max_source_positions", 50)
            made["input_features"] = torch.randn(2, config.num_mel_bins, frames)
        if model.main_input_name == "input_values":
            is_spectrum = hasattr(config, "num_mel_bins")
            shape = (config.max_length, config.num_mel_bins) if is_spectrum else (4000,)
            made["input_values"] = torch.randn(2, *shape)
        return made

    return model, inputs


def _first_argument(model: nn.Module, *shape: int) -> tuple[nn.Module, MakeInputs]:
    name = next(iter(inspect.signature(model.forward).parameters))
    return model, lambda: {name: torch.randn(2, *shape)}


def from_timm(name: str) -> tuple[nn.Module, MakeInputs]:
    import timm

    model = timm.create_model(name)
    return _first_argument(model, *model.default_cfg["input_size"])


def from_torchvision(name: str) -> tuple[nn.Module, MakeInputs]:
    from torchvision import models

    if name in models.list_models(models.video):
        return _first_argument(
            models.get_model(name), 3, *((16, 224, 224) if name == "s3d" else (4, 64, 64))
        )
    if name in models.list_models(models.segmentation):
        return _first_argument(models.get_model(name, weights_backbone=None), 3, 96, 128)
    size = models.get_model_weights(name).DEFAULT.transforms().crop_size[0]
    return _first_argument(models.get_model(name), 3, size, size)


_BUILDERS = {"transformers": from_transformers, "timm": from_timm, "torchvision": from_torchvision}


@torch.no_grad()
def build(architecture: str) -> tuple[nn.Module, MakeInputs]:
    """Zeros and ones among the first weights would hide a layer, or a missing bias or scale."""
    torch.manual_seed(0)
    library, _, name = architecture.partition(":")
    model, inputs = _BUILDERS[library](name)
    for weight in model.eval().parameters():
        if weight.numel() > 1 and weight.min() == weight.max():
            weight.add_(torch.rand_like(weight) * 0.2)
    norms = [m for m in model.modules() if isinstance(m, nn.modules.batchnorm._BatchNorm)]
    for norm in norms:
        norm.train().momentum = 1.0
    if norms:
        model(**inputs())
        # Two samples can give a variance near zero, which blows up rounding errors.
        for norm in norms:
            if norm.running_var is not None:
                norm.running_var.add_(norm.running_var.mean())
    return model.eval(), inputs
