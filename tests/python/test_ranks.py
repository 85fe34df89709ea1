"""Meshes across the ranks of a real MPI."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers

from examples import llama_mesh

PROGRAMS = Path(__file__).with_name("rank_programs.py")
MPIRUN = os.environ.get("TILEWORK_TEST_MPIRUN", "mpirun")
needs_mpi = pytest.mark.skipif(not shutil.which(MPIRUN), reason="needs Open MPI or MPICH")

ENVIRONMENT = {
    "TILEWORK_CARD": "t3k",
    "PYTHONPATH": os.pathsep.join([str(PROGRAMS.parents[2]), os.environ.get("PYTHONPATH", "")]),
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_plm_rsh_agent": "false",  # all ranks are on this machine, which may have no ssh
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
}


def run(ranks, *arguments, **environment):
    launcher = [MPIRUN, "-n", str(ranks)] if ranks > 1 else []
    return subprocess.run(
        [*launcher, sys.executable, PROGRAMS, *arguments],
        env=os.environ | ENVIRONMENT | environment,
        capture_output=True,
        text=True,
        timeout=600,
    )


def lines_of(ranks, *arguments):
    done = run(ranks, *arguments)
    assert done.returncode == 0, done.stderr
    return sorted(line.split() for line in done.stdout.splitlines())


@needs_mpi
@pytest.mark.parametrize("ranks", [2, 4])
def test_ranks_hold_their_own_chips_and_get_the_same_bits(ranks):
    ((digest, *chips),) = lines_of(1, "collectives")
    share = len(chips) // ranks
    expected = [[digest, *chips[rank * share :][:share]] for rank in range(ranks)]
    assert lines_of(ranks, "collectives") == expected


@needs_mpi
@pytest.mark.parametrize(
    ("fault", "phrases"),
    [
        ("disagrees", ["the ranks disagree", "dim=2", "dim=1", "rank_programs.py:"]),
        ("raises", ["ZeroDivisionError", "rank 1 has ended"]),
        ("returns", ["rank 1 has ended"]),
        ("dies", ["signal 9"]),
        ("stalls", ["rank 0 waited 3 s", "ttnn.all_gather"]),
    ],
)
def test_a_fault_of_one_rank_ends_all(fault, phrases):
    done = run(2, "fails", fault, TILEWORK_MPI_TIMEOUT="3" if fault == "stalls" else "100")
    assert done.returncode != 0
    assert "went on" not in done.stdout.splitlines()
    for phrase in phrases:
        assert phrase in done.stdout + done.stderr


def test_a_missing_library_is_named():
    done = run(1, "collectives", OMPI_COMM_WORLD_SIZE="2", TILEWORK_MPI_LIBRARY="libnone.so")
    assert "MPI cannot be loaded (libnone.so" in done.stderr


@pytest.fixture
def llama(tmp_path):
    """Its heads, MLP and vocabulary do not divide by eight chips."""
    sizes = {"hidden_size": 288, "intermediate_size": 200, "vocab_size": 300}
    heads = {"num_attention_heads": 9, "num_key_value_heads": 3, "head_dim": 32}
    config = transformers.LlamaConfig(num_hidden_layers=2, initializer_range=0.08, **sizes, **heads)
    reference = transformers.LlamaForCausalLM(config).bfloat16()
    reference.save_pretrained(tmp_path)
    return reference.float(), tmp_path


@torch.no_grad()
def test_the_example_follows_hugging_face(mesh, llama):
    reference, folder = llama
    model, tokens = llama_mesh.Llama(mesh, llama_mesh.Checkpoint(folder), 64), list(range(5, 48))
    logits = [model.logits(tokens[:40], 0), *(model.logits([tokens[i]], i) for i in (40, 41, 42))]
    expected = reference(torch.tensor([tokens])).logits[0, 39:]
    bound = 0.04 * expected.abs().max().item()
    torch.testing.assert_close(torch.stack(logits).float(), expected, rtol=0, atol=bound)


@needs_mpi
def test_the_example_gives_the_same_tokens_on_two_ranks(mesh, llama):
    model = llama_mesh.Llama(mesh, llama_mesh.Checkpoint(llama[1]), 64)
    tokens = [str(token) for token in model.generate(range(5, 45), 6)]
    assert lines_of(2, "models", llama[1]) == [tokens, tokens]
