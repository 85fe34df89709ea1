"""Installs libtilework, moves it, and builds the C example against it as a user would."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

import tilework

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "c"


def run(*command, **environment):
    result = subprocess.run(
        command, env={**os.environ, **environment}, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    # `make test` names the tree that it has built already.
    build = os.environ.get("TILEWORK_TEST_BUILD")
    if build is None:
        build = folder / "build"
        run("cmake", "-S", ROOT, "-B", build, "-DCMAKE_BUILD_TYPE=Debug")
    jobs = str(os.cpu_count())
    run("cmake", "--build", build, "--target", "tilework", "twrun", "--parallel", jobs)
    run("cmake", "--install", build, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def test_twrun_is_installed(prefix):
    assert run(prefix / "bin" / "twrun", "--version") == f"twrun {tilework.__version__}\n"


def test_find_package(prefix, tmp_path):
    run("cmake", "-S", EXAMPLE, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path)
    assert f"tilework_DIR:PATH={prefix}" in (tmp_path / "CMakeCache.txt").read_text()
    assert run(tmp_path / "small_network")


@pytest.mark.skipif(not shutil.which("pkg-config"), reason="pkg-config is not installed")
def test_pkg_config(prefix, tmp_path):
    (description,) = prefix.rglob("tilework.pc")

    def query(*options):
        answer = run("pkg-config", *options, "tilework", PKG_CONFIG_PATH=str(description.parent))
        return shlex.split(answer)

    assert query("--modversion") == [tilework.__version__]
    program, (libdir,) = tmp_path / "small_network", query("--variable=libdir")
    flags = [*query("--cflags", "--libs"), "-lm", f"-Wl,-rpath,{libdir}"]
    run(os.environ.get("CC", "cc"), "-std=c11", *EXAMPLE.glob("*.c"), *flags, "-o", program)
    assert run(program)
