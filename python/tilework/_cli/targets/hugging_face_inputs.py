"""Inputs for a Hugging Face model: real ones through its preprocessors, and made-up ones."""

import argparse
import functools
import inspect
import wave
from collections.abc import Callable
from typing import Any

import numpy
import torch

from tilework._cli import arrays
from tilework._cli.report import UsageError
from tilework._cli.targets.model import read_tensor

_LENGTH = 32
_DECODER_LENGTH = 8
_IMAGE_SIZE = 224
_SOUND_SAMPLES = 16000
_SOUNDS = ("input_features", "input_values")
# The inputs of which a model must take one for an option to mean anything.
_NEEDS = {
    "text": ("input_ids",),
    "length": ("input_ids",),
    "image": ("pixel_values",),
    "image_size": ("pixel_values",),
    "audio": _SOUNDS,
    "decoder_length": ("decoder_input_ids",),
}

Tensors = dict[str, torch.Tensor]


def from_pretrained(kind: Any, options: argparse.Namespace, **details: Any) -> Any:
    revision = {"revision": options.revision} if options.revision else {}
    return kind.from_pretrained(options.target, trust_remote_code=False, **revision, **details)


class Inputs:
    def __init__(self, network: Any, options: argparse.Namespace) -> None:
        self.options = options
        self._config = network.config
        self._title = type(network).__name__
        self._parameters = inspect.signature(network.forward).parameters
        self._makers: dict[str, Callable[[int], Tensors]] = {
            "input_ids": self._tokens,
            "pixel_values": self._pixels,
            "input_features": functools.partial(self._sound, "input_features"),
            "input_values": functools.partial(self._sound, "input_values"),
            "decoder_input_ids": self._decoder_tokens,
        }
        self._names = self._choose_names(network)

    def make(self) -> Tensors:
        options = self.options
        for option, names in _NEEDS.items():
            flag = "--" + option.replace("_", "-")
            if getattr(options, option) and not set(names) & set(self._names):
                raise UsageError(f"{flag} does not apply to {self._title}, {self._takes()}")
            if getattr(options, option) and options.inputs and option != "decoder_length":
                raise UsageError(f"{flag} cannot be combined with input files")
        if options.inputs:
            return self._from_files()
        real = options.text or options.image or options.audio or [None]
        tensors: Tensors = {}
        for name in self._names:
            tensors |= self._makers[name](options.batch or len(real))
        return tensors

    @functools.cached_property
    def tokenizer(self) -> Any:
        tokenizer = self._preprocessor("AutoTokenizer", "--text")
        # Without its files a tokenizer is made all the same, and knows only its special tokens.
        if len(tokenizer) <= len(tokenizer.all_special_ids):
            raise ValueError(f'--text needs a tokenizer, and "{self.options.target}" has none')
        return tokenizer

    def _choose_names(self, network: Any) -> list[str]:
        taken = [name for name in self._parameters if name in self._makers]
        main = network.main_input_name if network.main_input_name in taken else None
        if not taken or (main is None and taken[0] == "decoder_input_ids"):
            raise NotImplementedError(
                f"there are no sample inputs for {self._title}, which takes "
                f"{next(iter(self._parameters))}; give them in a function: FILE.py:FUNCTION"
            )
        names = [main or taken[0]]
        # A model that compares texts with images needs both. One that writes can do without images.
        if {"input_ids", "pixel_values"} <= set(taken):
            both = names == ["pixel_values"] or not network.can_generate()
            names = ["input_ids", "pixel_values"] if both else names
        return names + ["decoder_input_ids"] * ("decoder_input_ids" in taken)

    def _takes(self) -> str:
        return f"which takes {', '.join(self._names)}"

    def _from_files(self) -> Tensors:
        """The files stand for the first inputs. A mask or a decoder's tokens may be left out."""
        options, names = self.options, self._names.copy()
        if names[0] == "input_ids" and "attention_mask" in self._parameters:
            names.insert(1, "attention_mask")
        tensors = {
            name: read_tensor(
                path, torch.int64 if name.endswith(("ids", "mask")) else torch.float32, options.cast
            )
            for name, path in zip(names, options.inputs, strict=False)
        }
        missing = set(names) - tensors.keys() - {"attention_mask", "decoder_input_ids"}
        if missing or len(options.inputs) > len(names):
            raise UsageError(f"{self._title} takes these input files: {', '.join(names)}")
        first = tensors[names[0]]
        if first.ndim < 2 or (options.batch or len(first)) != len(first):
            batch = f"a batch of {options.batch}" if options.batch else "a batch"
            raise ValueError(
                f'"{options.inputs[0]}" has the shape {list(first.shape)}, not {batch}'
            )
        if "attention_mask" in names:
            tensors.setdefault("attention_mask", torch.ones_like(first))
        if "decoder_input_ids" in names and "decoder_input_ids" not in tensors:
            tensors |= self._decoder_tokens(len(first))
        elif options.decoder_length:
            raise UsageError("--decoder-length cannot be combined with a file of those tokens")
        return tensors

    def _setting(self, name: str, parts: tuple[str, ...], default: Any = None) -> Any:
        """From the first of the config's parts that has it, or else from the config itself."""
        configs = [getattr(self._config, part, None) for part in parts] + [self._config]
        values = (getattr(config, name, None) for config in configs)
        return next((value for value in values if value is not None), default)

    def _preprocessor(self, kind: str, flag: str) -> Any:
        import transformers

        try:
            return from_pretrained(getattr(transformers, kind), self.options)
        except (OSError, ValueError, ImportError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise ValueError(f"{flag} needs the model's {kind}: {cause}") from error

    def _known(self, tensors: Any) -> Tensors:
        return {name: tensor for name, tensor in tensors.items() if name in self._parameters}

    def _random_tokens(self, batch: int, length: int, parts: tuple[str, ...]) -> torch.Tensor:
        count = self._setting("vocab_size", parts, 256)
        return torch.randint(min(3, count - 1), count, (batch, length))  # low ids are special

    def _tokens(self, batch: int) -> Tensors:
        parts = ("text_config", "encoder")
        most = self._setting("max_position_embeddings", parts, 0)
        if self.options.text:
            tensors = self._tokenize(_repeated(self.options.text, batch))
        else:
            length = self.options.length or (min(_LENGTH, most // 2) if most > 1 else _LENGTH)
            _check_length(length, most)
            ids = self._random_tokens(batch, length, parts)
            # Classifiers with a decoder read the place of the last end token.
            end = self._setting("eos_token_id", parts)
            if isinstance(end, int) and end < self._setting("vocab_size", parts, 0):
                ids[ids == end] = max(end - 1, 0)
                ids[:, -1] = end
            tensors = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
        _check_length(tensors["input_ids"].shape[1], most)
        return self._known(tensors)

    def _tokenize(self, texts: list[str]) -> Tensors:
        tokenizer, length = self.tokenizer, self.options.length
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        padding = "max_length" if length else len(texts) > 1
        tensors = tokenizer(texts, padding=padding, max_length=length)
        count = max(map(len, tensors["input_ids"]))
        if count == 0 or count > (length or count):
            limit = f", and --length is {length}" if count else ""
            raise ValueError(f"the text has {count} tokens{limit}")
        return {
            name: torch.tensor(tensors[name])
            for name in ("input_ids", "attention_mask")
            if name in tensors
        }

    def _decoder_tokens(self, batch: int) -> Tensors:
        parts = ("decoder",)
        length = self.options.decoder_length or _DECODER_LENGTH
        _check_length(length, self._setting("max_target_positions", parts, 0))
        ids = self._random_tokens(batch, length, parts)
        start = self._setting("decoder_start_token_id", parts)
        if isinstance(start, int) and start < self._setting("vocab_size", parts, 0):
            ids[:, 0] = start
        return {"decoder_input_ids": ids}

    def _pixels(self, batch: int) -> Tensors:
        parts, side = ("vision_config", "encoder"), self.options.image_size
        if self.options.image:
            processor = self._preprocessor("AutoImageProcessor", "--image")
            from PIL import Image

            if side:
                raise UsageError(
                    "--image-size cannot be combined with --image, which the model sizes"
                )
            images = [Image.open(path).convert("RGB") for path in self.options.image]
            return self._known(processor(_repeated(images, batch), return_tensors="pt"))
        size = side or self._setting("image_size", parts, _IMAGE_SIZE)
        sides = (size, size) if isinstance(size, int) else tuple(size)
        frames = [count] if (count := self._setting("num_frames", parts)) else []
        channels = self._setting("num_channels", parts, 3)
        return {"pixel_values": torch.randn(batch, *frames, channels, *sides)}

    def _sound(self, name: str, batch: int) -> Tensors:
        if self.options.audio:
            extractor = self._preprocessor("AutoFeatureExtractor", "--audio")
            rate = extractor.sampling_rate
            sounds = _repeated([_read_wave(path, rate) for path in self.options.audio], batch)
            uneven = {"padding": True} if name == "input_values" else {}
            return self._known(extractor(sounds, sampling_rate=rate, return_tensors="pt", **uneven))
        return {name: torch.randn(batch, *self._sound_shape(name))}

    def _sound_shape(self, name: str) -> tuple[int, ...]:
        parts = ("encoder", "encoder_config", "audio_config")
        bins = self._setting("num_mel_bins", parts)
        if name == "input_values":  # a spectrogram of a fixed length, or else a waveform
            return (self._setting("max_length", parts), bins) if bins else (_SOUND_SAMPLES,)
        positions = self._setting("max_source_positions", parts)
        if bins and positions:  # a convolution halves the frames first
            return bins, 2 * positions
        extractor = self._preprocessor("AutoFeatureExtractor", f"A sample of {name}")
        noise = torch.randn(_SOUND_SAMPLES).numpy()
        features = extractor(noise, sampling_rate=extractor.sampling_rate, return_tensors="pt")
        return tuple(features[name].shape[1:])


def _check_length(length: int, most: int) -> None:
    if length > most > 0:
        raise ValueError(f"{length} tokens are past the model's limit of {most}")


def _repeated(items: list[Any], batch: int) -> list[Any]:
    if batch % len(items):
        raise UsageError(f"a batch of {batch} cannot be made by repeating {len(items)} inputs")
    return items * (batch // len(items))


def _read_wave(path: str, rate: int) -> arrays.Array:
    try:
        with wave.open(path) as file:
            facts, frames = file.getparams(), file.readframes(file.getnframes())
    except (wave.Error, EOFError) as error:
        raise ValueError(f'Cannot read "{path}" as a WAV file: {error}') from None
    if (facts.sampwidth, facts.framerate) != (2, rate):
        raise ValueError(
            f'"{path}" has {8 * facts.sampwidth}-bit samples at {facts.framerate} Hz; '
            f"the model needs 16-bit ones at {rate} Hz"
        )
    samples = numpy.frombuffer(frames, "<i2").reshape(-1, facts.nchannels)
    return numpy.asarray(samples.mean(1) / 2**15, numpy.float32)
