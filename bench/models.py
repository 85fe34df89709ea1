"""The models that are raced: real sizes, seeded random weights, no downloads."""

from collections.abc import Callable

import torch
from torch import nn

Case = tuple[nn.Module, list[torch.Tensor]]


class Logits(nn.Module):
    """A Hugging Face model as tensors in, one tensor out."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.model(*inputs).logits
        return logits


def resnet50(batch: int) -> Case:
    from transformers import ResNetConfig, ResNetForImageClassification

    model = ResNetForImageClassification(ResNetConfig(num_labels=1000))
    return image_case(Logits(model), (3, 224, 224), batch)


def albert(batch: int, tokens: int) -> Case:
    from transformers import AlbertConfig, AlbertForTokenClassification

    config = AlbertConfig(hidden_size=768, num_attention_heads=12, intermediate_size=3072)
    mask = torch.ones(batch, tokens, dtype=torch.int64)
    mask[:, -2:] = 0
    model = Logits(AlbertForTokenClassification(config)).eval()
    return model, [torch.randint(5, 1000, (batch, tokens)), mask]


def from_timm(name: str, batch: int) -> Case:
    import timm

    if not timm.is_model(name):
        raise ValueError(f"timm has no model {name!r}")
    model = timm.create_model(name)
    return image_case(model, model.default_cfg["input_size"], batch)


def from_torchvision(name: str, batch: int) -> Case:
    import torchvision

    if name not in torchvision.models.list_models(torchvision.models):
        raise ValueError(f"torchvision has no classifier {name!r}")
    size = torchvision.models.get_model_weights(name).DEFAULT.transforms().crop_size[0]
    return image_case(torchvision.models.get_model(name), (3, size, size), batch)


# A row maps a batch size to a model and its inputs. All rows run by default.
MODELS: dict[str, Callable[[int], Case]] = {
    "resnet50": resnet50,
    "resnext50": lambda batch: from_torchvision("resnext50_32x4d", batch),
    "mobilenet_v1": lambda batch: from_timm("mobilenetv1_100", batch),
    "ghostnet": lambda batch: from_timm("ghostnet_100", batch),
    "albert_12": lambda batch: albert(batch, 12),
    "albert_128": lambda batch: albert(batch, 128),
}
LIBRARIES = {"timm": from_timm, "torchvision": from_torchvision}


def check_name(name: str) -> str:
    if name not in MODELS and name.partition(":")[0] not in LIBRARIES:
        choices = [*MODELS, *(f"{library}:NAME" for library in LIBRARIES)]
        raise ValueError(f"unknown model {name!r}: choose from {', '.join(choices)}")
    return name


def build(name: str, batch: int) -> Case:
    torch.manual_seed(0)
    if check_name(name) in MODELS:
        return MODELS[name](batch)
    library, _, model = name.partition(":")
    return LIBRARIES[library](model, batch)


def image_case(model: nn.Module, shape: tuple[int, ...], batch: int) -> Case:
    """Batch norms get real statistics: without them a deep random network ignores its input."""
    norms = [layer for layer in model.modules() if isinstance(layer, nn.BatchNorm2d)]
    model.eval()
    for norm in norms:
        nn.init.uniform_(norm.weight, 0.5, 1.0)
        nn.init.uniform_(norm.bias, 0.0, 0.5)
        norm.momentum = 1.0
        norm.train()
    if norms:
        with torch.no_grad():
            model(torch.randn(4, *shape))
    return model.eval(), [torch.randn(batch, *shape)]
