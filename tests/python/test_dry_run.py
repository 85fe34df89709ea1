import copy
import io
import threading
import warnings

import pytest
import torch
from dynamo_support import fresh_dynamo, strictly  # noqa: F401
from torch import nn
from ttnn_support import tiled

import forge
import tilework
import ttnn
from ttnn.model_preprocessing import preprocess_model_parameters


def dry_result(device, *shape):
    with tilework.dry_run():
        return ttnn.relu(tiled(torch.ones(shape), device))


def test_it_covers_the_host_new_devices_and_other_threads(device):
    real = tiled(torch.ones(4, 4), device)
    made = []
    with tilework.dry_run():
        with tilework.dry_run(), ttnn.manage_device(0) as other:
            assert "no values" in repr(ttnn.ones((4, 4), device=other))
        huge = ttnn.from_torch(torch.empty(2**20, 2**20, device="meta"), ttnn.bfloat8_b)
        assert huge.shape == (2**20, 2**20)
        with pytest.raises(tilework.OutOfMemory):
            ttnn.to_device(huge, device)
        thread = threading.Thread(target=lambda: made.append(ttnn.relu(real)))
        thread.start()
        thread.join()
        assert ttnn.to_torch(real).sum() == 16
    assert "no values" in repr(ttnn.add(made[0], real))
    assert ttnn.to_torch(ttnn.relu(real)).sum() == 16
    with pytest.raises(ValueError, match="on meta"):
        ttnn.from_torch(torch.empty(4, device="meta"))


def test_a_dry_tensor_goes_through_pytorch_and_back(device):
    read = ttnn.to_torch(dry_result(device, 1, 4, 8))
    mixed = nn.Linear(8, 3)(torch.cat([read, torch.ones(1, 2, 8)], 1)).cpu().relu_()
    mixed = mixed.detach().squeeze_(0)
    assert f"{mixed}" == "<float32 [6, 3]: no values in a dry run>"
    back = tiled(mixed, device)
    assert back.shape == (6, 3)
    assert "no values" in repr(back)


@pytest.mark.parametrize(
    "read",
    [
        lambda x: x.to_list(),
        lambda x: x.to_numpy(),
        lambda x: ttnn.to_torch(x).sum().item(),
        lambda x: bool(ttnn.to_torch(x).max() > 0),
        lambda x: ttnn.to_torch(x).numpy(),
        lambda x: ttnn.to_torch(x).tolist(),
        lambda x: ttnn.to_torch(x).nonzero(),
        lambda x: torch.equal(ttnn.to_torch(x), torch.ones(2, 2)),
        lambda x: torch.ones(2, 2).add_(ttnn.to_torch(x)),
        lambda x: torch.save({"x": ttnn.to_torch(x)}, io.BytesIO()),
    ],
)
def test_its_values_cannot_be_had(device, read):
    with pytest.raises(tilework.NoValues, match="dry run"):
        read(dry_result(device, 2, 2))


def test_a_freed_dry_tensor_cannot_be_read(device):
    ttnn.deallocate(tensor := dry_result(device, 2, 2))
    with pytest.raises(RuntimeError, match="not allocated"):
        ttnn.to_torch(tensor)


def test_nothing_dry_is_saved_or_cached(device, tmp_path, monkeypatch):
    monkeypatch.setattr(ttnn.CONFIG, "model_cache_path", tmp_path)
    dry, real = dry_result(device, 2, 2), ttnn.from_torch(torch.ones(2))
    layer = nn.Linear(2, 2, bias=False)
    with tilework.dry_run():
        ttnn.as_tensor(torch.ones(2), cache_file_name=tmp_path / "inside")
        preprocess_model_parameters(model_name="m", version="1", initialize_model=lambda: layer)
        ttnn.dump_tensor(tmp_path / "real.tensorbin", real)
    ttnn.as_tensor(ttnn.to_torch(dry), cache_file_name=tmp_path / "after")
    with pytest.raises(tilework.NoValues):
        ttnn.dump_tensor(tmp_path / "dry.tensorbin", dry)

    with tilework.dry_run(), pytest.raises(ValueError, match="on meta"):
        forge.compile(layer.to("meta"), torch.ones(1, 2, device="meta")).save(tmp_path / "m.twp")
    assert [path.name for path in tmp_path.iterdir()] == ["real.tensorbin"]
    assert ttnn.load_tensor(tmp_path / "real.tensorbin").to_list() == [1, 1]


def test_index_tables_fill_l1_small_as_in_a_real_run():
    def pools_that_fit():
        with ttnn.create_mesh_device(ttnn.MeshShape(1, 1), l1_small_size=1024) as device:
            for side in range(8, 40):
                image = ttnn.zeros((1, 1, side * side, 32), ttnn.bfloat16, device=device)
                try:
                    ttnn.max_pool2d(image, 1, side, side, 32, [3, 3], [1, 1], [1, 1], [1, 1])
                except tilework.OutOfMemory as error:
                    assert "L1_SMALL" in str(error)
                    return side - 8
        return None

    real = pools_that_fit()
    with tilework.dry_run():
        assert pools_that_fit() == real > 1


def test_compiled_models_need_no_weights(tmp_path):
    with tilework.dry_run():
        with torch.device("meta"):
            large, x = nn.Linear(2**15, 2**15), torch.empty(4, 2**15)
        compiled = forge.compile(large, x)
        (y,) = compiled(compiled(x)[0])
    assert repr(y) == "<float32 [4, 32768]: no values in a dry run>"

    small, x = nn.Linear(4, 3), torch.randn(2, 4)
    with tilework.dry_run():
        compiled = forge.compile(small, x)
        assert compiled.program.packed_bytes() == 0
        compiled.save(tmp_path / "small.twp")
        assert "no values" in repr(tilework.load(tmp_path / "small.twp")(x))
        with torch.no_grad():
            assert strictly(small)(x).is_meta
            with pytest.raises(tilework.NoValues), warnings.catch_warnings(action="ignore"):
                torch.compile(nn.Linear(3, 3), backend="eager")(compiled(x)[0])
    torch.testing.assert_close(compiled(x)[0], small(x))


def test_a_dry_training_step_changes_no_weight():
    model, x = nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3)), torch.randn(8, 4)
    before = copy.deepcopy(model.state_dict())
    optimizer = forge.optimizers.Adam(learning_rate=0.1)
    with tilework.dry_run():
        compiled = forge.compile(model, x, optimizer=optimizer)
        compiled(x)[0].square().mean().backward()
        compiled.backward()
        optimizer.step()
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert all(weight.grad is None for weight in model.parameters())
