"""A Hugging Face id or folder. Code that comes with a model is never run."""

import argparse
import functools
import inspect
import os
from typing import Any

import torch

from tilework._cli import arrays
from tilework._cli.progress import Progress
from tilework._cli.report import UsageError
from tilework._cli.targets.hugging_face_inputs import Inputs, from_pretrained
from tilework._cli.targets.model import Model, Prediction

try:
    import transformers
except ImportError:
    raise RuntimeError(
        "a Hugging Face model needs transformers: pip install transformers"
    ) from None

_PREDICTIONS_SHOWN = 5


def load(options: argparse.Namespace, progress: Progress, on_meta: bool = False) -> Model:
    """`on_meta` makes the model from its config alone, on the meta device."""
    transformers.logging.set_verbosity_error()
    if not progress.is_live:
        transformers.logging.disable_progress_bar()
    with progress.step("Reading the model", with_clock=False):
        config = _read_config(options)
        kind = _model_class(config, options.model_class)
        if on_meta or options.random_weights:
            with torch.device("meta" if on_meta else "cpu"):
                network = _build(kind, config)
        else:
            network = _read_weights(kind, config, options, progress)
        inputs = Inputs(network, options)
        tensors = inputs.make()
    takes_cache = "use_cache" in inspect.signature(network.forward).parameters
    constants = {"use_cache": False} if takes_cache else {}
    model = Model(type(network).__name__, network, tensors | constants)
    if options.text or options.image or options.audio:
        model.predict = functools.partial(_predict, network, inputs, tensors)
    return model


def _read_config(options: argparse.Namespace) -> Any:
    target = options.target
    if os.path.isdir(target) and not os.path.isfile(os.path.join(target, "config.json")):
        raise ValueError(f'the folder "{target}" has no config.json')
    try:
        return from_pretrained(transformers.AutoConfig, options)
    except (OSError, ValueError) as error:
        if "trust_remote_code" in str(error):
            raise ValueError(
                f'"{target}" needs code of its own, which is never run from here. If you trust '
                "it, load it in a function and name that: FILE.py:FUNCTION"
            ) from error
        what = "" if os.path.exists(target) else ", which is no file or folder, from the Hub"
        cause = str(error).strip().partition("\n")[0]
        raise ValueError(f'Cannot load "{target}"{what}: {cause}') from error


def _model_class(config: Any, chosen: str | None) -> Any:
    def find(name: str) -> Any:
        found = getattr(transformers, name, None)
        is_model = isinstance(found, type) and issubclass(found, transformers.PreTrainedModel)
        return found if is_model or name.startswith("AutoModel") else None

    if chosen is not None and find(chosen) is None:
        raise UsageError(f"transformers has no model class '{chosen}'")
    names = [chosen] if chosen else config.architectures or []
    return next(filter(None, map(find, names)), transformers.AutoModel)


def _build(kind: Any, config: Any) -> Any:
    if issubclass(kind, transformers.PreTrainedModel):
        return kind(config).float()
    return kind.from_config(config, trust_remote_code=False).float()


def _read_weights(kind: Any, config: Any, options: argparse.Namespace, progress: Progress) -> Any:
    """In float32, whatever the checkpoint holds: it is the reference for every --format."""
    if os.path.isfile(options.target):
        raise UsageError("a config has no weights; add --random-weights, or name its folder")
    try:
        network, facts = from_pretrained(
            kind, options, config=config, dtype=torch.float32, output_loading_info=True
        )
    except OSError as error:
        error.add_note("--random-weights needs only the config.")
        raise
    if missing := sorted(facts["missing_keys"]):
        progress.note(
            f"warning: the checkpoint lacks {len(missing)} of the weights of "
            f"{type(network).__name__}, such as {missing[0]}; they are random"
        )
    return network


def _predict(
    network: Any,
    inputs: Inputs,
    tensors: dict[str, torch.Tensor],
    outputs: dict[str, arrays.Array],
) -> list[Prediction]:
    """For the batch's first item: its likeliest classes, masked tokens or next tokens."""
    if "logits" not in outputs:
        return []
    logits, name = torch.tensor(outputs["logits"][0]).float(), type(network).__name__
    if name.endswith("Classification") and logits.ndim == 1:
        return _likeliest(logits, network.config, network.config.id2label.get)
    if not inputs.options.text or logits.ndim != 2 or network.config.is_encoder_decoder:
        return []
    if name.endswith("MaskedLM"):
        places = (tensors["input_ids"][0] == inputs.tokenizer.mask_token_id).nonzero()[:1]
    elif network.can_generate() and "attention_mask" in tensors:
        places = tensors["attention_mask"][0].nonzero()[-1:]
    else:
        return []
    if not len(places):
        return []
    return _likeliest(logits[int(places)], None, lambda token: repr(inputs.tokenizer.decode(token)))


def _likeliest(logits: torch.Tensor, config: Any, label: Any) -> list[Prediction]:
    problem = getattr(config, "problem_type", None)
    if problem == "regression" or len(logits) < 2:
        return []
    shares = logits.sigmoid() if problem == "multi_label_classification" else logits.softmax(0)
    top, indexes = shares.topk(min(_PREDICTIONS_SHOWN, len(shares)))
    return [Prediction(str(label(int(i))), float(p)) for p, i in zip(top, indexes, strict=True)]
