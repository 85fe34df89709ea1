"""The labels with which upstream's model tests describe themselves in test reports."""

import re
from dataclasses import dataclass
from enum import StrEnum

from tilework._test_properties import current_properties


@dataclass(frozen=True)
class Label:
    name: str
    short: str  # as written in reports and module names


class Vocabulary:
    """Gives a label for any upper-case name, because upstream's lists change with each model."""

    def __init__(self, **abbreviations: str) -> None:
        self._abbreviations = abbreviations

    def __getattr__(self, name: str) -> Label:
        if not name.isupper():
            raise AttributeError(f"{name!r} is not a label: labels are in upper case")
        return Label(name, self._abbreviations.get(name, name.lower()))


Framework = Vocabulary(PYTORCH="pt", TENSORFLOW="tf", PADDLE="pd")
Source = Vocabulary(HUGGINGFACE="hf")
ModelArch = Vocabulary()
Task = Vocabulary(
    CV_IMAGE_CLASSIFICATION="cv_image_cls",
    CV_IMAGE_SEGMENTATION="cv_image_seg",
    CV_OBJECT_DETECTION="cv_object_det",
    NLP_SEQUENCE_CLASSIFICATION="nlp_text_cls",
    NLP_TOKEN_CLASSIFICATION="nlp_token_cls",
)


class ModelGroup(StrEnum):
    GENERALITY = "generality"
    RED = "red"


class ModelPriority(StrEnum):
    P1 = "P1"
    P2 = "P2"


def build_module_name(
    framework: Label | str,
    model: Label | str,
    task: Label | str,
    source: Label | str,
    variant: object = "base",
    suffix: str | None = None,
) -> str:
    """A name such as `pt_resnet_50_cv_image_cls_hf`."""
    parts = [framework, model, variant, task, source, *([] if suffix is None else [suffix])]
    return re.sub(r"[^a-z0-9]+", "_", "_".join(map(_text, parts)).lower())


def record_model_properties(
    framework: Label | str,
    model: Label | str,
    task: Label | str,
    source: Label | str,
    variant: object = "base",
    suffix: str | None = None,
    group: ModelGroup = ModelGroup.GENERALITY,
    priority: ModelPriority = ModelPriority.P2,
) -> str:
    """Add the labels to the running test's properties, if one is running; give a module name."""
    name = build_module_name(framework, model, task, source, variant, suffix)
    properties = current_properties.get()
    if properties is not None:
        info = {
            "framework": _text(framework),
            "model_arch": _text(model),
            "variant_name": _text(variant),
            "task": _text(task),
            "source": _text(source),
        }
        tags = {"model_name": name, "model_info": info, "group": str(group)}
        properties += [("group", str(group)), ("priority", str(priority)), ("tags", tags)]
    return name


def _text(label: object) -> str:
    return label.short if isinstance(label, Label) else str(label)
