"""Which changes of weights and sizes a plan takes, and which need a new one."""

import torch
from torch import nn

from eager import assert_same, compiled, perceptron
from trt._dynamo import plans


def test_a_graph_of_weights_alone(device):
    model = perceptron(device)
    assert_same(compiled(lambda: model[0].bias.exp())(), model[0].bias.exp())


def test_sizes_outgrow_the_plan(device, builds):
    model = perceptron(device)
    fast = compiled(model, dynamic=True)
    for rows in (3, 12, 2, 100, 3, 400):
        x = torch.randn(rows, 16, device=device)
        assert_same(fast(x), model(x))
    assert len(builds) == 2


def test_sizes_that_only_a_decomposition_assumes(device):
    """Dynamo leaves the length open, but the pool turns it into a window."""

    def function(x):
        return nn.functional.adaptive_avg_pool1d(x, 4).amax(-1)

    fast = compiled(function, dynamic=True)
    for shape in ((2, 3, 8), (2, 3, 12), (4, 3, 9)):
        x = torch.randn(shape, device=device)
        assert_same(fast(x), function(x))


def test_python_numbers(device, builds):
    def function(x, start, scale):
        return x[start:] * scale + start, len(x) * 2

    fast, x = compiled(function, dynamic=True), torch.randn(9, 4, device=device)
    for numbers in ((3, 0.5), (4, 0.5), (2, 0.5), (3, 1.5)):
        (y, size), expected = fast(x, *numbers), function(x, *numbers)
        assert_same(y, expected[0])
        assert size == 18
    assert len(builds) == 1


def test_weights_are_read_where_they_are(device, builds):
    model, x = perceptron(device), torch.randn(4, 16, device=device)
    fast = compiled(model)
    changes = [
        lambda: None,
        lambda: model[0].weight.mul_(2),
        lambda: model[0].weight.data[0].add_(1),
        lambda: model[0].weight.detach().cpu().numpy().fill(0.5),
        lambda: model[1].running_mean.fill_(0.5),
        lambda: setattr(model[0].bias, "data", torch.randn_like(model[0].bias)),
        lambda: setattr(model[0], "bias", nn.Parameter(torch.randn_like(model[0].bias))),
        lambda: model.load_state_dict(perceptron(device).state_dict()),
    ]
    for change in changes:
        change()
        assert_same(fast(x), model(x))
    assert len(builds) == 1


def test_weights_that_move_within_their_storage(device):
    model, x = nn.Linear(4, 4, device=device), torch.randn(2, 4, device=device)
    fast, bank = compiled(model), torch.randn(2, 4, 4, device=device)
    expected = [x @ weight.T + model.bias for weight in bank]
    for weight, y in zip(bank, expected, strict=True):
        model.weight.data = weight
        assert_same(fast(x), y)


def test_frozen_weights_belong_to_their_module(device, builds, monkeypatch, caplog):
    monkeypatch.setattr(plans, "_MAX_FREEZES", 2)
    models, x = [perceptron(device) for _ in range(5)], torch.randn(4, 16, device=device)
    fast = compiled(lambda model, x: model(x), freeze=True)
    for model in models[:2] + models:
        assert_same(fast(model, x), model(x))
    assert len(builds) == 3
    assert "keep changing" in caplog.text


def test_equal_blocks_share_a_plan(device, builds):
    blocks, x = [perceptron(device) for _ in range(3)], torch.randn(4, 16, device=device)
    for block in blocks:
        assert_same(compiled(block)(x), block(x))
    assert len(builds) == 1
