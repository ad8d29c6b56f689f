"""Compares torch.compile(backend="trt") with eager mode on the samples of PyTorch's OpInfo.

python test/python/opinfo.py [--dtype float32] [--device cpu] [--samples N] [--dynamic] [NAME...]
"""

import argparse
import collections
import logging
import random
import sys
import warnings

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree

from trt._dynamo import backend

OPERATORS = {op.full_name: op for op in op_db}
# Their results are not defined, or hold memory that was never written.
UNDEFINED = ("empty", "new_empty", "resize_", "resize_as_", "jiterator")


class _Warnings(logging.Handler):
    def emit(self, record):
        self.messages.append(record.getMessage())


def _call(function, sample):
    """Each call gets its own copy of the inputs, and the same random numbers."""
    torch.manual_seed(0)
    copy = sample.transform(lambda x: _clone(x) if torch.is_tensor(x) else x)
    return function(copy.input, *copy.args, **copy.kwargs)


def _clone(x):
    if x.layout != torch.strided:
        return x.clone()
    return x.new_empty(0).set_(x.untyped_storage().clone(), x.storage_offset(), x.shape, x.stride())


def _compare(actual, expected):
    """Within a few roundings of the largest element, since sums cancel."""
    for x, y in zip(*map(_pytree.tree_leaves, (actual, expected)), strict=True):
        tolerances = {}
        if torch.is_tensor(y) and y.is_floating_point() and y.layout == torch.strided:
            bound = 1e-4 if y.dtype.itemsize >= 4 else 3e-2
            finite = y[y.isfinite()].abs().double()
            tolerances = {"rtol": bound, "atol": bound / 8 * max([1, *finite.flatten().tolist()])}
        torch.testing.assert_close(x, y, equal_nan=True, **tolerances)


def check(op, sample):
    """Returns "compiled", "fell back", "wrong", "failed" or "not reached", and the details."""
    function, graphs, handler = op.get_op(), [], _Warnings()
    handler.messages = []
    tensors = [
        x
        for x in _pytree.tree_leaves((sample.input, sample.args, sample.kwargs))
        if torch.is_tensor(x)
    ]
    try:
        expected = _call(function, sample)
    except Exception:
        return "not reached", ""
    tensors += [x for x in _pytree.tree_leaves(expected) if torch.is_tensor(x)]
    is_real = all(x.layout == torch.strided and not x.is_complex() for x in tensors)

    def compile_graph(module, inputs):
        graphs.append(module)
        return backend(module, inputs, {"cache": False})

    actual = None
    torch.compiler.reset()
    logging.getLogger("trt").addHandler(handler)
    try:
        actual = _call(
            torch.compile(lambda *a, **k: function(*a, **k), backend=compile_graph), sample
        )
        _compare(actual, expected)
    except Exception as error:
        if (
            isinstance(error, AssertionError)
            and actual is not None
            and _is_also_right(op, sample, actual)
        ):
            return "compiled", ""
        return _blame(function, sample, expected, error)
    finally:
        logging.getLogger("trt").removeHandler(handler)
    fallbacks = [message for message in handler.messages if message.startswith("PyTorch runs")]
    if not graphs or not is_real:
        return "not reached", ""
    return ("fell back", " ".join(fallbacks[0].split()[6:])) if fallbacks else ("compiled", "")


def _is_also_right(op, sample, actual):
    """Ties may be broken in any way, and BF16 may be nearer to FP64 than eager mode's is."""
    try:
        if op.name == "topk":
            _compare(actual[0], _call(op.get_op(), sample)[0])
            dim = sample.args[1] if sample.args[1:] else -1
            _compare(sample.input.gather(dim, actual[1]), actual[0])
        elif op.name in ("kthvalue", "mode"):
            _compare(actual[0], _call(op.get_op(), sample)[0])
            given = sample.args[op.name == "kthvalue" :]
            dim = given[0] if given else sample.kwargs.get("dim", -1)
            values, indices = (y.flatten() for y in actual)
            rows = sample.input.movedim(dim, -1).reshape(len(values), -1)
            _compare(rows.gather(1, indices[:, None])[:, 0], values)
        elif all(y.dtype == torch.bfloat16 for y in _pytree.tree_leaves(actual)):
            wide = sample.transform(
                lambda x: x.double() if torch.is_tensor(x) and x.is_floating_point() else x
            )
            _compare(actual, _pytree.tree_map(torch.Tensor.bfloat16, _call(op.get_op(), wide)))
        else:
            return False
    except (AssertionError, AttributeError):
        return False
    return True


def _blame(function, sample, expected, error):
    """What also differs when PyTorch itself runs the traced graph has not reached trt."""
    torch.compiler.reset()
    try:
        _compare(
            _call(torch.compile(lambda *a, **k: function(*a, **k), backend="aot_eager"), sample),
            expected,
        )
    except Exception:
        return "not reached", ""
    return "wrong" if isinstance(
        error, AssertionError
    ) else "failed", f"{' '.join(str(error).split())[:400]} for {sample.summary()}"


def check_operator(name, dtype, device, most=None):
    """The worst outcome among the samples, or among a seeded choice of `most` of them."""
    op = OPERATORS[name]
    if name.startswith(UNDEFINED) or dtype not in op.supported_dtypes(device):
        return "not reached", ""
    # Where TF32 is allowed, cuDNN and trt may each use it for other convolutions.
    exact = torch.backends.cudnn.flags(enabled=True, allow_tf32=False)
    with warnings.catch_warnings(action="ignore"), torch.no_grad(), exact:
        torch.manual_seed(0)
        samples = list(op.sample_inputs(device, dtype))
        if most and len(samples) > most:
            samples = random.Random(name).sample(samples, most)
        outcomes = dict(check(op, sample) for sample in samples)
    order = "wrong", "failed", "fell back", "compiled"
    return next(((kind, outcomes[kind]) for kind in order if kind in outcomes), ("not reached", ""))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(OPERATORS))
    parser.add_argument("--dtype", default="float32", help="several are joined by commas")
    parser.add_argument("--operators", type=int, help="how many to draw for each type")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--samples", type=int)
    parser.add_argument("--part", default="0/1")
    parser.add_argument("--dynamic", action="store_true")
    options = parser.parse_args()
    torch._dynamo.config.assume_static_by_default = not options.dynamic
    index, parts = map(int, options.part.split("/"))
    counts = collections.Counter()
    logging.getLogger("trt").propagate = False
    torch.set_num_threads(1)
    for dtype in options.dtype.split(","):
        names = options.names[index::parts]
        for name in sorted(random.Random(dtype).sample(names, options.operators or len(names))):
            outcome, detail = check_operator(
                name, getattr(torch, dtype), options.device, options.samples
            )
            counts[outcome] += 1
            print(f"{outcome}: {name} {dtype} {detail}", flush=True)
    print(dict(counts))
    return bool(counts["wrong"] + counts["failed"])


if __name__ == "__main__":
    sys.exit(main())
