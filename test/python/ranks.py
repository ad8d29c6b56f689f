"""What each rank of a parallel job checks. As a script, it is one rank of an MPI job."""

import ml_dtypes
import numpy as np
import torch

import trt
from engines import Log, run
from graphs import randn, weights
from support import BOUNDS, assert_close

Collective, Reduce = trt.CollectiveOperation, trt.ReduceOperation


class Rank:
    """All ranks draw the same random numbers, so each knows the inputs of the others."""

    def __init__(self, target, number, count, communicator):
        self.target, self.number, self.count = target, number, count
        self.communicator = communicator
        self.log = Log()

    def build(self, define, inputs, *flags):
        """`define` takes the network and its inputs, whose first axes are dynamic."""
        builder = trt.Builder(self.log)
        network = builder.create_network()
        types = {trt.nptype(dtype): dtype for dtype in (trt.float32, trt.float16, trt.int32)}
        tensors = [
            network.add_input(name, types[array.dtype.type], (-1, *array.shape[1:]))
            for name, array in inputs.items()
        ]
        for tensor in tensors:
            tensor.set_dimension_name(0, "batch")
        for name, tensor in define(network, *tensors).items():
            tensor.name = name
            network.mark_output(tensor)
        config = builder.create_builder_config()
        config.targets = self.target
        config.flags = sum(1 << int(flag) for flag in flags)
        return builder.build_serialized_network(network, config)

    def load(self, define, inputs, *flags):
        plan = self.build(define, inputs, *flags)
        assert plan is not None, self.log.errors
        engine = trt.Runtime(self.log).deserialize_cuda_engine(plan, self.target)
        return engine.create_execution_context()

    def run(self, define, inputs, *flags):
        context = self.load(define, inputs, *flags)
        assert context.set_communicator(self.communicator), self.log.errors
        # On a GPU, the kernels around a collective are a graph from the second run on.
        outputs = [run(context, inputs) for _ in range(3)]
        assert all(outputs), self.log.errors
        return outputs[-1]

    def exchange(self, network, x, operation, reduction=Reduce.NONE, root=-1):
        layer = network.add_dist_collective(x, operation, reduction, root, [])
        layer.num_ranks = self.count
        return layer.get_output(0)


def check_collectives(rank):
    last = rank.count - 1
    reductions = {"SUM": np.sum, "PROD": np.prod, "MAX": np.max, "MIN": np.min, "AVG": np.mean}

    def define(network, x):
        def exchange(*arguments):
            return rank.exchange(network, x, *arguments)

        outputs = {name: exchange(Collective.ALL_REDUCE, Reduce[name]) for name in reductions}
        narrow = network.add_cast(x, trt.bfloat16).get_output(0)
        narrow = rank.exchange(network, narrow, Collective.ALL_REDUCE, Reduce.SUM)
        return outputs | {
            "bf16": network.add_cast(narrow, trt.float32).get_output(0),
            "gathered": exchange(Collective.ALL_GATHER),
            "broadcast": exchange(Collective.BROADCAST, Reduce.NONE, last),
            "reduced": exchange(Collective.REDUCE, Reduce.SUM, last),
            "scattered": exchange(Collective.REDUCE_SCATTER, Reduce.SUM),
        }

    for dtype in np.float32, np.float16, np.int32:
        # Small even integers, whose results are exact in every type.
        xs = (2 * np.round(4 * randn(rank.count, 2 * rank.count, 3))).astype(dtype)
        expected = {name: reduce(xs, axis=0).astype(dtype) for name, reduce in reductions.items()}
        total = expected["SUM"]
        expected["bf16"] = np.float32(total.astype(ml_dtypes.bfloat16))
        expected |= {"gathered": np.concatenate(xs), "broadcast": xs[last], "reduced": total}
        expected["scattered"] = np.split(total, rank.count)[rank.number]
        for name, actual in rank.run(define, {"x": xs[rank.number]}).items():
            np.testing.assert_array_equal(actual, expected[name], name, strict=True)


def check_tensor_parallel_mlp(rank):
    """Each rank has some columns of the first matrix, and those rows of the second."""
    x, up, down = randn(5, 32), weights(32, 64, fan_in=32), weights(64, 24, fan_in=64)
    own_up = np.split(up, rank.count, axis=1)[rank.number].copy()
    own_down = np.split(down, rank.count)[rank.number]

    def define(network, x):
        def multiply(x, matrix):
            w, plain = network.add_constant(matrix.shape, matrix), trt.MatrixOperation.NONE
            return network.add_matrix_multiply(x, plain, w.get_output(0), plain).get_output(0)

        hidden = network.add_activation(multiply(x, own_up), trt.ActivationType.RELU)
        part = multiply(hidden.get_output(0), own_down)
        total = rank.exchange(network, part, Collective.ALL_REDUCE, Reduce.SUM)
        return {"y": network.add_activation(total, trt.ActivationType.TANH).get_output(0)}

    expected = np.tanh(np.maximum(x @ up, 0) @ down)
    assert_close(rank.run(define, {"x": x})["y"], expected)
    assert_close(rank.run(define, {"x": x}, trt.BuilderFlag.FP16)["y"], expected, BOUNDS["fp16"])


def check_head_parallel_attention(rank):
    def define(network, q, k, v, mask):
        layer = network.add_attention(q, k, v, trt.AttentionNormalizationOp.SOFTMAX, False)
        layer.mask = mask
        layer.num_ranks = rank.count
        return {"y": layer.get_output(0)}

    for key_heads, mask_heads in (4, 8), (1, 1):
        q, k, v = randn(3, 8, 5, 16) / 4, randn(3, key_heads, 7, 16), randn(3, key_heads, 7, 16)
        inputs = {"q": q, "k": k, "v": v, "mask": randn(3, mask_heads, 5, 7)}
        expected = torch.nn.functional.scaled_dot_product_attention(
            *map(torch.tensor, inputs.values()), scale=1, enable_gqa=True
        )
        assert_close(rank.run(define, inputs)["y"], expected.numpy())


def check_wrong_number_of_ranks(rank):
    larger = Rank(rank.target, rank.number, rank.count + 1, rank.communicator)
    inputs = {"x": randn(4)}
    context = larger.load(
        lambda network, x: {"y": larger.exchange(network, x, Collective.ALL_GATHER)}, inputs
    )
    assert not context.set_communicator(rank.communicator)
    assert f"for {larger.count} ranks, but the communicator has {rank.count}" in larger.log.errors
    assert run(context, inputs) is None
    assert "needs a communicator" in larger.log.errors


CHECKS = [
    check_collectives,
    check_tensor_parallel_mlp,
    check_head_parallel_attention,
    check_wrong_number_of_ranks,
]

if __name__ == "__main__":
    from mpi4py.MPI import COMM_WORLD

    for check in CHECKS:
        check(Rank("host", COMM_WORLD.rank, COMM_WORLD.size, COMM_WORLD.handle))
    print(f"rank {COMM_WORLD.rank} of {COMM_WORLD.size} passed")
