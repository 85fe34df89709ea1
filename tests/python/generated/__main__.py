"""The long mode: many more seeds than the tests run. `make test-long` calls it."""

import argparse
import collections
import faulthandler
import multiprocessing
import sys
import traceback

import torch

from generated.chains import check_chain
from generated.graphs import check_graph

CHECKS = {"chains": check_chain, "graphs": check_graph}


def run_seeds(check, current, end, failures):
    counts = collections.Counter()
    while current.value < end:
        try:
            check(current.value, counts)
        except Exception:
            failures.value += 1
            print(f"Seed {current.value} failed:\n{traceback.format_exc()}", flush=True)
        current.value += 1
    print(", ".join(f"{name}: {count}" for name, count in sorted(counts.items())), flush=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m generated", description=__doc__)
    parser.add_argument("kind", choices=CHECKS)
    parser.add_argument("count", type=int)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    args = parser.parse_args()
    faulthandler.enable()
    torch.set_num_threads(1)

    # In a child, so that a crash costs one seed and is reported with it.
    context = multiprocessing.get_context("fork")
    current, failures = context.RawValue("q", args.first), context.RawValue("q", 0)
    end = args.first + args.count
    while current.value < end:
        child = context.Process(target=run_seeds, args=(CHECKS[args.kind], current, end, failures))
        child.start()
        child.join()
        if current.value < end:
            print(f"Seed {current.value} crashed with exit code {child.exitcode}", flush=True)
            failures.value += 1
            current.value += 1
    print(f"{args.count} {args.kind} from seed {args.first}: {failures.value} failed")
    return 1 if failures.value else 0


sys.exit(main())
