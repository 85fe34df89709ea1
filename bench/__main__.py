"""Races Tilework against other CPU runtimes in float32, or breaks one model down by kernel."""

import argparse
import json
import platform
import sys
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

import tilework
from bench import models, tables
from bench.breakdown import breakdown_section, profile
from bench.machine import Ceilings, describe_hardware, measure_ceilings
from bench.race import RaceError, race
from bench.runtimes import RUNTIMES

JSON_VERSION = 1


def at_least(least: int) -> Callable[[str], int]:
    def count(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return count


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add(
        "--models",
        nargs="+",
        default=list(models.MODELS),
        metavar="MODEL",
        help=f"timm:NAME, torchvision:NAME, or of the default set: {', '.join(models.MODELS)}",
    )
    add("--runtimes", nargs="+", default=list(RUNTIMES), choices=RUNTIMES, help="default: all")
    add("--batch", type=at_least(1), default=1, help="default: 1")
    add("--threads", type=at_least(1), help="of every runtime; default: as many as Tilework takes")
    add("--rounds", type=at_least(2), default=15, help="turns of each runtime; default: 15")
    add("--seconds", type=float, default=0.3, help="length of a turn; default: 0.3")
    add("--breakdown", metavar="MODEL", help="in place of the race, time each kernel of MODEL")
    add("--json", type=Path, metavar="FILE", help="also write all measurements to FILE")
    options = parser.parse_args()

    if not 0 <= options.seconds <= 60:
        parser.error("--seconds must be between 0 and 60")
    if options.json and not options.json.parent.is_dir():
        parser.error(f"--json: there is no folder {options.json.parent}")
    try:
        for name in [options.breakdown] if options.breakdown else options.models:
            models.check_name(name)
    except ValueError as error:
        parser.error(str(error))
    options.runtimes = ["tilework"] if options.breakdown else list(dict.fromkeys(options.runtimes))
    options.threads = options.threads or tilework.settings().threads
    return options


def describe_setting(options: argparse.Namespace, ceilings: Ceilings) -> dict[str, str]:
    versions = [f"Python {platform.python_version()}"]
    for name in dict.fromkeys([*(RUNTIMES[r].distribution for r in options.runtimes), "torch"]):
        version = tilework.__version__ if name == "tilework" else metadata.version(name)
        versions.append(f"{name} {version}")
    return {
        "Hardware": describe_hardware(),
        "Ceilings": f"{ceilings.flops / 1e9:.0f} GFLOP/s ({ceilings.isa}), "
        f"{ceilings.bytes / 1e9:.0f} GB/s read from memory",
        "Software": ", ".join(versions),
        "Setting": f"float32, batch {options.batch}, {options.threads} threads, "
        f"Tilework on {tilework.settings().isa}",
    }


def progress(subject: str, text: str) -> None:
    print(f"{subject}: {text}", file=sys.stderr, flush=True)


def run_races(options: argparse.Namespace, ceilings: Ceilings) -> dict[str, Any]:
    results: tables.Results = {}
    for name in options.models:
        results[name] = race(
            models.build(name, options.batch),
            options.runtimes,
            options.threads,
            options.rounds,
            options.seconds,
            partial(progress, name),
        )
    sections = [
        tables.speed_section(results, ceilings),
        tables.compile_section(results),
        tables.check_section(results),
    ]
    print("\n" + "\n\n".join(filter(None, sections)))
    return {
        model: {name: {**asdict(r), "median": r.median} for name, r in by_runtime.items()}
        for model, by_runtime in results.items()
    }


def run_breakdown(options: argparse.Namespace, ceilings: Ceilings) -> dict[str, Any]:
    steps = profile(models.build(options.breakdown, options.batch), options.threads, options.rounds)
    print("\n" + breakdown_section(steps, ceilings))
    return {options.breakdown: [asdict(step) for step in steps]}


def main() -> None:
    options = parse_arguments()
    torch.set_num_threads(options.threads)
    ceilings = measure_ceilings(options.threads)
    setting = describe_setting(options, ceilings)
    print("\n".join(f"- {name}: {text}" for name, text in setting.items()), flush=True)

    record = {"version": JSON_VERSION, "setting": setting, "ceilings": asdict(ceilings)}
    if options.breakdown:
        record["breakdown"] = run_breakdown(options, ceilings)
    else:
        record["races"] = run_races(options, ceilings)
    if options.json:
        draft = options.json.with_name(f"{options.json.name}.partial")
        draft.write_text(json.dumps(record, indent=2) + "\n")
        draft.replace(options.json)


if __name__ == "__main__":
    try:
        main()
    except (RaceError, ValueError, metadata.PackageNotFoundError) as error:
        sys.exit(f"bench: {error}")
