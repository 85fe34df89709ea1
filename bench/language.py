"""A small Llama-type model with bfloat8_b weights, beside llama.cpp with Q8_0."""

import inspect
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import torch
from torch import nn

import forge
from bench import llama_cpp
from bench.race import Result
from bench.tables import milliseconds, table
from bench.worker import median_call

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOKENS = 128  # in a prompt, and in an answer
CONTEXT, CHUNKS = 512, 8  # of the perplexity
MOST_ROUNDS = 7

Forward = Callable[..., torch.Tensor]


class LayerCache(nn.Module):
    """The keys and values of one layer, as buffers, which a program updates in place."""

    keys: torch.Tensor
    values: torch.Tensor

    def __init__(self, config: Any, length: int) -> None:
        super().__init__()
        shape = 1, config.num_key_value_heads, length, config.head_dim
        self.register_buffer("keys", torch.zeros(shape))
        self.register_buffer("values", torch.zeros(shape))


class CacheWriter:
    """What Hugging Face's attention asks of a cache."""

    def __init__(self, cache: Any, positions: torch.Tensor) -> None:
        self._cache, self._positions = cache, positions

    def update(
        self, keys: torch.Tensor, values: torch.Tensor, *_: object, **__: object
    ) -> tuple[Any, Any]:
        return (
            self._cache.keys.index_copy_(2, self._positions, keys),
            self._cache.values.index_copy_(2, self._positions, values),
        )


class Decoder(nn.Module):
    """Tokens and their positions in; the logits of the last `scored` of them out."""

    def __init__(self, model: Any, length: int, scored: int) -> None:
        super().__init__()
        self.body, self.head = model.model, model.lm_head
        self.caches = nn.ModuleList(LayerCache(model.config, length) for _ in self.body.layers)
        self.length, self.scored = length, scored
        takes = inspect.signature(self.body.layers[0].forward).parameters
        self.cache_keyword = "cache" if "cache" in takes else "past_key_values"  # by release

    def forward(self, tokens: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
        hidden = self.body.embed_tokens(tokens[None])
        angles = self.body.rotary_emb(hidden, positions[None])
        seen = torch.arange(self.length) <= positions[:, None]
        for layer, cache in zip(self.body.layers, self.caches, strict=True):
            hidden = layer(
                hidden,
                attention_mask=seen[None, None],
                position_embeddings=angles,
                **{self.cache_keyword: CacheWriter(cache, positions)},
            )
        logits: torch.Tensor = self.head(self.body.norm(hidden[0, -self.scored :]))
        return logits


def in_bfloat8(decoder: Decoder, tokens: int) -> Forward:
    config = forge.CompilerConfig(default_df_override=forge.DataFormat.Bfp8_b)
    samples = [torch.zeros(tokens, dtype=torch.int64), torch.arange(tokens)]
    compiled = forge.compile(decoder.eval(), samples, compiler_cfg=config)
    return lambda *inputs: compiled(*inputs)[0]


def perplexity(forward: Forward, tokens: torch.Tensor) -> float:
    """As llama.cpp has it: over the second half of each chunk."""
    losses = [
        nn.functional.cross_entropy(
            forward(chunk, torch.arange(CONTEXT))[:-1].float(), chunk[CONTEXT // 2 + 1 :]
        )
        for chunk in tokens[: CHUNKS * CONTEXT].split(CONTEXT)
    ]
    return float(torch.stack(losses).mean().exp())


def seconds_per_token(step: Forward, tokens: torch.Tensor) -> float:
    pairs = list(zip(tokens[:TOKENS].split(1), torch.arange(TOKENS).split(1), strict=True))
    start = time.perf_counter()
    for token, position in pairs:
        step(token, position)
    return (time.perf_counter() - start) / TOKENS


def race(
    model: Any, tokens: torch.Tensor, peer: Path, threads: int, rounds: int
) -> dict[str, Result]:
    read, step = (in_bfloat8(Decoder(model, TOKENS, 1), count) for count in (TOKENS, 1))
    names = "prompt", "token", "peer prompt", "peer token"
    results = {name: Result(name, {}) for name in names}
    for _ in range(rounds):
        prompt = median_call(lambda: read(tokens[:TOKENS], torch.arange(TOKENS)), 0)
        ours = prompt, seconds_per_token(step, tokens)
        *theirs, results["peer token"].variant = llama_cpp.time_once(peer, threads, TOKENS)
        for result, seconds in zip(results.values(), (*ours, *theirs), strict=True):
            result.rounds.append(seconds)
    return results


def section(results: dict[str, Result], ours: float, theirs: float, exact: float) -> str:
    prompt, token, peer_prompt, peer_token = results.values()
    peer = f"llama.cpp ({peer_token.variant}), Q8_0"
    gains = [f"{b.median / a.median:.2f}x" for a, b in ((token, peer_token), (prompt, peer_prompt))]
    rows = [
        ["Tilework, bfloat8_b", milliseconds(token), milliseconds(prompt), f"{ours:.3f}"],
        [peer, milliseconds(peer_token), milliseconds(peer_prompt), f"{theirs:.3f}"],
        ["Speed over llama.cpp", *gains, ""],
        ["PyTorch, float32", "", "", f"{exact:.3f}"],
    ]
    header = ["", "A new token", f"A prompt of {TOKENS}", "Perplexity"]
    return f"{MODEL}, in milliseconds.\n\n{table(header, rows)}"


@torch.no_grad()
def measure(threads: int, rounds: int) -> tuple[str, dict[str, Result]]:
    import transformers

    if not llama_cpp.is_installed():
        missing = ", ".join(llama_cpp.PROGRAMS)
        return f"The language model was left out: it needs {missing} on the PATH.", {}
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32).eval()
    # English that every machine has: Python's own help, with its layout taken out.
    text = " ".join(topics["execmodel"].split() + topics["types"].split())
    tokens = torch.tensor(tokenizer(text, verbose=False).input_ids)
    with tempfile.TemporaryDirectory(prefix="bench") as folder:
        peer, text_file = llama_cpp.write_q8_0(model, tokenizer, Path(folder)), Path(folder, "text")
        text_file.write_text(text, encoding="utf-8")
        results = race(model, tokens, peer, threads, min(rounds, MOST_ROUNDS))
        theirs = llama_cpp.perplexity(peer, text_file, threads, CONTEXT, CHUNKS)
    scorer = Decoder(model, CONTEXT, CONTEXT // 2)
    exact, ours = perplexity(scorer, tokens), perplexity(in_bfloat8(scorer, CONTEXT), tokens)
    results["token"].facts |= {"perplexity": ours, "float32 perplexity": exact}
    results["peer token"].facts["perplexity"] = theirs
    return section(results, ours, theirs, exact), results
