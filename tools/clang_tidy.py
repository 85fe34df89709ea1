"""Runs clang-tidy on every C file, as a build compiles it. Usage: clang_tidy.py BUILD_FOLDER."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CLANG_TIDY = Path(sys.executable).with_name("clang-tidy")

# Programs that the project's own build leaves out.
STANDALONE = [*ROOT.glob("bench/*.c"), *ROOT.glob("examples/**/*.c")]
STANDALONE_FLAGS = ["-std=gnu11", f"-I{ROOT / 'include'}"]


def is_clean(arguments: list[str]) -> bool:
    result = subprocess.run([CLANG_TIDY, "--quiet", *arguments], capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout or result.stderr, end="", flush=True)
    return result.returncode == 0


def main() -> None:
    (build,) = sys.argv[1:]
    database = json.loads(Path(build, "compile_commands.json").read_text())
    # A kernel has an entry for each instruction set, and clang-tidy goes through them all.
    jobs = [["-p", build, file] for file in sorted({entry["file"] for entry in database})]
    jobs += [[str(file), "--", *STANDALONE_FLAGS] for file in STANDALONE]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        failures = list(pool.map(is_clean, jobs)).count(False)
    print(f"clang-tidy: findings in {failures} of {len(jobs)} files")
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
