"""llama.cpp as a peer: a Hugging Face Llama in its file format, and its own measuring programs."""

import json
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

import torch

PROGRAMS = ("llama-quantize", "llama-bench", "llama-perplexity")


def is_installed() -> bool:
    return all(map(shutil.which, PROGRAMS))


def _run(*command: object) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if done.returncode:
        raise ValueError(f"{command[0]} failed:\n{done.stderr[-2000:]}")
    return done


def _interleave_halves(weight: torch.Tensor, heads: int) -> torch.Tensor:
    """Its rotation pairs neighbouring channels, where Hugging Face's pairs the two halves."""
    return weight.reshape(heads, 2, -1, weight.shape[1]).transpose(1, 2).reshape(weight.shape)


def _add_vocabulary(writer: Any, tokenizer: Any) -> None:
    import gguf

    pieces = json.loads(tokenizer.backend_tokenizer.to_str())["model"]
    tokens = tokenizer.convert_ids_to_tokens(range(len(tokenizer)))
    kinds = gguf.TokenType.NORMAL, gguf.TokenType.CONTROL
    added = set(tokenizer.added_tokens_decoder)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([kinds[index in added] for index in range(len(tokens))])
    writer.add_token_merges([" ".join(pair) for pair in pieces["merges"]])
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(False)


def write_q8_0(model: Any, tokenizer: Any, folder: Path) -> Path:
    import gguf

    config, exact, quantized = model.config, folder / "f32.gguf", folder / "q8_0.gguf"
    writer = gguf.GGUFWriter(exact, "llama")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    _add_vocabulary(writer, tokenizer)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    heads = {"q_proj": config.num_attention_heads, "k_proj": config.num_key_value_heads}
    for name, weight in model.named_parameters():
        count = heads.get(name.split(".")[-2])
        values = _interleave_halves(weight, count) if count else weight
        writer.add_tensor(names.get_name(name, (".weight",)), values.detach().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    _run("llama-quantize", exact, quantized, "Q8_0")
    return quantized


def time_once(path: Path, threads: int, tokens: int) -> tuple[float, float, str]:
    """Seconds for a prompt and for a new token, each with the faster attention; and the build."""
    sizes = "-p", tokens, "-n", tokens, "-t", threads
    command = "llama-bench", "-m", path, *sizes, "-r", 1, "-fa", "0,1", "-o", "json"
    tests = json.loads(_run(*command).stdout)
    prompt = min(test["avg_ns"] for test in tests if test["n_prompt"]) / 1e9
    token = min(test["avg_ns"] for test in tests if test["n_gen"]) / 1e9 / tokens
    return prompt, token, f"build {tests[0]['build_number']}"


def perplexity(path: Path, text: Path, threads: int, context: int, chunks: int) -> float:
    sizes = "-c", context, "--chunks", chunks, "-t", threads
    done = _run("llama-perplexity", "-m", path, "-f", text, *sizes)
    (value,) = re.findall(r"Final estimate: PPL = ([\d.]+)", done.stdout + done.stderr)
    return float(value)
