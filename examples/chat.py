"""Chats with a Hugging Face language model that runs in Tilework, through torch.compile."""

import argparse
import inspect
import sys
import time
from typing import Any

import torch
import transformers

import tilework
import torch_ttnn

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Printer:
    """A streamer for `generate`, which hands it the prompt and then each new token."""

    def __init__(self, tokenizer: Any) -> None:
        self._text = transformers.TextStreamer(tokenizer, True, skip_special_tokens=True)
        self._times: list[float] = []

    def put(self, tokens: torch.Tensor) -> None:
        self._times.append(time.perf_counter())
        self._text.put(tokens)

    def end(self) -> None:
        self._text.end()

    def speed(self) -> str:
        start, *times = self._times
        text = f"{len(times)} tokens; the first after {times[0] - start:.2f} s"
        # The second token may have waited for a compile.
        if len(times) > 2:
            text += f", then {(len(times) - 2) / (times[-1] - times[1]):.1f} tokens/s"
        return text


class Chat:
    def __init__(self, name: str, cache_length: int, answer_length: int) -> None:
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        self._model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        takes = inspect.signature(self._model.forward).parameters
        self._cache_keyword = "cache" if "cache" in takes else "past_key_values"  # by release
        self._model.forward = torch.compile(self._model.forward, backend=torch_ttnn.backend)
        config = self._model.config
        self._room = min(cache_length, getattr(config, "max_position_embeddings", cache_length))
        # A cache of fixed size keeps the shapes the same from token to token.
        self._cache = transformers.StaticCache(config, max_cache_len=self._room)
        self._answer_length = answer_length
        self.messages: list[dict[str, str]] = []

    def answer(self, question: str) -> None:
        """Print the answer as it comes. A turn that does not finish is forgotten."""
        messages = [*self.messages, {"role": "user", "content": question}]
        prompt = self._encode(messages)
        length = prompt["input_ids"].shape[1]
        if length >= self._room:
            print(
                f"The conversation has {length} tokens, but the cache holds {self._room}. "
                "Write less, start again with /new, or raise --cache.",
                file=sys.stderr,
            )
            return
        self._cache.reset()
        printer = Printer(self._tokenizer)
        tokens = self._model.generate(
            input_ids=prompt["input_ids"],
            attention_mask=prompt["attention_mask"],
            max_new_tokens=min(self._answer_length, self._room - length),
            do_sample=False,
            streamer=printer,
            **{self._cache_keyword: self._cache},
        )
        full = "; the cache is full" * (tokens.shape[1] == self._room)
        print(f"[{printer.speed()}{full}]", file=sys.stderr)
        text = self._tokenizer.decode(tokens[0, length:], skip_special_tokens=True)
        self.messages = [*messages, {"role": "assistant", "content": text}]

    def _encode(self, messages: list[dict[str, str]]) -> Any:
        if self._tokenizer.chat_template:
            return self._tokenizer.apply_chat_template(
                messages, add_generation_prompt=True, return_tensors="pt"
            )
        text = "\n".join(message["content"] for message in messages)
        return self._tokenizer(text, return_tensors="pt")


def converse(chat: Chat) -> None:
    print(
        "The first answers wait for PyTorch to trace the model. "
        "/new starts again, Ctrl-C stops an answer, Ctrl-D leaves.",
        file=sys.stderr,
    )
    while True:
        question = input("> ").strip()
        try:
            if question == "/new":
                chat.messages.clear()
            elif question:
                chat.answer(question)
        except KeyboardInterrupt:
            print("\n[stopped]", file=sys.stderr)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not positive")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default=DEFAULT_MODEL, help="an id or a folder")
    parser.add_argument("--cache", type=positive, default=1024, help="tokens in a conversation")
    parser.add_argument("--answer", type=positive, default=256, help="most tokens in an answer")
    arguments = parser.parse_args()
    torch.set_num_threads(tilework.settings().threads)
    transformers.logging.set_verbosity_error()
    try:
        chat = Chat(arguments.model, arguments.cache, arguments.answer)
    except (OSError, ValueError) as error:
        sys.exit(f"Cannot load {arguments.model}: {error}")
    try:
        converse(chat)
    except tilework.OutOfMemory as error:
        sys.exit(f"{arguments.model} does not fit the card (TILEWORK_CARD): {error}")


if __name__ == "__main__":
    try:
        main()
    except (EOFError, KeyboardInterrupt):
        print()
