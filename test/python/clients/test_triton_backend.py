"""The real Triton server with trt's backend, on the loopback interface."""

import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from tritonclient import grpc
from tritonclient.utils import InferenceServerException

import trt
from graphs import network, randint, randn, reseed, weights
from support import ROOT, assert_close, blocks, has_h100, reference
from trt import triton_backend

SERVER = ROOT / ".venv" / "triton" / "pytriton" / "tritonserver" / "bin" / "tritonserver"
INSTANCES = f"instance_group [{{ count: 2, kind: {'KIND_GPU' if has_h100() else 'KIND_CPU'} }}]"
BATCHED = f"""backend: "trt"  max_batch_size: 16  {INSTANCES}
    dynamic_batching {{ max_queue_delay_microseconds: 20000 }}"""
EXACT = 'parameters { key: "tf32" value { string_value: "0" } }'
BROKEN = {
    "wrong_type": (
        BATCHED + 'input [{ name: "i" data_type: TYPE_INT32 dims: [-1] }]',
        "no input 'i' of TYPE_INT32",
    ),
    "wrong_option": (BATCHED + EXACT.replace("tf32", "tf33"), "got 'tf33'"),
}


@pytest.fixture(scope="module")
def model():
    reseed()
    body = """e = Gather(table, i)  p = MatMul(e, w)  y = Tanh(p)
              s = ReduceSum<keepdims = 0>(y, axes)"""
    constants = {"table": randn(50, 16), "w": weights(16, 8, fan_in=16), "axes": [1, 2]}
    return network(body, {"i": randint(0, 50, 2, 3)}, {"i": ("B", "S")}, ["y", "s"], **constants)


@pytest.fixture(scope="module")
def client(model, tmp_path_factory):
    root = tmp_path_factory.mktemp("repository")
    configs = {
        "onnx": BATCHED + EXACT,
        "plan": BATCHED,
        "manual": blocks(ROOT / "docs/serving.md", "protobuf")[0],
        "whole": f'backend: "trt"  {INSTANCES}  {EXACT}',
    } | {name: config for name, (config, _) in BROKEN.items()}
    for name, config in configs.items():
        (root / name / "1").mkdir(parents=True)
        (root / name / "config.pbtxt").write_text(config)
        if name == "plan":
            target = "sm_90" if has_h100() else "host"
            trt.compile(model, target, tf32=False).save(root / name / "1" / "model.plan")
        else:
            onnx.save(model, root / name / "1" / "model.onnx")
    (root / "scalars" / "1").mkdir(parents=True)
    (root / "scalars" / "config.pbtxt").write_text(configs["whole"])
    onnx.save(network("y = Neg(i)", {"i": np.array(3)}), root / "scalars" / "1" / "model.onnx")

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [
        SERVER,
        f"--model-repository={root}",
        f"--backend-directory={triton_backend.get_backend_directory()}",
        "--grpc-address=127.0.0.1",
        f"--grpc-port={port}",
        "--allow-http=false",
        "--allow-metrics=false",
        "--exit-on-error=false",
    ]
    options = [("grpc.enable_http_proxy", 0)]
    with subprocess.Popen(command) as server:
        try:
            deadline = time.monotonic() + 120
            while True:
                assert server.poll() is None
                assert time.monotonic() < deadline
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            yield grpc.InferenceServerClient(f"127.0.0.1:{port}", channel_args=options)
        finally:
            server.terminate()
    assert server.returncode == 0


def infer(client, name, indices):
    tensor = grpc.InferInput("i", indices.shape, "INT64").set_data_from_numpy(indices)
    return client.infer(name, [tensor])


def check(client, name, model, indices):
    result, expected = infer(client, name, indices), reference(model, {"i": indices})
    assert_close(result.as_numpy("y"), expected["y"])
    np.testing.assert_allclose(result.as_numpy("s").ravel(), expected["s"], atol=1e-4)


@pytest.mark.parametrize("name", ["onnx", "plan", "manual", "whole"])
def test_32_clients_at_once(client, model, name):
    requests = [randint(0, 50, 1 + n % 3, 4 + n // 64) for n in range(128)]
    with ThreadPoolExecutor(32) as pool:
        list(pool.map(lambda indices: check(client, name, model, indices), requests))
    (statistics,) = client.get_inference_statistics(name).model_stats
    assert statistics.inference_stats.success.count >= len(requests)
    assert (statistics.execution_count < len(requests)) == (name != "whole")


def test_scalars_are_lists_of_one(client):
    assert infer(client, "scalars", np.int64([3])).as_numpy("y").tolist() == [-3]


def test_a_bad_request_fails_alone(client, model):
    def send(n):
        if n % 4:
            return check(client, "onnx", model, np.int64([[n, 1]]))
        with pytest.raises(InferenceServerException, match="index is out of range"):
            return infer(client, "onnx", np.int64([[50, 1]]))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(send, range(8)))


@pytest.mark.parametrize("name", BROKEN)
def test_a_bad_configuration_names_its_cause(client, name):
    (entry,) = (m for m in client.get_model_repository_index().models if m.name == name)
    assert entry.state == "UNAVAILABLE"
    assert BROKEN[name][1] in entry.reason
