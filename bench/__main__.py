"""Measures Tilework beside other CPU runtimes, or breaks one model down by kernel."""

import argparse
import json
import platform
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import quote

import torch

import tilework
from bench import chart, language, memory, models, tables, threads, ttnn_resnet
from bench.breakdown import breakdown_section, profile
from bench.case_files import CaseFiles
from bench.machine import Ceilings, describe_hardware, measure_ceilings
from bench.race import RaceError, race
from bench.runtimes import RUNTIMES

JSON_VERSION = 1
PARTS = ("race", "memory", "threads", "language", "ttnn")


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
    add("--parts", nargs="+", default=PARTS, choices=PARTS, help="default: all")
    add("--runtimes", nargs="+", default=list(RUNTIMES), choices=RUNTIMES, help="default: all")
    add("--batch", type=at_least(1), default=1, help="default: 1")
    add("--threads", type=at_least(1), help="of every runtime; default: as many as Tilework takes")
    add("--rounds", type=at_least(2), default=15, help="turns of each runtime; default: 15")
    add("--seconds", type=float, default=0.3, help="length of a turn; default: 0.3")
    add("--tt-metal", type=Path, metavar="CHECKOUT", help="holds the model of the ttnn part")
    add("--keep", type=Path, metavar="FOLDER", help="keep the peers' compiled models for next time")
    add("--chart", type=Path, metavar="FILE", help="also draw the race, as SVG")
    add("--breakdown", metavar="MODEL", help="in place of all parts, time each kernel of MODEL")
    add("--json", type=Path, metavar="FILE", help="also write all measurements to FILE")
    options = parser.parse_args()

    if not 0 <= options.seconds <= 60:
        parser.error("--seconds must be between 0 and 60")
    for path in filter(None, (options.json, options.chart)):
        if not path.parent.is_dir():
            parser.error(f"there is no folder {path.parent}")
    if options.tt_metal and not (options.tt_metal / "models").is_dir():
        parser.error(f"--tt-metal: {options.tt_metal} has no folder of models")
    if "memory" in options.parts and "race" not in options.parts:
        parser.error("the memory part loads the models of the race, so it needs that part too")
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


@contextmanager
def files_for(name: str, options: argparse.Namespace) -> Iterator[CaseFiles]:
    with tempfile.TemporaryDirectory(prefix="bench") as scratch:
        folder = (options.keep or Path(scratch)).absolute() / f"{quote(name, '')}-{options.batch}"
        folder.mkdir(parents=True, exist_ok=True)
        yield CaseFiles(folder)


def write_whole(path: Path, text: str) -> None:
    draft = path.with_name(f"{path.name}.partial")
    draft.write_text(text)
    draft.replace(path)


def run_races(options: argparse.Namespace, ceilings: Ceilings) -> dict[str, Any]:
    results: tables.Results = {}
    peaks: dict[str, memory.Peaks] = {}
    weighs = "memory" in options.parts and {"tilework", "onnxruntime"} <= set(options.runtimes)
    for name in options.models:
        with files_for(name, options) as files:
            results[name] = race(
                models.build(name, options.batch),
                files,
                options.runtimes,
                options.threads,
                options.rounds,
                options.seconds,
                partial(progress, name),
            )
            if weighs and sys.platform == "linux":
                peaks[name] = memory.measure(files, options.threads)
    sections = [
        tables.speed_section(results, ceilings),
        tables.compile_section(results),
        tables.check_section(results),
        memory.section(peaks) if peaks else None,
    ]
    print("\n" + "\n\n".join(filter(None, sections)), flush=True)
    if options.chart:
        write_whole(options.chart, chart.draw(results))
    races = {
        model: {name: {**asdict(r), "median": r.median} for name, r in by_runtime.items()}
        for model, by_runtime in results.items()
    }
    return {"races": races, "memory": {model: asdict(p) for model, p in peaks.items()}}


def run_parts(options: argparse.Namespace, ceilings: Ceilings) -> dict[str, Any]:
    record = run_races(options, ceilings) if "race" in options.parts else {}
    turns = options.threads, options.rounds, options.seconds
    others = {
        "threads": partial(threads.measure, *turns),
        "language": partial(language.measure, options.threads, options.rounds),
        "ttnn": partial(ttnn_resnet.measure, options.tt_metal, options.rounds),
    }
    for name, measure in others.items():
        if name in options.parts:
            progress(name, "measuring")
            text, results = measure()
            print(f"\n{text}", flush=True)
            record[name] = {key: asdict(result) for key, result in results.items()}
    return record


def run_breakdown(options: argparse.Namespace, ceilings: Ceilings) -> dict[str, Any]:
    steps = profile(models.build(options.breakdown, options.batch), options.threads, options.rounds)
    print("\n" + breakdown_section(steps, ceilings))
    return {options.breakdown: [asdict(step) for step in steps]}


def main() -> None:
    options = parse_arguments()
    torch.set_num_threads(options.threads)
    tilework.configure(threads=options.threads)
    ceilings = measure_ceilings(options.threads)
    setting = describe_setting(options, ceilings)
    print("\n".join(f"- {name}: {text}" for name, text in setting.items()), flush=True)

    record = {"version": JSON_VERSION, "setting": setting, "ceilings": asdict(ceilings)}
    if options.breakdown:
        record["breakdown"] = run_breakdown(options, ceilings)
    else:
        record |= run_parts(options, ceilings)
    if options.json:
        write_whole(options.json, json.dumps(record, indent=2) + "\n")


if __name__ == "__main__":
    try:
        main()
    except (RaceError, ValueError, metadata.PackageNotFoundError) as error:
        sys.exit(f"bench: {error}")
