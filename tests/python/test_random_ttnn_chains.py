"""The quick mode of the generated chains of ttnn calls. `make test-long` runs many more."""

import collections

from generated.chains import STEPS, check_chain


def test_random_chains(monkeypatch, one_torch_thread):
    monkeypatch.setenv("TILEWORK_CARD", "n150")
    counts = collections.Counter()
    for seed in range(2000):
        check_chain(seed, counts)
    assert [step.__name__ for step in STEPS if counts[step.__name__] < 5] == []
    assert counts["refused"] < counts["steps"] / 2
