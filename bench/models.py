"""The models that are raced: real sizes, seeded random weights, no downloads."""

from collections.abc import Callable
from typing import Any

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


class DetectorScores(nn.Module):
    """A torchvision detector up to its class scores, before boxes are filtered."""

    def __init__(self, detector: Any) -> None:
        super().__init__()
        self.backbone, self.head = detector.backbone, detector.head

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        scores: torch.Tensor = self.head(list(self.backbone(image).values()))["cls_logits"]
        return scores


def ssd300(batch: int) -> Case:
    from torchvision.models.detection import ssd300_vgg16

    return image_case(DetectorScores(ssd300_vgg16(weights_backbone=None)), (3, 300, 300), batch)


def mnist_cnn(batch: int) -> Case:
    features = [nn.Conv2d(1, 32, 3), nn.ReLU(), nn.Conv2d(32, 64, 3), nn.ReLU(), nn.MaxPool2d(2)]
    head = [nn.Flatten(), nn.Linear(9216, 128), nn.ReLU(), nn.Linear(128, 10), nn.LogSoftmax(1)]
    return image_case(nn.Sequential(*features, *head), (1, 28, 28), batch)


def text_case(model: nn.Module, batch: int, tokens: int) -> Case:
    mask = torch.ones(batch, tokens, dtype=torch.int64)
    mask[:, -2:] = 0
    return Logits(model).eval(), [torch.randint(5, 1000, (batch, tokens)), mask]


def bert(batch: int, tokens: int) -> Case:
    from transformers import BertConfig, BertForTokenClassification

    return text_case(BertForTokenClassification(BertConfig()), batch, tokens)


def albert(batch: int, tokens: int) -> Case:
    from transformers import AlbertConfig, AlbertForTokenClassification

    config = AlbertConfig(hidden_size=768, num_attention_heads=12, intermediate_size=3072)
    return text_case(AlbertForTokenClassification(config), batch, tokens)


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
HEADLINE_MODELS: dict[str, Callable[[int], Case]] = {
    "resnet50": resnet50,
    "resnext50": lambda batch: from_torchvision("resnext50_32x4d", batch),
    "mobilenet_v1": lambda batch: from_timm("mobilenetv1_100", batch),
    "ghostnet": lambda batch: from_timm("ghostnet_100", batch),
    "albert_12": lambda batch: albert(batch, 12),
    "albert_128": lambda batch: albert(batch, 128),
    "mnist_cnn": mnist_cnn,
    "ssd300": ssd300,
}
# These show that the speed is not that of the rows above alone.
FURTHER_MODELS: dict[str, Callable[[int], Case]] = {
    "resnet18": lambda batch: from_torchvision("resnet18", batch),
    "mobilenet_v2": lambda batch: from_torchvision("mobilenet_v2", batch),
    "efficientnet_b0": lambda batch: from_torchvision("efficientnet_b0", batch),
    "convnext_tiny": lambda batch: from_torchvision("convnext_tiny", batch),
    "vit_b_16": lambda batch: from_timm("vit_base_patch16_224", batch),
    "bert_512": lambda batch: bert(batch, 512),
    "resnet50_x10": lambda batch: resnet50(10 * batch),
}
MODELS = HEADLINE_MODELS | FURTHER_MODELS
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
