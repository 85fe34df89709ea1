"""Runs a Llama-type model of Hugging Face in ttnn, tensor-parallel over a mesh of chips.

    python examples/llama_mesh.py "Why is the sky blue?"
    mpirun -n 2 python examples/llama_mesh.py "Why is the sky blue?"

Each chip has some heads of attention and some columns of each MLP. The activations between them
are replicated, and one all-reduce ends each half of a layer.
"""

import argparse
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import huggingface_hub
import safetensors
import torch
import transformers
from transformers.models.llama.modeling_llama import LlamaRotaryEmbedding

import ttnn

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TILE = ttnn.TILE_SIZE

# Their ops are made at run time, so only an installed wheel has types for them.
experimental: Any = ttnn.experimental
transformer: Any = ttnn.transformer


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def padded(values: torch.Tensor, dim: int, multiple: int) -> torch.Tensor:
    shape = list(values.shape)
    shape[dim] = round_up(shape[dim], multiple) - shape[dim]
    return torch.cat([values, values.new_zeros(shape)], dim) if shape[dim] else values


class Checkpoint:
    """Reads one weight at a time, so that no rank ever holds the whole model."""

    def __init__(self, model: str) -> None:
        self.folder = Path(model)
        if not self.folder.is_dir():
            wanted = ["*.json", "*.txt", "*.jinja", "model*.safetensors"]
            self.folder = Path(huggingface_hub.snapshot_download(model, allow_patterns=wanted))
        self.config: Any = transformers.AutoConfig.from_pretrained(self.folder)
        self._files: dict[str, Path] = {}
        for path in self.folder.glob("*.safetensors"):
            file: Any = safetensors.safe_open(path, "pt")
            self._files |= dict.fromkeys(file.keys(), path)
        if self.config.model_type != "llama" or self.config.hidden_act != "silu":
            raise ValueError(f"{model} is a {self.config.model_type}, not a Llama with SiLU")
        if not self._files or any(name.endswith(".bias") for name in self._files):
            raise ValueError(f"{model} must have .safetensors weights, and no biases")

    def __contains__(self, name: str) -> bool:
        return f"{name}.weight" in self._files

    def __getitem__(self, name: str) -> torch.Tensor:
        with safetensors.safe_open(self._files[f"{name}.weight"], "pt") as file:
            weight: torch.Tensor = file.get_tensor(f"{name}.weight")
        return weight


class Heads:
    """Deals the heads to the chips, with heads of zeros where they do not come out even.

    With more chips than heads of keys, several chips have the same one and share its queries.
    """

    def __init__(self, config: Any, chips: int) -> None:
        self._chips, self._total_keys = chips, config.num_key_value_heads
        self._copies = max(1, chips // self._total_keys)
        group = config.num_attention_heads // self._total_keys
        self.size = config.head_dim
        self.keys = round_up(self._total_keys * self._copies, chips) // chips  # on one chip
        self.queries = self.keys * round_up(group, self._copies) // self._copies

    def of_queries(self, weight: torch.Tensor) -> torch.Tensor:
        """[heads x size, hidden] to [chips, heads of one chip, size, hidden]."""
        groups = padded(weight.unflatten(0, (self._total_keys, -1, self.size)), 1, self._copies)
        heads = padded(groups.flatten(0, 1), 0, self._chips * self.queries)
        return torch.unflatten(heads, 0, (self._chips, self.queries))

    def of_keys(self, weight: torch.Tensor) -> torch.Tensor:
        heads = weight.unflatten(0, (-1, self.size)).repeat_interleave(self._copies, 0)
        return torch.unflatten(padded(heads, 0, self._chips), 0, (self._chips, self.keys))


def in_pairs(values: torch.Tensor, dim: int) -> torch.Tensor:
    """Hugging Face turns the two halves of a head against each other, and TT-NN neighbours."""
    return torch.unflatten(values, dim, (2, -1)).transpose(dim, dim + 1).flatten(dim, dim + 1)


class Chips:
    """A mesh, or for comparison one chip, on which the collectives have nothing to do."""

    def __init__(self, mesh: ttnn.MeshDevice) -> None:
        self.mesh, self.count = mesh, mesh.get_num_devices()

    def put(self, values: torch.Tensor, split: int | None = None, **options: Any) -> ttnn.Tensor:
        mapper: ttnn.TensorToMesh = ttnn.ReplicateTensorToMesh(self.mesh)
        if split is not None:
            mapper = ttnn.ShardTensorToMesh(self.mesh, split)
        options = {"dtype": ttnn.bfloat16, "layout": ttnn.TILE_LAYOUT} | options
        return ttnn.from_torch(values, device=self.mesh, mesh_mapper=mapper, **options)

    def put_by_outputs(self, weight: torch.Tensor) -> ttnn.Tensor:
        return self.put(padded(weight, 0, self.count * TILE).T, split=1)

    def put_by_inputs(self, weight: torch.Tensor) -> ttnn.Tensor:
        return self.put(padded(weight, 1, self.count * TILE).T, split=0)

    def total(self, parts: ttnn.Tensor) -> ttnn.Tensor:
        return ttnn.all_reduce(parts) if self.count > 1 else parts

    def joined(self, parts: ttnn.Tensor) -> ttnn.Tensor:
        return ttnn.all_gather(parts, dim=-1) if self.count > 1 else parts


class Layer:
    def __init__(self, chips: Chips, weights: Checkpoint, index: int, length: int) -> None:
        def read(name: str) -> torch.Tensor:
            return weights[f"model.layers.{index}.{name}"]

        self._chips, self._epsilon = chips, weights.config.rms_norm_eps
        self._heads = heads = Heads(weights.config, chips.count)
        queries = in_pairs(heads.of_queries(read("self_attn.q_proj")), 2)
        keys = in_pairs(heads.of_keys(read("self_attn.k_proj")), 2)
        values = heads.of_keys(read("self_attn.v_proj"))
        self._qkv = chips.put_by_outputs(torch.cat([queries, keys, values], 1).flatten(0, 2))
        self._out = chips.put_by_inputs(
            heads.of_queries(read("self_attn.o_proj").T).flatten(0, 2).T
        )
        self._gate = chips.put_by_outputs(read("mlp.gate_proj"))
        self._up = chips.put_by_outputs(read("mlp.up_proj"))
        self._down = chips.put_by_inputs(read("mlp.down_proj"))
        self._attention_norm = chips.put(read("input_layernorm")[None])
        self._mlp_norm = chips.put(read("post_attention_layernorm")[None])
        self._caches = [chips.put(torch.zeros(1, heads.keys, length, heads.size)) for _ in "kv"]

    def __call__(self, x: ttnn.Tensor, angles: Sequence[ttnn.Tensor], start: int) -> ttnn.Tensor:
        normed = ttnn.rms_norm(x, epsilon=self._epsilon, weight=self._attention_norm)
        q, k, v = experimental.nlp_create_qkv_heads(
            ttnn.linear(normed, self._qkv),
            num_heads=self._heads.queries,
            num_kv_heads=self._heads.keys,
            transpose_k_heads=False,
        )
        q, k = (experimental.rotary_embedding_llama(each, *angles) for each in (q, k))
        attended = self._decode(q, k, v, start) if start else self._prefill(q, k, v)
        x = x + self._chips.total(ttnn.linear(attended, self._out))

        normed = ttnn.rms_norm(x, epsilon=self._epsilon, weight=self._mlp_norm)
        hidden = ttnn.linear(normed, self._gate, activation="silu") * ttnn.linear(normed, self._up)
        return x + self._chips.total(ttnn.linear(hidden, self._down))

    def _prefill(self, q: ttnn.Tensor, k: ttnn.Tensor, v: ttnn.Tensor) -> ttnn.Tensor:
        for cache, heads in zip(self._caches, (k, v), strict=True):
            ttnn.fill_cache(cache, heads, 0)
        attended = transformer.scaled_dot_product_attention(q, k, v, is_causal=True)
        rows: ttnn.Tensor = experimental.nlp_concat_heads(attended)
        return rows

    def _decode(self, q: ttnn.Tensor, k: ttnn.Tensor, v: ttnn.Tensor, start: int) -> ttnn.Tensor:
        for cache, heads in zip(self._caches, (k, v), strict=True):
            ttnn.update_cache(cache, heads, start)
        attended = transformer.scaled_dot_product_attention_decode(
            ttnn.transpose(q, 1, 2), *self._caches, cur_pos=[start]
        )
        row: ttnn.Tensor = experimental.nlp_concat_heads(ttnn.transpose(attended, 1, 2))
        return row


class Llama:
    """Holds a prompt and its answer of `length` tokens together."""

    def __init__(self, mesh: ttnn.MeshDevice, weights: Checkpoint, length: int) -> None:
        self._chips = chips = Chips(mesh)
        self._config, self._length = weights.config, round_up(length, 4 * TILE)
        embedding = weights["model.embed_tokens"]
        self._embedding = chips.put(embedding, split=1, layout=ttnn.ROW_MAJOR_LAYOUT)
        is_tied = "lm_head" not in weights
        self._head = chips.put_by_outputs(embedding if is_tied else weights["lm_head"])
        self._norm = chips.put(weights["model.norm"][None])
        indexes = range(self._config.num_hidden_layers)
        self._layers = [Layer(chips, weights, index, self._length) for index in indexes]

        positions = torch.arange(self._length)[None]
        tables = LlamaRotaryEmbedding(self._config)(torch.empty(0), positions)
        self._tables = [in_pairs(table, 2)[None] for table in tables]
        turn = torch.block_diag(*[torch.tensor([[0.0, 1.0], [-1.0, 0.0]])] * (TILE // 2))
        self._turn = chips.put(turn[None, None])

    def logits(self, tokens: Sequence[int], start: int) -> torch.Tensor:
        """Those after the whole prompt, or after the one token at the position `start`."""
        chips, count = self._chips, len(tokens)
        ids = padded(torch.tensor([tokens], dtype=torch.int32), 1, 1 if start else TILE)
        rows = slice(start, start + ids.shape[1])
        angles = [*(chips.put(table[:, :, rows]) for table in self._tables), self._turn]
        on_chips = chips.put(ids, dtype=ttnn.uint32, layout=ttnn.ROW_MAJOR_LAYOUT)
        x = chips.joined(ttnn.embedding(on_chips, self._embedding))
        x = ttnn.to_layout(ttnn.unsqueeze_to_4D(x), ttnn.TILE_LAYOUT)
        for layer in self._layers:
            x = layer(x, angles, start)
        last = x[:, :, count - 1 : count, :]
        last = ttnn.rms_norm(last, epsilon=self._config.rms_norm_eps, weight=self._norm)
        composer = ttnn.ConcatMeshToTensor(chips.mesh, dim=-1)
        logits: torch.Tensor = ttnn.to_torch(ttnn.linear(last, self._head), mesh_composer=composer)
        return logits.flatten()[: self._config.vocab_size]

    def generate(self, prompt: Sequence[int], count: int) -> Iterator[int]:
        """The likeliest token, again and again."""
        tokens, start = prompt, 0
        for _ in range(count):
            token = int(self.logits(tokens, start).argmax())
            yield token
            tokens, start = [token], start + len(tokens)


def open_chips(count: int) -> ttnn.MeshDevice:
    os.environ.setdefault("TILEWORK_CARD", "t3k" if count <= 8 else "galaxy")
    ttnn.set_fabric_config(ttnn.FabricConfig.FABRIC_1D)
    return ttnn.open_mesh_device(ttnn.MeshShape(1, count))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("question", nargs="?", default="Why is the sky blue?")
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a name on the hub, or a folder")
    parser.add_argument("--chips", type=int, default=8)
    parser.add_argument("--tokens", type=int, default=48, help="the longest answer")
    options = parser.parse_args()
    try:
        mesh = open_chips(options.chips)
        weights = Checkpoint(options.model)
    except (OSError, RuntimeError, ValueError) as error:
        sys.exit(f"Cannot start: {error}")

    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(weights.folder)
    text = options.question
    if tokenizer.chat_template:
        chat = [{"role": "user", "content": text}]
        text = tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
    prompt = tokenizer.encode(text, add_special_tokens=not tokenizer.chat_template)
    answer = []
    for token in Llama(mesh, weights, len(prompt) + options.tokens).generate(
        prompt, options.tokens
    ):
        if token == tokenizer.eos_token_id:
            break
        answer.append(token)
    if ttnn.distributed_context_get_rank() == 0:
        print(tokenizer.decode(answer))
        print(f"Tokens: {answer}")
    ttnn.close_mesh_device(mesh)


if __name__ == "__main__":
    main()
