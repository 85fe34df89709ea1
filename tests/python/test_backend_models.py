"""Generating and training through torch.compile, with no fallback."""

import copy

import pytest
import torch
import transformers
from compiling import assert_near
from dynamo_support import fresh_dynamo, pytorch_computes, strictly  # noqa: F401
from torch import nn
from torch.utils.checkpoint import checkpoint


@pytest.mark.parametrize("cache", ["dynamic", "static"])
def test_generate(cache):
    config = transformers.LlamaConfig(
        vocab_size=50,
        hidden_size=24,
        intermediate_size=40,
        num_attention_heads=4,
        num_key_value_heads=2,
        num_hidden_layers=1,
        eos_token_id=None,
        initializer_range=0.3,
    )
    model, prompt = transformers.LlamaForCausalLM(config).eval(), torch.randint(50, (1, 5))

    def generate():
        return model.generate(
            prompt,
            max_new_tokens=6,
            cache_implementation=cache,
            output_logits=True,
            return_dict_in_generate=True,
        )

    expected = generate()
    model.forward = strictly(model.forward)
    actual = generate()
    assert torch.equal(actual.sequences, expected.sequences)
    assert_near(torch.cat(expected.logits), torch.cat(actual.logits), 1e-4)


def test_training_follows_pytorch_through_a_shorter_batch():
    theirs = nn.Sequential(
        *(nn.Conv2d(2, 5, 3, bias=False), nn.BatchNorm2d(5), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(45, 3)),
    )
    ours = copy.deepcopy(theirs)
    compiled = strictly(ours)
    optimizers = [torch.optim.SGD(model.parameters(), 0.1, fused=True) for model in (theirs, ours)]
    for batch in 6, 6, 4:
        x, gradient = torch.randn(batch, 2, 8, 8), torch.randn(batch, 3)
        for model, optimizer in zip((theirs, compiled), optimizers, strict=True):
            optimizer.zero_grad()
            model(x).backward(gradient)
            optimizer.step()
        for name, expected in theirs.state_dict().items():
            assert_near(expected, ours.state_dict()[name], 1e-4)


def test_two_forward_passes_before_their_backward_passes():
    layer, inputs = nn.Linear(5, 3), [torch.randn(4, 5, requires_grad=True) for _ in range(2)]

    def function(x):
        return (layer(x).tanh().t() * 2).sigmoid() * 3

    def gradients(function):
        results = [function(x).mul_(2) for x in inputs]
        return [
            torch.autograd.grad(result, [x, layer.weight], torch.ones(3, 1).expand(3, 4))
            for x, result in zip(inputs, results, strict=True)
        ]

    compiled = strictly(function)
    torch.testing.assert_close(gradients(compiled), gradients(function))
    gradient = torch.randn(4, 3).t()
    with pytorch_computes():
        torch.autograd.grad(compiled(inputs[0]), layer.weight, gradient)


def test_dropout_is_seeded_and_its_gradient_has_the_same_mask():
    compiled, x = strictly(nn.Dropout(0.5)), torch.ones(400, requires_grad=True)
    results = [(torch.manual_seed(seed), compiled(x))[1] for seed in (1, 1, 2)]
    assert torch.equal(results[0], results[1]) and not torch.equal(results[0], results[2])
    assert 150 < results[0].count_nonzero() < 250
    assert torch.equal(torch.autograd.grad(results[0].sum(), x)[0], results[0])


def test_a_checkpoint_keeps_its_dropout_mask_and_its_attention():
    def block(x):
        attended = nn.functional.scaled_dot_product_attention(x, x, x)
        return nn.functional.dropout(attended.exp(), 0.5)

    x = torch.randn(1, 2, 6, 8, requires_grad=True)
    output = strictly(lambda x: checkpoint(block, x, use_reentrant=False))(x)
    plain = nn.functional.scaled_dot_product_attention(x, x, x).exp()
    (expected,) = torch.autograd.grad(plain, x, 2.0 * (output != 0))
    assert_near(expected, torch.autograd.grad(output.sum(), x)[0], 1e-4)
