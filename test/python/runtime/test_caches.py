"""Outputs that extend inputs, and grow in their memory."""

import copy

import numpy as np
import pytest
import torch

import trt
from graphs import network, randn, untyped, weights
from support import assert_close, build, reference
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
    # One for the condition, one in each branch, and one for old rows that have to move.
    assert len(trt.compile(model, target, **options).layers) == 4
    compiled, past = build(model, target, **options), np.float16(inputs["past"])
    for goes_on, kept in (True, past), (False, past[:0]):
        present = compiled.run(inputs | {"goes_on": np.array(goes_on), "past": past})["present"]
        np.testing.assert_array_equal(present, np.concatenate([kept, np.float16(-inputs["x"])]))


def make_merged_decoder(target):
    """The first step ignores its past, which may have any shape."""
    body = """m = Neg(w)  at = Neg(axes)  present, y = If(goes_on) <
        then_branch = a () => (float[?, ?, ?] c, float[?, ?, ?] s) {
            p = MatMul(x, m)  c = Concat<axis = 1>(past, p)  s = ReduceSum(c, at) },
        else_branch = b () => (float[?, ?, ?] p, float[?, ?, ?] s) {
            p = MatMul(x, m)  s = ReduceMax(p, at) }>"""
    inputs = {"goes_on": np.array(True), "x": randn(2, 2, 8), "past": randn(2, 5, 8)}
    dims = {"x": ("B", "S", 8), "past": ("B", "P", 8)}
    model = network(body, inputs, dims, ["present", "y"], w=randn(8, 8), axes=[-1])
    return model, build(model, target, tf32=False)


def advance_like_reference(model, compiled, inputs, pasts):
    """One step with `DeviceArray`s, which must leave those that it is given as they were."""
    before = {n: x.numpy() if isinstance(x, trt.DeviceArray) else x for n, x in pasts.items()}
    names = [name.replace("past", "present") for name in pasts]
    outputs = compiled.run(inputs | pasts, keep=names)
    for name, expected in reference(model, inputs | before).items():
        assert_close(
            outputs[name].numpy() if name in names else outputs[name], expected, 1e-5, name
        )
    for name, x in pasts.items():
        np.testing.assert_array_equal(
            x.numpy() if isinstance(x, trt.DeviceArray) else x, before[name]
        )
    return dict(zip(pasts, map(outputs.get, names), strict=True))


def test_the_cache_of_a_merged_decoder_grows_in_place(target):
    (model, compiled), pasts, stores = make_merged_decoder(target), {"past": randn(1, 1, 8)}, []
    steps = [(False, 2, 3), *[(True, 2, 1)] * 7, (False, 2, 40), (True, 2, 2), (False, 5, 1)]
    for goes_on, batch, count in [*steps, (True, 5, 1), (False, 9, 3)]:
        inputs = {"goes_on": np.array(goes_on), "x": randn(batch, count, 8)}
        pasts = advance_like_reference(model, compiled, inputs, pasts)
        stores.append(get_store([*pasts.values()]))
    assert len(set(stores[1:8])) == 1
    assert [store.capacity for store in dict.fromkeys(stores)] == [0, 128, 0, 128, 0, 128, 0]


def test_a_cache_in_a_branch_that_the_device_takes_stays_dense(target):
    body = """present_a = Concat<axis = 1>(past_a, x)  present_b = If(flag) <
        then_branch = a () => (float[?, ?, ?] c) { c = Concat<axis = 1>(past_b, x) },
        else_branch = b () => (float[?, ?, ?] d) { n = Neg(x)  d = Concat<axis = 1>(past_b, n) }>"""
    pasts = {"past_a": randn(2, 3, 8), "past_b": randn(2, 200, 8)}
    inputs = {"flag": np.array(True), "x": randn(2, 1, 8)}
    dims = {"x": (2, "S", 8), "past_a": (2, "P", 8), "past_b": (2, "Q", 8)}
    model = untyped(body, inputs | pasts, "present_a present_b", dims=dims)
    compiled, stores = build(model, target), []
    for step in range(5):
        if step == 3:
            pasts["past_b"] = randn(2, 3, 8)
        inputs = {"flag": np.array(step % 2 == 0), "x": randn(2, 1, 8)}
        pasts = advance_like_reference(model, compiled, inputs, pasts)
        stores.append(get_store([pasts["past_a"]]))
    assert len(set(stores[1:])) == 1


def make_group_query_attention(target):
    """Two layers, as ONNX Runtime's model builder writes them."""
    body = """n = Shape<start = 1>(mask)  total = Cast<to = 6>(n)
              sums = ReduceSum<keepdims = 0>(mask, axes)  ends = Sub(sums, one)
              last = Cast<to = 6>(ends)"""
    for i in 0, 1:
        body += f"""  p{i} = MatMul(x{i}, w)  x{i + 1}, present_k{i}, present_v{i} =
            com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2, do_rotary = 1>
            (p{i}, "", "", past_k{i}, past_v{i}, last, total, cos, sin)"""
    pasts = {f"past_{x}{i}": randn(2, 2, 0, 16) for x in "kv" for i in (0, 1)}
    inputs = {"x0": randn(2, 3, 64), "mask": np.ones((2, 3), np.int64)} | pasts
    dims = {"x0": ("B", "S", 64), "mask": ("B", "T")} | {n: ("B", 2, n, 16) for n in pasts}
    outputs = " ".join(["x2", *(name.replace("past", "present") for name in pasts)])
    constants = {"w": weights(64, 128, fan_in=64), "cos": randn(64, 8), "sin": randn(64, 8)}
    model = untyped(body, inputs, outputs, dims=dims, axes=[1], one=np.int64(1), **constants)
    return model, build(model, target, tf32=False), pasts


def test_the_caches_of_group_query_attention_grow_in_place(target):
    (model, compiled, pasts), stores = make_group_query_attention(target), []
    # In the last steps, the second sequence goes on within the rows that its cache has.
    for count, lengths in [
        (3, [3, 3]),
        *[(1, [n, n]) for n in range(4, 11)],
        (1, [11, 7]),
        (1, [12, 8]),
    ]:
        mask = np.int64(np.arange(max(lengths)) < np.array(lengths)[:, None])
        pasts = advance_like_reference(
            model, compiled, {"x0": randn(2, count, 64), "mask": mask}, pasts
        )
        stores.append(get_store([*pasts.values()]))
    assert len(set(stores[1:8])) == 1
    assert [store.capacity for store in dict.fromkeys(stores)] == [0, 128, 0, 128]


def test_group_query_attention_in_fp32_keeps_its_caches_in_fp16(target):
    model, _, pasts = make_group_query_attention(target)
    compiled = build(model, target, precision="fp16", io_types={"p*": "fp16"})
    assert compiled._engine.get_cache_input("present_v1") == "past_v1"
    pasts = {name: randn(2, 2, 5, 16) for name in pasts}
    inputs = {"x0": randn(2, 1, 64), "mask": np.ones((2, 6), np.int64)}
    outputs = compiled.run(inputs | {name: np.float16(x) for name, x in pasts.items()})
    for name, expected in reference(model, inputs | pasts).items():
        assert_close(np.float32(outputs[name]), expected, 3e-3, name)


def test_a_run_in_place_refuses_to_change_old_rows(target, device):
    _, compiled = make_merged_decoder(target)
    context, cache = (
        compiled._engine.create_execution_context(),
        torch.zeros(1, 9, 8, device=device),
    )
    x, y = torch.ones(2, 1, 1, 8, device=device)
    tensors = {"goes_on": torch.tensor(False, device=device), "x": x, "y": y}
    for name, tensor in (tensors | {"past": cache, "present": cache}).items():
        context.set_tensor_address(name, tensor.data_ptr())
    context.set_input_shape("x", x.shape)
    context.set_input_shape("past", (1, 4, 8))
    context.set_caches_in_place(9)
    with pytest.raises(trt.Error, match=r"keep all 4 rows of its cache, not 0 \('past'\)"):
        compiled._reporter.check(context.execute_async_v3(0))
    assert not cache.any()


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
