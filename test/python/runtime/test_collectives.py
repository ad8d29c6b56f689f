"""Collectives and head-parallel attention: two ranks on the host, and one on a GPU."""

import ctypes
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import ranks
import trt
from graphs import randn
from ranks import Collective, Rank, Reduce
from support import needs_h100

MPIEXEC = Path(sys.executable).with_name("mpiexec")


@pytest.mark.skipif(not MPIEXEC.exists(), reason="needs the package mpich")
def test_two_mpi_ranks():
    # With `-m mpi4py`, an exception in one rank ends the other too.
    command = [MPIEXEC, "-n", "2", sys.executable, "-m", "mpi4py", ranks.__file__]
    job = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert job.returncode == 0, job.stderr
    assert job.stdout.count("of 2 passed") == 2


@pytest.fixture(scope="module")
def nccl_communicator():
    class UniqueId(ctypes.Structure):
        _fields_ = (("bytes", ctypes.c_byte * 128),)

    torch.zeros(1, device="cuda")
    nccl, job, communicator = ctypes.CDLL("libnccl.so.2"), UniqueId(), ctypes.c_void_p()
    assert nccl.ncclGetUniqueId(ctypes.byref(job)) == 0
    assert nccl.ncclCommInitRank(ctypes.byref(communicator), 1, job, 0) == 0
    yield communicator.value
    nccl.ncclCommDestroy(communicator)


@needs_h100
@pytest.mark.parametrize("check", ranks.CHECKS)
def test_one_nccl_rank(check, nccl_communicator):
    check(Rank("sm_90", 0, 1, nccl_communicator))


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ((Collective.ALL_REDUCE,), "a way to reduce"),
        ((Collective.BROADCAST, Reduce.NONE, 2), "a root below the 2 ranks"),
        ((Collective.REDUCE_SCATTER, Reduce.SUM), "divides among 2 ranks"),
    ],
)
def test_bad_collective(arguments, reason):
    def define(network, _):
        odd = network.add_constant((3,), values).get_output(0)
        return {"y": rank.exchange(network, odd, *arguments)}

    rank, values = Rank("host", 0, 2, None), randn(3)
    assert rank.build(define, {"x": values}) is None
    assert reason in rank.log.errors


def test_shared_heads_keep_the_attention_kernel():
    def define(network, q, k, v):
        layer = network.add_attention(q, k, v, trt.AttentionNormalizationOp.SOFTMAX, True)
        layer.num_ranks = 2
        return {"y": layer.get_output(0)}

    inputs = dict.fromkeys("qkv", randn(1, 4, 128, 64))
    plan = Rank("sm_90", 0, 2, None).build(define, inputs, trt.BuilderFlag.FP16)
    schedules = [schedule for _, schedule in trt.Model(plan).layers]
    assert any("attention" in schedule for schedule in schedules), schedules


def test_other_layers_keep_one_rank():
    log = ranks.Log()
    network = trt.Builder(log).create_network()
    x = network.add_input("x", trt.float32, (4,))
    layer = network.add_identity(x)
    layer.num_ranks = 2
    assert layer.num_ranks == 1
    assert network.add_dist_collective(x, Collective.ALL_GATHER, Reduce.NONE, -1, [0, 1]) is None
    assert "several ranks" in log.errors
    assert "a communicator of that group" in log.errors
