"""The quick mode of the generated graphs. `make test-long` runs many more."""

import collections

from generated.graphs import check_graph
from generated.settings import PASSES


def test_random_graphs_under_every_setting(one_torch_thread):
    counts = collections.Counter()
    for seed in range(150):
        check_graph(seed, counts)
    assert [name for name in PASSES if not counts[f"changed by {name}"]] == []
    assert counts["card plans"] > 75 and counts["special values"] > 50
    assert counts["unbounded"] < 5
