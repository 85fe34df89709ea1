"""Nested arguments, decompositions, control flow and what cannot be compiled."""

import collections
import dataclasses
import inspect

import pytest
import torch
import torch.nn.functional as F
from compiling import Apply, assert_near, check
from torch import nn
from transformers import (
    BatchEncoding,
    DynamicCache,
    LlamaConfig,
    LlamaForCausalLM,
    MixtralConfig,
    MixtralModel,
)

import forge
import tilework

Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass(frozen=True)
class Box:
    content: torch.Tensor
    label: str = "box"


class Nested(nn.Module):
    def forward(self, pair, table, scale=1.0, *, box=None):
        total = (pair.left - pair.right[0]) * scale + table["b"] * table["a"]
        return {"none": None, "box": Box(total), "rest": [3, box.content + 1] if box else []}


def nested_arguments():
    a, b, c, d = torch.randn(4, 3)
    return Pair(a, [b]), {"a": c, "b": d, "unused": None}, 2.0


def test_nested_inputs_are_matched_by_place_and_name():
    model = Nested()
    compiled = forge.compile(model, nested_arguments())
    pair, table, scale = nested_arguments()
    expected = model(pair, table, scale)["box"].content
    assert_near(expected, *compiled(pair, table, scale))
    assert_near(expected, *compiled(scale=scale, table=dict(reversed(table.items())), pair=pair))
    assert_near(expected, *compiled(pair.left, *pair.right, table["a"], table["b"]))
    with pytest.raises(ValueError, match="'scale' was compiled as the constant 2.0"):
        compiled(pair, table, 3.0)
    with pytest.raises(ValueError, match="'table.b' is missing"):
        compiled(pair, {"a": table["a"]}, scale)
    with pytest.raises(ValueError, match="'box.content' was not among"):
        compiled(pair, table, scale, box=Box(pair.left))


def test_keyword_arguments_come_as_a_dict():
    pair, table, _ = nested_arguments()
    given = {"pair": pair, "table": table, "box": Box(torch.ones(2))}
    total, rest = forge.compile(Nested(), given)(**given | {"box": Box(torch.zeros(2))})
    assert_near(Nested()(**given)["box"].content, total)
    assert rest.tolist() == [1, 1]


@torch.no_grad()
def test_hugging_face_inputs_outputs_and_caches():
    sizes = {"hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 2}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=50, num_hidden_layers=1, **sizes)).eval()
    ids = torch.randint(50, (1, 6))
    encoding = BatchEncoding({"input_ids": ids, "attention_mask": torch.ones_like(ids)})
    expected = model(**encoding)
    logits, keys, values = forge.compile(model, encoding)(**encoding)
    assert_near(expected.logits, logits)
    assert_near(expected.past_key_values.layers[0].keys, keys)
    assert_near(expected.past_key_values.layers[0].values, values)
    assert isinstance(expected.past_key_values, DynamicCache)
    with pytest.raises(NotImplementedError, match="cache that grows"):
        forge.compile(model, {"input_ids": ids, "past_key_values": expected.past_key_values})


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.05)])
@torch.no_grad()
def test_a_mixture_of_experts_routes_each_run_anew(dtype, tolerance):
    sizes = {"hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 2}
    config = MixtralConfig(vocab_size=50, num_hidden_layers=1, num_key_value_heads=1, **sizes)
    config.initializer_range, config.use_cache = 0.5, False
    model = MixtralModel(config).to(dtype).eval()
    compiled = forge.compile(model, [torch.randint(50, (1, 9))])
    ids = torch.randint(50, (1, 9))
    assert_near(model(ids).last_hidden_state, *compiled(ids), tolerance)


def test_ops_without_rows_are_decomposed():
    def tail(x):
        return (
            F.cosine_similarity(x, x.flip(0)),
            F.local_response_norm(x, 2),
            torch.einsum("abc,dbc->ad", x, x),
            torch.histc(x, 5, -1, 1.5),
            torch.kron(x[0], x[1]),
            (x * 2).renorm_(2, 0, 1.5),
        )

    assert {"cosine_similarity", "kron", "renorm"}.isdisjoint(tilework.supported_ops())
    check(tail, torch.randn(2, 3, 4))


def test_cond_takes_the_branch_of_each_run():
    model = Apply(lambda x: torch.cond(x.sum() > 0, lambda y: y.sin(), lambda y: y * 2, (x,)))
    x = torch.rand(5)
    compiled = forge.compile(model, [x])
    assert_near(x.sin(), *compiled(x))
    assert_near(x * -2, *compiled(-x))


def test_a_number_taken_from_a_tensor_is_read_at_each_run():
    model = Apply(lambda x, y: x * y.max().item())
    compiled = forge.compile(model, [torch.ones(3), torch.ones(2)])
    assert compiled(torch.ones(3), torch.tensor([2.0, 5.0]))[0].tolist() == [5, 5, 5]


def test_float64_is_narrowed_inside_and_refused_outside():
    x = torch.randn(5)
    with pytest.warns(UserWarning, match="float64 is computed as float32"):
        check(lambda x: (x.double().exp() * torch.tensor(2.5, dtype=torch.float64)).float(), x)
    for function, sample in ((torch.Tensor.double, x), (torch.Tensor.float, x.double())):
        with pytest.raises(NotImplementedError, match=r"float64; convert it with \.float\(\)"):
            check(function, sample)


class Unsupported(nn.Module):
    def forward(self, x):
        x = torch.linalg.matrix_exp(x)
        x = torch.complex(x, x).sin().abs() + 1
        return x.nonzero().sum()


def test_unsupported_ops_are_listed_together_with_their_lines():
    with pytest.raises(NotImplementedError) as failure:
        forge.compile(nn.Sequential(Unsupported()), [torch.randn(8, 8)])
    first = inspect.getsourcelines(Unsupported.forward)[1]
    lines = str(failure.value).splitlines()[1:-1]
    problems = ["linalg_matrix_exp: ", "sin: not implemented for complex", "nonzero: "]
    assert len(lines) == 2 * len(problems)
    for number, problem in enumerate(problems):
        assert problem in lines[2 * number]
        assert f"{__file__}:{first + 1 + number} (in 0)" in lines[2 * number + 1]
