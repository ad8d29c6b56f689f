"""Serves a plan with Ray Serve: replicas that each run waiting requests as one batch.

    python examples/ray_serve.py model.onnx --replicas 2
    curl 127.0.0.1:8000 -d '{"x": [0.5, 1.5]}'

The first axis of each input must be dynamic, and the others fixed. A request is one sample: a JSON
object with each input, less that axis. The answer holds the outputs in the same way.

The cluster keeps to the loopback interface, and contacts nothing else.
"""

import argparse
import contextlib
import os
import site
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# Ray reads this as it is imported. Despite its name, it applies to Linux too, where Ray would
# otherwise listen on the address that leads to a public name server.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"

import numpy as np
import onnx
import ray
from numpy.typing import NDArray
from ray import serve
from starlette.requests import Request
from starlette.responses import JSONResponse

import trt

MAX_BATCH = 32

Sample = dict[str, NDArray[Any]]


class Predictor:
    def __init__(self, model: trt.Model, example: Sample, wait_s: float) -> None:
        # Ray has pickled the model. Its first run loads it on this replica's device.
        self._model, self._example = model, example
        model.run({name: array[None] for name, array in example.items()})
        self._predict.set_batch_wait_timeout_s(wait_s)

    @serve.batch(max_batch_size=MAX_BATCH)  # type: ignore[untyped-decorator]
    async def _predict(self, samples: list[Sample]) -> list[JSONResponse]:
        batch = {name: np.stack([sample[name] for sample in samples]) for name in self._example}
        outputs = self._model.run(batch)
        replica = serve.get_replica_context().replica_id.unique_id
        headers = {"x-batch-size": str(len(samples)), "x-replica": replica}
        return [
            JSONResponse({name: y[row].tolist() for name, y in outputs.items()}, headers=headers)
            for row in range(len(samples))
        ]

    async def __call__(self, request: Request) -> JSONResponse:
        # A bad sample is refused here, so that it cannot fail the others in its batch.
        try:
            body = await request.json()
            sample = {
                name: np.array(body[name], example.dtype).reshape(example.shape)
                for name, example in self._example.items()
            }
        except (KeyError, OverflowError, TypeError, ValueError):
            shapes = {name: example.shape for name, example in self._example.items()}
            return JSONResponse({"error": f"expected a JSON object of {shapes}"}, status_code=400)
        return await self._predict(sample)


def application(path: Path, replicas: int, wait_s: float = 0.005) -> Any:
    """Builds the plan once, with a profile that covers every size of batch."""
    example = {}
    for value in onnx.load(path, load_external_data=False).graph.input:
        tensor = value.type.tensor_type
        shape = [dim.dim_value for dim in tensor.shape.dim[1:]]
        example[value.name] = np.zeros(
            shape, onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        )
    shapes = {
        name: ((1, *x.shape), (MAX_BATCH // 2, *x.shape), (MAX_BATCH, *x.shape))
        for name, x in example.items()
    }
    model = trt.compile(path, shapes=shapes)

    # The replicas share one GPU. Ask for num_gpus=1 to give each its own.
    resources = {"num_cpus": 1, "num_gpus": 0 if model.target == "host" else 1 / replicas}
    deployment = serve.deployment(
        Predictor,
        num_replicas=replicas,
        max_ongoing_requests=2 * MAX_BATCH,
        ray_actor_options=resources,
    )
    return deployment.bind(model, example, wait_s)


@contextlib.contextmanager
def local_cluster(**options: Any) -> Iterator[None]:
    """Starts a cluster on this machine that reports no statistics and asks no cloud where it is."""
    environment = os.environ.copy()
    with tempfile.TemporaryDirectory(prefix="ray-home-") as home:
        # Ray asks the clouds' metadata addresses even with its statistics and dashboard off,
        # unless its home holds this file. Python's packages stay in the real home.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        os.environ.update(HOME=home, PYTHONUSERBASE=site.getuserbase(), RAY_USAGE_STATS_ENABLED="0")
        try:
            # It would also ask Google's about any device that looks like a TPU.
            ray.init("local", include_dashboard=False, resources={"TPU": 0}, **options)
            yield
        finally:
            ray.shutdown()
            os.environ.clear()
            os.environ.update(environment)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("model", type=Path)
    parser.add_argument("--replicas", type=int, default=1)
    parser.add_argument("--port", type=int, default=8000)
    arguments = parser.parse_args()
    app = application(arguments.model, arguments.replicas)
    with local_cluster():
        serve.start(http_options={"host": "127.0.0.1", "port": arguments.port})
        serve.run(app, blocking=True)


if __name__ == "__main__":
    main()
