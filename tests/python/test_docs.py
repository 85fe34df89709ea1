"""Runs the examples in the README and the docs, and follows their links."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest
import torch

import forge
import tilework
import ttnn
from tilework._cli.main import _parse, _split

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.DOTALL | re.MULTILINE)


def blocks(language):
    """Each with the text that the page shows as its output, or None."""
    return [
        pytest.param(found[2], found[3], id=f"{page.stem}-{index}")
        for page in PAGES
        for index, found in enumerate(BLOCK.finditer(page.read_text()))
        if found[1] == language
    ]


@pytest.fixture(autouse=True)
def as_a_newcomer(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TILEWORK_KERNEL_CACHE", str(tmp_path / "kernels"))
    monkeypatch.setenv("TILEWORK_CARD", "n150")


@pytest.fixture
def run(request, monkeypatch):
    """A script that imports nothing is a fragment, and gets the names that its page speaks of."""

    def closing(opener, closer):
        def open_until_the_end(*args, **kwargs):
            device = opener(*args, **kwargs)
            request.addfinalizer(lambda: closer(device))
            return device

        return open_until_the_end

    monkeypatch.setattr(ttnn, "open_device", closing(ttnn.open_device, ttnn.close_device))
    monkeypatch.setattr(
        ttnn, "open_mesh_device", closing(ttnn.open_mesh_device, ttnn.close_mesh_device)
    )
    request.addfinalizer(torch.compiler.reset)
    request.addfinalizer(lambda: ttnn.set_fabric_config(ttnn.FabricConfig.DISABLED))

    def run_script(script):
        for name, value in re.findall(r"# with (TILEWORK_\w+)=(\w+)", script):
            monkeypatch.setenv(name, value)
        names = {} if re.search("^(import|from) ", script, re.MULTILINE) else given(script)
        Path("model.py").write_text(script)
        exec(compile(script, "model.py", "exec"), {"__name__": "__main__", **names})
        assert not torch.nn.modules.module._has_any_global_hook()

    return run_script


def given(script):
    model, image = torch.nn.Conv2d(3, 4, 3).eval(), torch.randn(1, 3, 8, 8)
    names = {"forge": forge, "pytest": pytest, "tilework": tilework, "torch": torch, "ttnn": ttnn}
    if "ttnn." not in script:
        compiled = forge.compile(model, [image])
        return names | {"model": model, "image": image, "inputs": [image], "compiled": compiled}
    device = ttnn.open_device(device_id=0)
    x = ttnn.ones([32, 8192], ttnn.bfloat16, ttnn.TILE_LAYOUT, device)
    return names | {"device": device, "x": x}


def without_percentages(text):
    return re.sub(r"[\d.]+%", "%", " ".join(text.split()))


@pytest.mark.parametrize("script, shown", blocks("python"))
def test_an_example_runs_and_prints_what_is_shown(script, shown, run, capsys):
    for name in set(re.findall(r'from_pretrained\("([^"]+)"', script)):
        save_a_tiny_language_model(name)
    if shown and shown.startswith("tilework.OutOfMemory: "):
        with pytest.raises(tilework.OutOfMemory) as failure:
            run(script)
        assert f"tilework.OutOfMemory: {failure.value}".split() == shown.split()
    else:
        run(script)
        assert without_percentages(capsys.readouterr().out).endswith(
            without_percentages(shown or "")
        )


def save_a_tiny_language_model(folder):
    """A folder of that name comes before the Hub, so the test needs no network."""
    import tokenizers
    import transformers

    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0, "tile": 1}, unk_token="?"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(folder)
    sizes = {"vocab_size": 2, "n_embd": 8, "n_layer": 1, "n_head": 1}
    config = transformers.GPT2Config(**sizes, bos_token_id=None, eos_token_id=None)
    transformers.GPT2LMHeadModel(config).save_pretrained(folder)


def test_the_script_of_the_readme_is_cured_as_said(run, capsys):
    (script,) = [each.values[0] for each in blocks("python") if "1024, 1, 768" in each.values[0]]
    run(script.replace("1024, 1, 768", "1024, 768"))
    assert capsys.readouterr().out == "torch.Size([1024, 768])\n"


def commands(program):
    lines = [line for each in blocks("sh") for line in each.values[0].splitlines()]
    words = [shlex.split(line, comments=True) for line in lines if line.startswith(f"{program} ")]
    return [pytest.param(each[1:], id=" ".join(each[1:])) for each in words]


@pytest.mark.parametrize("words", commands("tilework"))
def test_a_command_line_is_understood(words):
    """test_command.py and test_fit.py run each command, on models that need no download."""
    assert _parse(_split(words)[0])[0] == words[0]


@pytest.mark.parametrize("words", commands("make"))
def test_a_target_exists(words):
    command = ["make", "--dry-run", "--directory", ROOT, *words]
    assert subprocess.run(command, capture_output=True).returncode == 0


def anchors(page):
    headings = re.findall("^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    prose = re.sub("`[^`]*`", "", BLOCK.sub("", page.read_text()))
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{name}#{anchor}"
