"""What is made of a recording: findings, the HTML page and the visualizer's database."""

import contextlib
import json
import linecache
import sqlite3

import browser
import pytest
import torch

import tilework
import ttnn
from tilework import _sources
from tilework._report import visualizer

MARKUP = "</script><img src=x onerror=document.title='run'><!--"


def upload(values, device):
    return ttnn.from_torch(values, ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, device=device)


def wasteful(device):
    x = upload(torch.ones(128, 33), device)
    kept = ttnn.exp(x)
    y = ttnn.neg(kept)  # held too long
    y = ttnn.to_layout(y, ttnn.ROW_MAJOR_LAYOUT)  # layout changes cancel
    y = ttnn.to_layout(y, ttnn.TILE_LAYOUT)
    on_host = ttnn.to_torch(y)  # round trip
    del y
    shards = ttnn.create_sharded_memory_config(
        (128, 64), ttnn.CoreGrid(y=1, x=4), ttnn.ShardStrategy.HEIGHT
    )
    return ttnn.relu(ttnn.to_memory_config(upload(on_host * 2, device), shards))


@pytest.fixture
def run(device):
    with tilework.record() as run:
        wasteful(device)
    return run


def test_each_kind_of_avoidable_work_names_its_line(run):
    lines = [linecache.getline(__file__, found.op.site.line) for found in run.avoidable]
    assert sorted(line.partition("# ")[2].strip() for line in lines) == sorted(
        found.kind for found in run.avoidable
    )
    assert {found.kind: found.bytes for found in run.avoidable} == {
        "held too long": 12 * 2048,
        "layout changes cancel": 128 * 33 * 2 + 8 * 2048,
        "round trip": 2 * 8 * 2048,
    }


def test_an_ordinary_loop_has_no_avoidable_work(device):
    with tilework.record() as run:
        weight = upload(torch.ones(32, 32), device)
        for _ in range(3):
            x = upload(torch.ones(32, 32), device) @ weight
            x = ttnn.to_layout(x, ttnn.ROW_MAJOR_LAYOUT)
            ttnn.to_torch(x)  # so the rows are needed
            x = ttnn.to_layout(x, ttnn.TILE_LAYOUT)
            del x
        results = [ttnn.neg(weight) for _ in range(2)]
    assert len(results) == len(run.ops) - 16
    assert run.avoidable == []


def test_only_python_source_is_quoted(tmp_path):
    for name in "notes.txt", "model.py":
        (tmp_path / name).write_text("line\n")
    assert _sources.lines_of(str(tmp_path / "notes.txt")) == []
    assert _sources.lines_of(str(tmp_path / "model.py")) == ["line\n"]


def test_a_page_does_not_replace_a_folder(run, tmp_path):
    with pytest.raises(IsADirectoryError, match="is a folder"):
        run.save_html(tmp_path)
    run.save_html(tmp_path / "report.html")
    assert [path.name for path in tmp_path.iterdir()] == ["report.html"]


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    if not browser.PROGRAM:
        pytest.skip("Chromium is not installed")
    with browser.new_page(tmp_path_factory.mktemp("profile")) as page:
        yield page


def test_the_page_sorts_filters_and_follows_the_chosen_op(page, run, tmp_path):
    run.save_html(tmp_path / "report.html")
    page.open(tmp_path / "report.html")
    names = [op.name.removeprefix("ttnn.") for op in run.ops]
    assert page.texts("#ops .name") == names
    assert page.texts("#inspector h2") == [max(run.ops, key=lambda op: op.l1_peak).name]

    page.click("#ops .titles button:nth-child(2)")
    assert page.texts("#ops .name") == sorted(names)
    page.type("#filter", "RELU l1")
    page.click("#ops .link")
    assert page.texts("#ops .name") == ["relu"]
    assert "return ttnn.relu(" in page.texts("#inspector .here")[0]
    assert len(page.texts(".core")) == 64 and len(page.texts(".core .output")) == 4

    page.drag("#timeline", 0.1, 0.1)
    assert page.texts("#inspector h2") == ["ttnn.from_torch"]
    page.drag("#timeline", 0.8, 0.99)
    page.drag("#timeline", 0.1, 0.1)
    assert page.texts("#inspector p")[0] == f"op {len(names) - 2} · device 0"

    page.type("#filter", " ")
    page.click("[aria-controls=avoidable]")
    assert page.texts("#avoidable .name") == [found.kind for found in run.avoidable]
    page.click("[aria-controls=padding]")
    assert page.texts("#padding .window .number")[:4] == ["1", "8.25 KiB", "7.75 KiB", "240 KiB"]
    assert page.texts("#padding .name")[:2] == ["to_memory_config", "relu"]
    assert page.errors() == []


def test_the_page_shows_markup_as_text_and_a_failure_first(page, device, tmp_path):
    script = tmp_path / f"{MARKUP.replace('/', '')}.py"
    script.write_text(f"ttnn.empty((1 << 20, 1 << 14), device=device)  # {MARKUP} $data\n")
    with tilework.record() as run:
        with pytest.raises(tilework.OutOfMemory):
            exec(compile(script.read_text(), script, "exec"), {"ttnn": ttnn, "device": device})
        wasteful(device)
    run.save_html(tmp_path / "report.html")
    page.open(tmp_path / "report.html")
    assert script.name in page.texts("#failure")[0] and "Out of Memory" in page.texts("#failure")[0]
    assert page.texts("#inspector .here")[0].endswith(f"{MARKUP} $data")
    assert (page.texts("img"), page.errors()) == ([], [])


def test_a_long_table_keeps_few_rows_and_an_empty_report_opens(page, device, tmp_path):
    with tilework.record() as empty:
        pass
    x = upload(torch.ones(32, 32), device)
    with tilework.dry_run(), tilework.record() as long:
        for _ in range(2000):
            ttnn.neg(x)
    long.save_html(tmp_path / "long.html")
    page.open(tmp_path / "long.html")
    page.evaluate("""new Promise((done) => {
        const scroller = document.querySelector("#ops .scroller");
        scroller.addEventListener("scroll", done);
        scroller.scrollTop = scroller.scrollHeight;
    })""")
    numbers = page.texts("#ops .window .number:first-child")
    assert len(numbers) < 20 and numbers[-1] == "1999"

    empty.save_html(tmp_path / "empty.html")
    page.open(tmp_path / "empty.html")
    assert (page.texts("#ops .empty"), page.errors()) == (["No op reached a device."], [])


def query(folder, text):
    with contextlib.closing(sqlite3.connect(folder / "db.sqlite")) as connection:
        return connection.execute(f"SELECT {text}").fetchall()


def test_the_visualizers_tables_agree_with_the_device(device, tmp_path):
    earlier = upload(torch.ones(32, 32), device)
    with tilework.record() as run:
        result = wasteful(device)
        del earlier
        ttnn.synchronize_device(device)
    run.save_visualizer(tmp_path)
    last = len(run.ops)
    assert query(tmp_path, "name FROM operations") == [(op.name,) for op in run.ops]
    assert query(tmp_path, "count(*) FROM buffers WHERE operation_id = '1'") == [(2,)]
    assert query(tmp_path, f"* FROM buffers WHERE operation_id = {last}") == [
        (last, *map(int, buffer)) for buffer in ttnn._ttnn.reports.get_buffers(device)
    ]
    chunks = f"core_x, core_y, num_pages FROM buffer_chunks WHERE operation_id = {last}"
    assert query(tmp_path, chunks) == [(x, 0, 2) for x in range(4)]
    assert query(tmp_path, "* FROM devices") == [(0, *ttnn._ttnn.reports.get_device_info(device))]

    made, read = (
        query(tmp_path, f"tensor_id FROM {table}_tensors WHERE operation_id = {number}")
        for table, number in (("output", 2), ("input", 3))
    )
    assert made == read
    address, memory = query(tmp_path, "address, memory_config FROM tensors")[-1]
    assert address == result.buffer_address()
    assert "ShardSpec(grid={[(x=0,y=0) - (x=3,y=0)]},shape={32, 64}," in memory
    assert "def wasteful" in query(tmp_path, "contents FROM source_files")[0][0]


@pytest.mark.parametrize("name", ["db.sqlite", "config.json"])
def test_the_visualizers_folder_loses_nothing_that_is_not_ours(run, tmp_path, name):
    (tmp_path / "notes.txt").write_text("mine")
    run.save_visualizer(tmp_path)
    run.save_visualizer(tmp_path)
    assert query(tmp_path, "count(*) FROM operations") == [(len(run.ops),)]
    assert json.loads((tmp_path / "config.json").read_text())["report_name"] == tmp_path.name

    (tmp_path / name).write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(FileExistsError, match=name):
        run.save_visualizer(tmp_path)
    assert len(before) == 3 and before == {path: path.read_bytes() for path in tmp_path.iterdir()}


def test_a_database_past_the_limit_is_refused(run, tmp_path, monkeypatch):
    monkeypatch.setattr(visualizer, "MOST_BUFFER_ROWS", 10)
    with pytest.raises(ValueError, match="record fewer ops"):
        run.save_visualizer(tmp_path / "report")
    assert not list(tmp_path.iterdir())
