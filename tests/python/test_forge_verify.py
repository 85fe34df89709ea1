import pytest
import torch
from torch import nn

import forge
from forge.verify import AllCloseValueChecker, VerifyConfig
from forge.verify.verify import verify


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@pytest.fixture
def inputs():
    torch.manual_seed(0)
    return [torch.randn(4, 6)]


@pytest.fixture
def relu(inputs):
    return forge.compile(nn.ReLU(), inputs)


def test_both_sets_of_outputs_are_returned(inputs, relu):
    (expected,), [actual] = verify(inputs, nn.ReLU(), relu)
    assert torch.equal(expected, inputs[0].relu())
    assert torch.equal(actual, expected)


def test_a_reference_that_works_in_place_leaves_the_inputs_alone(inputs, relu):
    before = inputs[0].clone()
    verify(inputs, nn.ReLU(inplace=True), relu)
    assert torch.equal(inputs[0], before)


def test_each_wrong_output_is_named(inputs):
    def outputs(x, second):
        return {"first": x.relu(), "none": None, "rest": (second, second + x)}

    compiled = forge.compile(Apply(lambda x: outputs(x, x + x)), inputs)
    verify(inputs, Apply(lambda x: outputs(x, x + x)), compiled)
    with pytest.raises(ValueError) as failure:
        verify(inputs, Apply(lambda x: outputs(x, x * x)), compiled)
    message = str(failure.value)
    assert "output 0" not in message
    assert "output 1 (result['rest'][0]), shape (4, 6)" in message
    assert "output 2 (result['rest'][1])" in message


@pytest.mark.parametrize("return_dict", [False, True])
def test_hugging_face_outputs(return_dict):
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    config = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1], return_dict=return_dict
    )
    model, inputs = transformers.ResNetModel(config).eval(), [torch.rand(1, 3, 33, 40)]
    close = VerifyConfig(value_checker=AllCloseValueChecker(atol=1e-4))
    expected, actual = verify(inputs, model, forge.compile(model, inputs), close)
    assert len(expected) == len(actual) == 2


@pytest.mark.parametrize(
    ("reference", "message", "option"),
    [
        (lambda x: (x.relu(), x), "framework model has 2, the compiled model 1", "verify_size"),
        (lambda x: x.relu().double(), "expected torch.float64, got torch.float32", "verify_dtype"),
        (lambda x: x.relu()[None], r"expected \(1, 4, 6\), got \(4, 6\)", "verify_shape"),
        (lambda x: x.relu() * 2, "scaled or shifted", "verify_values"),
        (lambda x: -x, "PCC", "enabled"),
    ],
)
def test_each_check_fails_unless_switched_off(inputs, relu, reference, message, option):
    with pytest.raises(ValueError, match=message):
        verify(inputs, Apply(reference), relu)
    verify(inputs, Apply(reference), relu, VerifyConfig(**{option: False}))


def test_a_dtype_mismatch_is_also_the_type_error_of_2025(inputs, relu):
    with pytest.raises(TypeError, match="Dtype mismatch"):
        verify(inputs, Apply(lambda x: x.relu().double()), relu)


def test_a_check_of_nothing_does_not_pass(inputs, relu):
    with pytest.raises(ValueError, match="nothing to compare"):
        verify(inputs, Apply(lambda x: None), relu, VerifyConfig(verify_size=False))
    with pytest.raises(TypeError, match="framework_model"):
        verify(inputs, relu, relu)
    with pytest.raises(TypeError, match="compiled_model"):
        verify(inputs, nn.ReLU(), nn.ReLU())


def test_a_lone_tensor_is_one_input(inputs, relu):
    _, (output,) = verify(inputs[0], nn.ReLU(), relu)
    assert torch.equal(output, inputs[0].relu())


def test_bad_inputs_are_refused(inputs, relu):
    with pytest.raises(ValueError, match="must be provided"):
        verify([], nn.ReLU(), relu)
    with pytest.raises(TypeError, match="list of tensors"):
        verify(iter(inputs), nn.ReLU(), relu)
    with pytest.raises(TypeError, match="input 0 must be a torch.Tensor, not ndarray"):
        verify([inputs[0].numpy()], nn.ReLU(), relu)


def test_checks_that_cannot_be_made_are_refused(inputs, relu):
    with pytest.raises(ValueError, match="with_backward .*training=True"):
        verify(inputs, nn.ReLU(), relu, with_backward=True)
    with pytest.raises(NotImplementedError, match="verify_emitc_correctness"):
        verify(inputs, nn.ReLU(), relu, VerifyConfig(verify_emitc_correctness=True))


def test_tensors_are_dumped_even_when_they_differ(inputs, relu, tmp_path):
    config = VerifyConfig(dump_tensors=True, dump_tensors_path=str(tmp_path))
    with pytest.raises(ValueError):
        verify(inputs, Apply(torch.neg), relu, config)
    assert [path.name for path in tmp_path.iterdir()] == ["tensors.pt"]
    dump = torch.load(tmp_path / "tensors.pt")
    assert torch.equal(dump["framework"][0], -dump["inputs"][0])
    assert torch.equal(dump["compiled"][0], inputs[0].relu())
