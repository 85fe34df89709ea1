"""A safetensors file, such as that of microsoft/resnet-50, may map a float to any byte."""

import torch

import forge


def unaligned(tensor):
    memory = bytearray(1) + tensor.detach().numpy().tobytes()
    moved = torch.frombuffer(memory, dtype=tensor.dtype, offset=1).view(tensor.shape)
    assert moved.data_ptr() % moved.element_size()
    return moved


def test_unaligned_weights_and_inputs_are_read_and_watched():
    torch.manual_seed(0)
    model, x = torch.nn.Linear(5, 3), torch.randn(2, 5)
    model.weight.data = unaligned(model.weight)
    compiled = forge.compile(model, [x])
    torch.testing.assert_close(compiled(unaligned(x))[0], model(x))
    model.weight.data.add_(1)
    torch.testing.assert_close(compiled(x)[0], model(x))
