"""examples/ray_serve.py, on a Ray cluster that keeps to the loopback interface."""

import json
import runpy
import socket
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

from graphs import network, randn, weights
from support import BOUNDS, ROOT, assert_close, reference

EXAMPLE = ROOT / "examples" / "ray_serve.py"


@pytest.fixture
def port(monkeypatch, tmp_path):
    """Starts the cluster, and gives the port on which it serves."""
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    # Despite its name, this is what keeps Ray on 127.0.0.1 on any system.
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    # Without this file, Ray asks the clouds' metadata addresses where it runs, even with its
    # statistics and dashboard off.
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    ray = pytest.importorskip("ray")
    from ray import serve

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    ray.init(
        "local",
        num_cpus=2,
        object_store_memory=100 << 20,
        include_dashboard=False,
        _node_ip_address="127.0.0.1",
    )
    try:
        serve.start(http_options={"host": "127.0.0.1", "port": port})
        yield port
    finally:
        ray.shutdown()


def post(port, body):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        response = direct.open(f"http://127.0.0.1:{port}", body.encode(), timeout=60)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, response.headers, json.load(response)


def test_replicas_answer_in_batches(port, tmp_path):
    from ray import serve

    inputs = {"x": randn(48, 32)}
    body = "p = MatMul(x, w)  y = Softmax(p)"
    model = network(body, inputs, dims={"x": ("N", 32)}, w=weights(32, 8, fan_in=32))
    onnx.save(model, tmp_path / "model.onnx")
    application = runpy.run_path(EXAMPLE)["application"]
    serve.run(application(tmp_path / "model.onnx", replicas=2, wait_s=0.5))

    bodies = [json.dumps({"x": row.tolist()}) for row in inputs["x"]]
    bad = ["not JSON", '{"y": 1}', '{"x": [1, 2]}']
    with ThreadPoolExecutor(len(bad + bodies)) as pool:
        replies = list(pool.map(lambda body: post(port, body), bad + bodies))
    statuses, headers, answers = zip(*replies[len(bad) :], strict=True)

    assert [reply[0] for reply in replies[: len(bad)]] == [400] * len(bad)
    assert set(statuses) == {200}
    actual = np.float32([answer["y"] for answer in answers])
    assert_close(actual, reference(model, inputs)["y"], BOUNDS["tf32"])
    assert len({header["x-replica"] for header in headers}) == 2
    assert max(int(header["x-batch-size"]) for header in headers) > 1
