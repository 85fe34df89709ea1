"""Compiles many architectures with small random weights, and compares them with PyTorch."""

import argparse
import multiprocessing
import sys
import warnings
from collections import Counter
from multiprocessing.connection import Connection

import torch

from bench.sweep.architectures import ARCHITECTURES, LIBRARIES
from bench.sweep.trial import FAILS, MATCHES, Verdict, try_architecture

TARGET = 0.95
SECONDS_FOR_ONE = 600


def _report(architecture: str, sender: Connection) -> None:
    torch.set_num_threads(1)  # OpenMP's team does not survive a fork
    warnings.simplefilter("ignore")
    sender.send(try_architecture(architecture))


def try_in_own_process(architecture: str) -> Verdict:
    """So that a crash or a hang is one failure, not the end of the sweep."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("fork").Process(
        target=_report, args=(architecture, sender)
    )
    process.start()
    sender.close()
    try:
        if not receiver.poll(SECONDS_FOR_ONE):
            return Verdict(architecture, FAILS, reason=f"no result in {SECONDS_FOR_ONE} s")
        verdict: Verdict = receiver.recv()
        return verdict
    except EOFError:
        return Verdict(architecture, FAILS, reason="its process died")
    finally:
        process.kill()
        process.join()


def row(verdict: Verdict) -> str:
    error = "" if verdict.error is None else f"{verdict.error:.0e}"
    steps = "" if verdict.estimated_steps is None else verdict.estimated_steps
    result = verdict.outcome + f": {verdict.reason}".replace("|", "/") * bool(verdict.reason)
    return f"| {verdict.architecture} | {result} | {error} | {steps} |"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.sweep", description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        default=ARCHITECTURES,
        metavar="LIBRARY[:NAME]",
        help=f"from {', '.join(LIBRARIES)}; default: all {len(ARCHITECTURES)} of the list",
    )
    names = []
    for name in parser.parse_args().names:
        if name.partition(":")[0] not in LIBRARIES:
            parser.error(f"{name!r} names none of the libraries {', '.join(LIBRARIES)}")
        names += [name] if ":" in name else [a for a in ARCHITECTURES if a.startswith(f"{name}:")]

    # Imported once, not by each process.
    __import__("torch.export._trace")
    __import__("transformers.modeling_utils")
    print("| Architecture | Result | Error | Estimate steps |\n|---|---|--:|--:|", flush=True)
    outcomes: Counter[str] = Counter()
    for name in names:
        verdict = try_in_own_process(name)
        outcomes[verdict.outcome] += 1
        print(row(verdict), flush=True)
    accepted = outcomes[MATCHES] + outcomes[FAILS]
    print(f"\n{outcomes[MATCHES]} of the {accepted} that torch.export accepts match PyTorch.")
    return 0 if accepted and outcomes[MATCHES] >= TARGET * accepted else 1


if __name__ == "__main__":
    sys.exit(main())
