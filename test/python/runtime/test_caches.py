"""Outputs that extend inputs, and grow in their memory."""

import copy

import numpy as np
import pytest
import torch

import trt
from graphs import network, randn
from support import build
from trt._caches import Growth

HEADS, SIZE = 2, 64
DECODER = """
    q, k, v = Split<axis = 1>(x, heads)
    present_k = Concat<axis = 2>(past_k, k)
    present_v = Concat<axis = 2>(past_v, v)
    y = Attention(q, present_k, present_v)
"""


def rows(count, heads=HEADS):
    return randn(3, heads, count, SIZE).astype(np.float16)


def make_step(count):
    return {"x": rows(count, 4 * HEADS)}


def make_network(body=DECODER, dtype=np.float16, **constants):
    """The keys and the values have a length each, as PyTorch's exporter names them."""
    inputs = make_step(1) | {"past_k": rows(1), "past_v": rows(1)}
    inputs = {name: x.astype(dtype) for name, x in inputs.items()}
    lengths = {"x": "S", "past_k": "K", "past_v": "V"}
    dims = {name: ("B", x.shape[1], lengths[name], SIZE) for name, x in inputs.items()}
    outputs, heads = ["y", "present_k", "present_v"], HEADS * np.array([2, 1, 1])
    return network(body, inputs, dims, outputs, opset=23, heads=heads, **constants)


def make_decoder(target, **options):
    return build(make_network(), target, "attention", **options)


def check_step(step, past, y, present, is_causal=False):
    q, *new = np.split(step["x"], [2 * HEADS, 3 * HEADS], 1)
    for before, added, after in zip(past, new, present, strict=True):
        np.testing.assert_array_equal(after, np.concatenate([before, added], 2))
    mask = torch.ones(q.shape[2], present[0].shape[2], dtype=torch.bool)
    expected = torch.nn.functional.scaled_dot_product_attention(
        *(torch.from_numpy(x).float() for x in (q, *present)),
        mask.tril(past[0].shape[2]) if is_causal else None,
        enable_gqa=True,
    )
    np.testing.assert_allclose(y, expected, atol=4e-3)


def get_store(caches):
    return caches[0]._origin[2]


def advance(model, past, count=1, is_causal=False):
    """One step with `DeviceArray`s, which is checked."""
    step, names = make_step(count), ["present_k", "present_v"]
    before = [x.numpy() if isinstance(x, trt.DeviceArray) else x for x in past]
    outputs = model.run(step | {"past_k": past[0], "past_v": past[1]}, keep=names)
    present = [outputs[name] for name in names]
    check_step(step, before, outputs["y"], [x.numpy() for x in present], is_causal)
    return present


@pytest.mark.tensor_cores
def test_a_cache_that_is_handed_back_seldom_moves(target):
    model, past, stores = make_decoder(target), [rows(0), rows(0)], []
    for count in [5, *[1] * 12, 100, *[1] * 14, 300, 1, 1, 1]:
        past = advance(model, past, count)
        stores.append(get_store(past))
    # Dense, then with room for 128 and for 320 rows, dense again for the long step, and once more.
    assert [store.capacity for store in dict.fromkeys(stores)] == [0, 128, 320, 0, 768]


@pytest.mark.tensor_cores
def test_one_causal_plan_for_prompts_and_steps(target):
    body = """
        q, k, v = Split<axis = 1>(x, heads)
        y, present_k, present_v = Attention<is_causal = 1>(q, k, v, , past_k, past_v)
    """
    bounds = {"x": (8, 1, 1, 2048), "past_k": (2, 0, 1000, 2048), "past_v": (2, 0, 1000, 2048)}
    shapes = {
        name: [(3, heads, n, SIZE) for n in sizes] for name, (heads, *sizes) in bounds.items()
    }
    model, past = build(make_network(body), target, "attention", shapes=shapes), [rows(0), rows(0)]
    for count in 700, 1, 1, 1, 1, 1, 1, 1, 333, 5, 1:
        past = advance(model, past, count, is_causal=True)


@pytest.mark.tensor_cores
def test_a_model_in_fp32_keeps_its_cache_in_fp16(target):
    options = {"precision": "fp16", "io_types": {"p*": "fp16"}}
    model = build(make_network(dtype=np.float32), target, "attention", **options)
    past, names = [rows(0), rows(0)], ["present_k", "present_v"]
    for count in 9, 1, 1:
        step, before = make_step(count), [x if count > 1 else x.numpy() for x in past]
        inputs = {"x": np.float32(step["x"]), "past_k": past[0], "past_v": past[1]}
        outputs = model.run(inputs, keep=names)
        past = [outputs[name] for name in names]
        check_step(step, before, outputs["y"], [x.numpy() for x in past])
    assert get_store(past).capacity
    inputs["x"][:, -1] = 1e6
    with pytest.raises(trt.Fault, match=r"node_present_v.* 65504"):
        model.run(inputs)


def test_a_merged_decoder_converts_only_the_new_rows(target):
    body = """present = If(goes_on) <
        then_branch = a () => (float[?, ?] c) { n = Neg(x)  c = Concat<axis = 0>(past, n) },
        else_branch = b () => (float[?, ?] n) { n = Neg(x) }>"""
    inputs = {"goes_on": np.array(True), "x": randn(2, 8), "past": randn(5, 8)}
    model = network(body, inputs, {"past": ("P", 8)}, ["present"])
    options = {"precision": "fp16", "io_types": {"p*": "fp16"}}
    # One for the condition, and one in each branch.
    assert len(trt.compile(model, target, **options).layers) == 3
    compiled, past = build(model, target, **options), np.float16(inputs["past"])
    for goes_on, kept in (True, past), (False, past[:0]):
        present = compiled.run(inputs | {"goes_on": np.array(goes_on), "past": past})["present"]
        np.testing.assert_array_equal(present, np.concatenate([kept, np.float16(-inputs["x"])]))


def test_older_outputs_stay_as_they_were(target):
    model, prefix = make_decoder(target), [rows(0), rows(0)]
    for _ in range(3):
        prefix = advance(model, prefix)
    first = advance(model, prefix)
    expected = first[0].numpy()
    second = advance(model, advance(model, prefix))
    assert get_store(first) is get_store(prefix) is not get_store(second)
    np.testing.assert_array_equal(first[0].numpy(), expected)
    # One array as both caches, a mixture with NumPy, and a run that keeps nothing.
    advance(model, [first[0], first[0]])
    advance(model, [second[0], second[1].numpy()])
    step = make_step(1)
    outputs = model.run(step | {"past_k": second[0], "past_v": second[1]})
    present = [outputs["present_k"], outputs["present_v"]]
    check_step(step, [x.numpy() for x in second], outputs["y"], present)


def test_two_models_go_on_from_one_prefix_at_once(target, monkeypatch):
    first, second, prefix = make_decoder(target), make_decoder(target), [rows(0), rows(0)]
    for _ in range(3):
        prefix = advance(first, prefix)
    finish, others = Growth.finish, []

    def interrupt(growth, arrays):
        """Another thread's step comes between this one's launches and its results."""
        monkeypatch.setattr(Growth, "finish", finish)
        others.extend(advance(second, prefix))
        return finish(growth, arrays)

    monkeypatch.setattr(Growth, "finish", interrupt)
    assert get_store(advance(first, prefix)) is not get_store(others)


def test_the_capacity_keeps_to_the_profile(target):
    bounds = {"x": (8, 1, 4), "past_k": (2, 0, 8), "past_v": (2, 0, 8)}
    shapes = {
        name: [(3, heads, n, SIZE) for n in (least, 1, most)]
        for name, (heads, least, most) in bounds.items()
    }
    model, past = make_decoder(target, shapes=shapes), [rows(0), rows(0)]
    for count in *[1] * 8, 4:
        past = advance(model, past, count)
    assert get_store(past).capacity == 12


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_pytorchs_tensors_keep_their_own_values(target, mode):
    model, device = make_decoder(target), "cpu" if target == "host" else "cuda"

    def run(past):
        step = make_step(1)
        before = [x.clone().cpu().numpy() for x in past]
        arguments = [torch.from_numpy(x).to(device) for x in step.values()]
        outputs = dict(zip(model.outputs, model(*arguments, *past), strict=True))
        present = [outputs["present_k"], outputs["present_v"]]
        check_step(step, before, outputs["y"].cpu(), [x.clone().cpu().numpy() for x in present])
        return present

    with mode():
        history = [[torch.from_numpy(rows(4)).to(device) for _ in "kv"]]
        for _ in range(8):
            history.append(run(history[-1]))
        assert history[1][0].is_contiguous()
        assert len({torch._C._data_address(keys) for keys, _ in history[2:]}) == 1

        newest, older = history[-1][0].clone(), history[4][0].clone()
        history[3][0].zero_()
        assert torch.equal(history[-1][0], newest)
        # Beam search reorders a cache, and then goes on from it.
        history[-1][0].copy_(newest.flip(0))
        assert torch.equal(history[4][0], older)
        run(run(history[-1]))
        run(copy.deepcopy(history[5]))


class Caller:
    """An execution context, with each cache in a buffer of NaNs that has room for 40 rows."""

    def __init__(self, target):
        self.device = "cpu" if target == "host" else "cuda"
        model = make_decoder(target)
        self.engine = model._engine
        self.context = self.engine.create_execution_context()
        self.check = model._reporter.check
        self.buffers = torch.full((2, 3, HEADS, 40, SIZE), torch.nan, device=self.device).half()

    def run(self, length, step, outputs=None):
        tensors = {name: torch.from_numpy(x).to(self.device) for name, x in step.items()}
        for name, x in tensors.items():
            self.context.set_input_shape(name, x.shape)
        tensors["y"] = tensors["x"][:, : 2 * HEADS].clone(memory_format=torch.contiguous_format)
        outputs = self.buffers if outputs is None else outputs
        for name, past, present in zip("kv", self.buffers, outputs, strict=True):
            self.context.set_input_shape(f"past_{name}", (3, HEADS, length, SIZE))
            tensors |= {f"past_{name}": past, f"present_{name}": present}
        for name, x in tensors.items():
            self.context.set_tensor_address(name, x.data_ptr())
        self.check(self.context.execute_async_v3(0))
        return tensors["y"].cpu()


@pytest.mark.tensor_cores
def test_a_buffer_of_full_capacity(target):
    caller, length = Caller(target), 0
    assert caller.engine.get_cache_input("present_v") == "past_v"
    assert caller.engine.get_cache_axis("present_v") == 2
    assert (caller.engine.get_cache_input("y"), caller.engine.get_cache_axis("y")) == (None, -1)
    assert caller.context.set_caches_in_place(40)
    for count in 21, *[1] * 10, 9:
        step, past = make_step(count), caller.buffers[..., :length, :].cpu().numpy().copy()
        y = caller.run(length, step)
        length += count
        check_step(step, past, y, caller.buffers[..., :length, :].cpu().numpy())
        assert caller.buffers[..., length:, :].isnan().all()
    assert tuple(caller.context.get_tensor_shape("present_k")) == (3, HEADS, 40, SIZE)
    assert tuple(caller.context.get_tensor_strides("past_k"))[1] == 40 * SIZE


def test_growing_in_place_needs_no_more_of_the_callers_memory():
    strategy = trt.ExecutionContextAllocationStrategy.USER_MANAGED
    context = make_decoder("host")._engine.create_execution_context(strategy)
    for name, x in (make_step(5) | {"past_k": rows(600), "past_v": rows(600)}).items():
        assert context.set_input_shape(name, x.shape)
    size = context.update_device_memory_size_for_shapes()
    assert context.set_caches_in_place(1000)
    assert 0 < context.update_device_memory_size_for_shapes() <= size


def test_mistakes_about_the_capacity(target):
    caller = Caller(target)
    caller.context.set_caches_in_place(40)
    with pytest.raises(trt.Error, match=r"'present_k' would have .*41.* capacity of 40"):
        caller.run(40, make_step(1))
    with pytest.raises(trt.Error, match=r"'past_k' has the shape .*41.* capacity of 40"):
        caller.run(41, make_step(1))
    with pytest.raises(trt.Error, match="'past_k' and 'present_k' need one address"):
        caller.run(3, make_step(1), caller.buffers.clone())
    with pytest.raises(trt.Error, match="expected a capacity from 1"):
        caller.check(caller.context.set_caches_in_place(0))
    assert caller.buffers.isnan().all()


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_attention_reads_the_cache_where_it_lies(dtype):
    model = trt.compile(make_network(dtype=dtype), "sm_90", "fp16", io_types={"*": "fp16"})
    schedules = {schedule.partition("<")[0] for _, schedule in model.layers}
    assert schedules == {"map", "wgmma_attention"}
    # One writes the new rows of both caches. The other moves the old ones, unless they stay.
    assert sum(schedule.startswith("map") for _, schedule in model.layers) == 2


def test_lengths_that_must_agree_are_checked(target):
    with pytest.raises(trt.Error, match=r"node_y: expected .* 4 .* got 6"):
        make_decoder(target).run(make_step(1) | {"past_k": rows(3), "past_v": rows(5)})
