import copy
import logging

import pytest
import torch
from torch import nn
from ttnn_support import assert_near, stored

import tracy
import ttnn
from tt_lib import utils
from ttnn import model_preprocessing as preprocessing


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 4, 3, stride=2), nn.ReLU(), nn.MaxPool2d(2))
        self.blocks = nn.ModuleList([nn.Linear(2, 5), nn.Linear(5, 3, bias=False)])
        self.norm = nn.LayerNorm(3)
        self.table = nn.Embedding(7, 3)
        self.gain = nn.Parameter(torch.randn(3))

    def forward(self, x):
        return self.norm(self.blocks[1](self.blocks[0](self.stem(x)))) * self.gain


def outline(tree):
    if isinstance(tree, dict):
        return {key: outline(item) for key, item in tree.items()}
    if isinstance(tree, list):
        return [outline(item) for item in tree]
    return list(tree.shape), tree.layout.name if isinstance(tree, ttnn.Tensor) else "torch"


def test_each_kind_of_layer_gets_upstreams_shape_and_layout(device):
    model = Model()
    tree = preprocessing.preprocess_model_parameters(initialize_model=lambda: model, device=device)
    assert outline(tree) == {
        "gain": ([3], "ROW_MAJOR"),
        "stem": {0: {"weight": ([4, 3, 3, 3], "ROW_MAJOR"), "bias": ([4], "ROW_MAJOR")}},
        "blocks": [
            {"weight": ([2, 5], "TILE"), "bias": ([1, 5], "TILE")},
            {"weight": ([5, 3], "TILE")},
        ],
        "norm": {"weight": ([1, 3], "TILE"), "bias": ([1, 3], "TILE")},
        "table": {"weight": ([7, 3], "ROW_MAJOR")},
    }
    assert_near(tree.blocks[0].weight, model.blocks[0].weight.T)
    assert tree.blocks[1].weight.device() is device and not model.training
    assert not hasattr(tree, "absent") and copy.copy(tree).gain is tree.gain
    assert "    weight: ttnn.Tensor(shape=Shape([7, 3])" in repr(tree)


def test_the_user_may_replace_a_subtree_or_keep_it_in_torch():
    def custom(module, name, convert_to_ttnn):
        return {"all": {"of": module.weight}} if name == "net.blocks.1" else {}

    tree = preprocessing.preprocess_model_parameters(
        initialize_model=Model,
        custom_preprocessor=custom,
        convert_to_ttnn=lambda module, name: "blocks" not in name,
        prefix="net",
    )
    assert outline(tree.blocks[0]) == {"weight": ([2, 5], "torch"), "bias": ([5], "torch")}
    assert tree.blocks[1].all.of.shape == (3, 5)
    with pytest.raises(RuntimeError, match="Unsupported parameter: c"):
        preprocessing.preprocess_model(
            initialize_model=Model, custom_preprocessor=lambda a, b, c: 0
        )


def test_module_args_come_from_a_run_and_leave_no_hook():
    def run(model):
        return model(torch.zeros(2, 3, 13, 9))

    args = preprocessing.infer_ttnn_module_args(model=Model(), run_model=run, device=None)
    conv, pool = args.stem["0"], args.stem[2]
    assert (conv.batch_size, conv.input_height, conv.input_width, conv.stride) == (2, 13, 9, (2, 2))
    assert (pool.input_channels, pool.input_height, pool.input_width) == (4, 6, 4)
    tree = preprocessing.preprocess_model(initialize_model=Model, run_model=run)
    assert tree.stem[0].ttnn_module_args.out_channels == 4
    assert not nn.modules.module._global_forward_hooks


@pytest.mark.parametrize("has_bias", [False, True])
def test_a_folded_batch_norm_computes_the_same(has_bias):
    layers = nn.Sequential(nn.Conv2d(3, 4, 3, bias=has_bias), nn.BatchNorm2d(4))
    for parameter in layers[1].parameters():
        nn.init.normal_(parameter)
    x = torch.randn(2, 3, 6, 6)
    layers(x * 3 + 1)
    folded = preprocessing.fold_batch_norm2d_into_conv2d(*layers.eval())
    torch.testing.assert_close(nn.functional.conv2d(x, *folded), layers(x))


def test_the_model_cache_serves_its_version_and_spares_what_it_cannot_read(tmp_path):
    def load(version, initialize_model=None):
        with (
            ttnn.manage_config("model_cache_path", tmp_path),
            ttnn.manage_config("enable_model_cache", True),
        ):
            return preprocessing.preprocess_model_parameters(
                model_name="../a/model",
                version=version,
                initialize_model=initialize_model,
                convert_to_ttnn=lambda module, name: name != "norm",
            )

    first, again = load("1", Model), load("1")
    assert outline(again) == outline(first) and torch.equal(stored(again.gain), stored(first.gain))
    with pytest.raises(RuntimeError, match="don't exist"):
        load("2")
    assert torch.equal(stored(load("2", Model).gain), stored(load("2").gain))
    (folder,) = tmp_path.iterdir()
    (folder / "index.json").write_text('{"format": 2}')
    with pytest.warns(UserWarning, match="format 2"):
        assert outline(load("2", Model)) == outline(first)
    assert (folder / "index.json").read_text() == '{"format": 2}'


@pytest.mark.parametrize(
    "pad, shape, padded",
    [
        (utils.pad_activation, (5,), (1, 1, 32, 32)),
        (utils.pad_activation, (3, 40), (3, 1, 32, 64)),
        (utils.pad_activation, (3, 33, 2), (3, 1, 64, 32)),
        (utils.pad_weight, (33, 2), (1, 1, 64, 32)),
        (utils.pad_weight, (2, 3, 4), (2, 32, 32)),
    ],
)
def test_tt_lib_pads_with_zeros(pad, shape, padded):
    values = torch.rand(shape) + 1
    result = pad(values)
    assert result.shape == padded and torch.equal(result[result != 0], values.flatten())
    assert utils.is_close(result, result * 1.05) and not utils.is_close(result, result * 1.5)


def test_a_signpost_is_logged(caplog):
    with caplog.at_level(logging.INFO, "tracy"):
        tracy.signpost("start", "50%s")
    assert caplog.messages == ["start: 50%s"]


def test_the_profiler_can_be_imported_but_not_run():
    from tracy.common import clear_profiler_runtime_artifacts
    from tracy.process_model_log import get_samples_per_s, run_device_profiler

    clear_profiler_runtime_artifacts()
    assert get_samples_per_s(2e6, 8) == 4000
    with pytest.raises(NotImplementedError, match="no device profiler"):
        run_device_profiler("pytest test_model.py", "model")
