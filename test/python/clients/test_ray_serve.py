"""examples/ray_serve.py, on a Ray cluster that keeps to the loopback interface."""

import importlib.util
import json
import os
import runpy
import socket
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
import pytest

from graphs import network, randn, weights
from support import BOUNDS, ROOT, assert_close, reference

EXAMPLE = ROOT / "examples" / "ray_serve.py"


@pytest.fixture(scope="module")
def example():
    """The example has to be the first to import Ray, as it is when it runs as a script."""
    if not importlib.util.find_spec("ray"):
        pytest.skip("needs Ray")
    with mock.patch.dict(os.environ):
        yield runpy.run_path(EXAMPLE)


def rehearse(example, path):
    """Runs the example's `main` without a cluster, and returns whom Ray would have contacted.

    In place of `ray.init`, this calls the functions of Ray that look beyond the machine, with
    mocks for their requests and sockets.
    """
    from ray._common.usage import usage_lib
    from ray._private import services
    from ray._private.accelerators.tpu import TPUAcceleratorManager as Tpus
    from ray._private.resource_and_label_spec import ResourceAndLabelSpec

    def init(address=None, resources=None, **options):
        assert address == "local"
        assert not usage_lib.usage_stats_enabled()
        usage_lib.get_cluster_config_to_report(Path.home() / "ray_bootstrap_config.yaml")
        ResourceAndLabelSpec(resources=resources).resolve(is_head=True)
        services.get_node_ip_address()

    outside = mock.Mock()
    outside.route.return_value = "127.0.0.1"
    with (
        mock.patch.dict(os.environ, RAY_USAGE_STATS_ENABLED="1"),
        mock.patch("requests.get", outside.get),
        mock.patch.object(services, "node_ip_address_from_perspective", outside.route),
        mock.patch.object(Tpus, "get_current_node_num_accelerators", return_value=4),
        mock.patch("ray.init", side_effect=init) as started,
        mock.patch("ray.serve.start"),
        mock.patch("ray.serve.run"),
        mock.patch("sys.argv", [str(EXAMPLE), str(path)]),
    ):
        example["main"]()
    started.assert_called_once()
    return outside.mock_calls


@pytest.fixture
def path(tmp_path):
    body = "p = MatMul(x, w)  y = Softmax(p)"
    w = weights(32, 8, fan_in=32)
    model = network(body, {"x": randn(1, 32)}, dims={"x": ("N", 32)}, w=w)
    onnx.save(model, tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def test_it_contacts_nothing_but_its_cluster(example, path):
    assert rehearse(example, path) == []


@pytest.fixture
def port(example, path):
    """Starts the cluster once that is known to be safe, and gives the port on which it serves."""
    from ray import serve

    assert rehearse(example, path) == []
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with example["local_cluster"](num_cpus=2, object_store_memory=100 << 20):
        serve.start(http_options={"host": "127.0.0.1", "port": port})
        yield port


def post(port, body):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        response = direct.open(f"http://127.0.0.1:{port}", body.encode(), timeout=60)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, response.headers, json.load(response)


def test_replicas_answer_in_batches(example, port, path):
    from ray import serve

    inputs = {"x": randn(48, 32)}
    serve.run(example["application"](path, replicas=2, wait_s=0.5))

    bodies = [json.dumps({"x": row.tolist()}) for row in inputs["x"]]
    bad = ["not JSON", '{"y": 1}', '{"x": [1, 2]}']
    with ThreadPoolExecutor(len(bad + bodies)) as pool:
        replies = list(pool.map(lambda body: post(port, body), bad + bodies))
    statuses, headers, answers = zip(*replies[len(bad) :], strict=True)

    assert [reply[0] for reply in replies[: len(bad)]] == [400] * len(bad)
    assert set(statuses) == {200}
    actual = np.float32([answer["y"] for answer in answers])
    assert_close(actual, reference(path, inputs)["y"], BOUNDS["tf32"])
    # The proxy may learn of the second replica late.
    replicas = {header["x-replica"] for header in headers}
    with ThreadPoolExecutor(len(bodies)) as pool:
        deadline = time.monotonic() + 30
        while len(replicas) < 2 and time.monotonic() < deadline:
            replicas |= {reply[1]["x-replica"] for reply in pool.map(partial(post, port), bodies)}
    assert len(replicas) == 2
    assert max(int(header["x-batch-size"]) for header in headers) > 1
