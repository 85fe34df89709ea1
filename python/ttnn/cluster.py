"""The machine that TILEWORK_CARD stands for."""

import enum

from tilework import _C
from tilework._files import replacing
from ttnn import _settings


class ClusterType(enum.Enum):
    """The machines that upstream knows."""

    INVALID = 0
    N150 = 1
    N300 = 2
    T3K = 3
    GALAXY = 4
    TG = 5
    P100 = 6
    P150 = 7
    P150_X2 = 8
    P150_X4 = 9
    SIMULATOR_WORMHOLE_B0 = 10
    SIMULATOR_BLACKHOLE = 11
    N300_2x2 = 12
    P300 = 13
    SIMULATOR_QUASAR = 14
    BLACKHOLE_GALAXY = 15
    P300_X2 = 16
    P150_X8 = 17
    CUSTOM = 18


def get_cluster_type() -> ClusterType:
    """The card `none` counts as an n150. Upstream has no member for the e150."""
    name = _C.ttnn_card()["name"]
    return ClusterType[{"none": "N150", "e150": "CUSTOM"}.get(name, name.upper())]


def serialize_cluster_descriptor() -> str:
    """Writes the chips as YAML into `ttnn.CONFIG.tmp_dir`, and gives the file's name.

    The links between chips are not modelled, so the file has none.
    """
    card = _C.ttnn_card()
    architectures = ", ".join(f"{chip}: {card['arch']}" for chip in range(card["chips"]))
    direct = ", ".join(f"{chip}: {chip}" for chip in range(card["pcie_chips"]))
    path = _settings.current().tmp_dir / f"cluster_descriptor_{card['name']}.yaml"
    with replacing(path) as temporary:
        temporary.write_text(f"arch: {{{architectures}}}\nchips_with_mmio: [{direct}]\n")
    return str(path)
