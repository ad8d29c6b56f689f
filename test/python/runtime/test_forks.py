"""A call in the child of a fork gives a result or an error, whatever the parent was doing."""

import multiprocessing
import subprocess
import sys
import threading

import onnx
import pytest

import trt
from graphs import network, randn
from support import build, needs_h100

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")

INPUTS = {"x": randn(1 << 20)}
MODEL = network("y = Neg(x)", INPUTS)


def check(model):
    assert (model.run(INPUTS)["y"] == -INPUTS["x"]).all()


def in_child(function):
    child = multiprocessing.get_context("fork").Process(target=function, daemon=True)
    child.start()
    child.join(30)
    child.kill()
    assert child.exitcode == 0


def test_the_host_runs_and_builds():
    model = build(MODEL, "host")
    check(model)
    in_child(lambda: check(model))
    in_child(lambda: check(build(MODEL, "host")))


@pytest.mark.parametrize("loads", [False, True])
def test_another_thread_may_be_in_a_call(loads):
    models, stop = [build(MODEL, "host")], threading.Event()

    def work():
        while not stop.is_set():
            if loads:
                models[0] = trt.Model(models[0]._plan)
            check(models[0])

    other = threading.Thread(target=work)
    other.start()
    try:
        for _ in range(20):
            in_child(lambda: check(models[0]))
    finally:
        stop.set()
        other.join()


def test_the_child_can_exit_as_usual(tmp_path):
    onnx.save(MODEL, tmp_path / "m.onnx")
    script = """if True:
        import os, signal, sys, numpy, trt
        model, inputs = trt.compile(sys.argv[1], "host"), {"x": numpy.ones(1 << 20, "float32")}
        model.run(inputs)
        for _ in range(5):
            model.run(inputs)
            if not os.fork():
                signal.alarm(20)
                sys.exit(int(model.run(inputs)["y"][-1] != -1))
            assert os.wait()[1] == 0
    """
    subprocess.run([sys.executable, "-c", script, tmp_path / "m.onnx"], check=True)


@needs_h100
def test_the_gpu_is_refused_with_the_remedy():
    model = build(MODEL, "sm_90")
    check(model)

    def fail():
        for one in model, trt.Model(model._plan):
            with pytest.raises(trt.Error, match="spawn"):
                one.run(INPUTS)

    in_child(fail)
    check(model)
