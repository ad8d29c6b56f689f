"""The execution contexts of a `Model`, and which of them a call runs in."""

import contextlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar, cast

from . import _arrays, _names
from ._arrays import Queue
from ._caches import Caches, Growth, Keeper, TorchCaches
from ._device_arrays import DeviceArray
from ._errors import Error, Fault, FaultRecorder, Reporter
from ._trt import (
    DataType,
    ICudaEngine,
    IExecutionContext,
    TensorFormat,
    TensorIOMode,
    _activate,
    _Binder,
    _capture_id,
    _share_state,
    _Signature,
    _synchronize,
)
from ._trt import ExecutionContextAllocationStrategy as Strategy
from ._types import PACKED, dlpack_type

T = TypeVar("T")
Execute = Callable[[IExecutionContext, int], object]

# More runs than this at once gain little on one GPU, and each needs its own working memory.
MAX_OVERLAP = 4

# CU_STREAM_PER_THREAD, which is another stream in each thread.
_THREAD_STREAM = 2


def find_tensors(engine: ICudaEngine, mode: TensorIOMode) -> dict[str, DataType]:
    names = map(engine.get_tensor_name, range(engine.num_io_tensors))
    return {n: engine.get_tensor_dtype(n) for n in names if engine.get_tensor_mode(n) == mode}


def _add_shapes(error: Error, inputs: Mapping[str, Any]) -> None:
    """A layer's complaint about its sizes does not say which input is to blame."""
    shapes = [f"{name!r} is {[*x.shape]}" for name, x in inputs.items() if hasattr(x, "shape")]
    if shapes and not any(f"'{name}'" in str(error) for name in inputs):
        error.args = (f"{error}\nIn this run, {_names.summarize(shapes)}.",)


class Runner:
    """An execution context that takes its tensors from an array library."""

    def __init__(self, engine: ICudaEngine, reporter: Reporter, strategy: Strategy) -> None:
        self._reporter, self._check = reporter, reporter.check
        self._inputs = find_tensors(engine, TensorIOMode.INPUT)
        self._outputs = find_tensors(engine, TensorIOMode.OUTPUT)
        self._names = list(self._inputs)
        self._packed = [n for n, dtype in (self._inputs | self._outputs).items() if dtype in PACKED]
        self._shape_inputs = set(filter(engine.is_shape_inference_io, self._inputs))
        self._caches = Caches(engine)
        for name in self._inputs | self._outputs:
            if (layout := engine.get_tensor_format(name)) != TensorFormat.LINEAR:
                raise Error(f"'{name}' has the format {layout.name}; use IExecutionContext")
        self.context = self._check(engine.create_execution_context(strategy))
        self.context.error_recorder = FaultRecorder(reporter)
        types = [
            (0, 0) if name in self._shape_inputs or dtype in PACKED else dlpack_type(dtype)
            for name, dtype in self._inputs.items()
        ]
        self._binder = _Binder(self.context, types)
        self._borrows_memory = strategy == Strategy.USER_MANAGED
        # The stream of its latest run, and an event that follows its asynchronous runs.
        self.stream = 0
        self.event: _arrays.Event | None = None

    def call(self, signature: _Signature, args: tuple[Any, ...], queue: Queue) -> list[Any]:
        """Runs on the arguments of a graph from Dynamo, whose guards have checked them."""
        self._binder.bind_arguments(signature, args)
        self._reporter.raise_errors()
        _scratch = self._lend_memory(queue) if self._borrows_memory else None
        try:
            # An input that cannot be updated in place is copied to memory that the run allocates.
            results = self._binder.call(args, queue.stream, not self._borrows_memory)
        except Exception:
            # PyTorch has said why there is no memory for a result.
            self._reporter.take_error()
            raise
        self._check(results)
        if queue.waits:
            self._check(self.context.check_faults())
        return cast(list[Any], results)

    def _lend_memory(self, queue: Queue) -> Any:
        """The result must live until the outputs have their memory."""
        size = self._check(self.context.update_device_memory_size_for_shapes())
        scratch = queue.allocate_scratch(size)
        self.context.set_device_memory(scratch.data_ptr(), size)
        return scratch

    def run(
        self, inputs: Mapping[str, Any], arrays: _arrays.Arrays, execute: Execute
    ) -> dict[str, Any]:
        if not isinstance(inputs, Mapping):
            raise Error(f"expected a dict of {self._names}, got {type(inputs).__name__}")
        if inputs.keys() != self._inputs.keys():
            _names.check_inputs(self._names, inputs)
        if self._packed and not isinstance(arrays, _arrays.NumPyOnHost | _arrays.NumPyOnGpu):
            raise Error(f"'{self._packed[0]}' is packed; use run() or IExecutionContext")
        if arrays.queue.stream and isinstance(arrays, TorchCaches):
            inputs = arrays.unshare(inputs, self._caches.pasts)
        growth = self._lay_out_caches(inputs, arrays)
        try:
            return self._run(inputs, arrays, execute, growth)
        except Error as error:
            # A run that would change the old rows of a cache fails before it does.
            if not growth or not growth.give_up(error):
                # The fault of an asynchronous call may be an earlier one's.
                if arrays.queue.waits or not isinstance(error, Fault):
                    _add_shapes(error, inputs)
                raise
        self._check(growth.tell(self.context))
        return self._run(inputs, arrays, execute, growth)

    def _run(
        self,
        inputs: Mapping[str, Any],
        arrays: _arrays.Arrays,
        execute: Execute,
        growth: Growth | None,
    ) -> dict[str, Any]:
        # The host reads shape inputs, wherever the rest is.
        on_host = _arrays.NumPyOnHost()
        self._bind(inputs, arrays, on_host, growth.pasts if growth else {})
        _scratch = self._lend_memory(arrays.queue) if self._borrows_memory else None

        failures: list[Exception] = []

        def allocate(name: str, shape: _arrays.Shape) -> int:
            try:
                address = growth.place(name, shape) if growth else None
                return (
                    arrays.allocate(name, shape, self._outputs[name])
                    if address is None
                    else address
                )
            except Exception as failure:
                failures.append(failure)
                return 0

        self._binder.allocate = allocate
        try:
            self._check(execute(self.context, arrays.queue.stream))
        except Error as error:
            raise error from (failures.pop() if failures else None)
        finally:
            # Left in place, this cycle would hold the GPU's memory for ever.
            self._binder.allocate = None
        caches = growth.finish(arrays) if growth else {}
        results = {
            name.removeprefix(_arrays.ECHO): caches[name] if name in caches else arrays.result(name)
            for name in self._outputs
        }
        if arrays.queue.waits:
            self._check(self.context.check_faults())
        return results

    def _lay_out_caches(self, inputs: Mapping[str, Any], arrays: _arrays.Arrays) -> Growth | None:
        if self._caches.pasts and isinstance(arrays, Keeper):
            growth = Growth(self._caches, inputs, arrays)
            self._check(growth.tell(self.context))
            return growth
        if self._caches.pasts:
            self._check(self.context.set_cache_capacities(0, 0))
        return None

    def _bind(
        self,
        inputs: Mapping[str, Any],
        arrays: _arrays.Arrays,
        on_host: _arrays.Arrays,
        pasts: Mapping[str, tuple[int, _arrays.Shape]],
    ) -> None:
        rest: Iterable[int] = range(len(self._names))
        if isinstance(arrays, _arrays.Torch):
            dense = {**inputs, **dict.fromkeys(pasts)} if pasts else inputs
            values = tuple(map(dense.__getitem__, self._names))
            rest = self._check(self._binder.bind_tensors(values))
        for index in rest:
            name = self._names[index]
            value, dtype = inputs[name], self._inputs[name]
            if name in pasts:
                address, shape = pasts[name]
            elif name in self._shape_inputs:
                value = value.cpu() if _arrays.are_torch([value]) else value
                value = value.numpy() if isinstance(value, DeviceArray) else value
                address, shape = on_host.borrow(name, value, dtype)
            else:
                address, shape = arrays.borrow(name, value, dtype)
            self._check(self._binder.bind(index, address, shape))


class Contexts:
    """Runs that may overlap get different contexts, and others take turns in one.

    All share one error word, so that any call finds any fault, and one set of random generators,
    so that the values do not depend on which context a call gets.
    """

    def __init__(self, engine: ICudaEngine, reporter: Reporter) -> None:
        self._engine = engine
        self._reporter = reporter
        self._first: IExecutionContext | None = None
        # For direct calls. The one that ran last comes last.
        self._direct: list[Runner] = []
        # By capture and stream. A graph may be replayed at any time, beside anything else. Its
        # working memory comes from its own pool, and so these are small.
        self._captured: dict[tuple[int, int], Runner] = {}

    def run(self, queue: Queue, work: Callable[..., T], *args: Any) -> T:
        """Calls `work`, a method of `Runner`, on the one that suits `queue`."""
        capture = _capture_id(self._engine, queue.stream) if queue.stream else None
        if capture is not None:
            key = capture, queue.stream
            if key not in self._captured:
                self._captured[key] = self._create(Strategy.USER_MANAGED)
            return work(self._captured[key], *args)

        runner = self._choose(queue)
        try:
            return work(runner, *args)
        except Fault:
            self._clear_fault()
            raise
        except Error:
            # A call that fails may have launched some of its work, but has not waited for that.
            if queue.waits:
                _synchronize(self._engine)
            raise
        finally:
            runner.event = queue.mark(runner.event)

    def check_faults(self) -> None:
        if self._first:
            self._wait()
            self._reporter.check(self._first.check_faults())

    def set_seed(self, seed: int) -> None:
        if not self._first:
            self._direct.append(self._create(Strategy.STATIC))
        assert self._first
        self._wait()
        self._reporter.check(self._first.set_random_seed(seed))

    def _create(self, strategy: Strategy) -> Runner:
        runner = Runner(self._engine, self._reporter, strategy)
        if self._first:
            _share_state(runner.context, self._first)
        else:
            self._first = runner.context
        return runner

    def _choose(self, queue: Queue) -> Runner:
        """A context whose earlier runs all come before the next work on the call's stream."""
        stream = queue.stream
        if self._direct and self._direct[-1].stream == stream != _THREAD_STREAM:
            return self._direct[-1]
        runner = next((r for r in self._direct if r.stream == stream != _THREAD_STREAM), None)
        runner = runner or cast(Runner, _activate(self._engine, lambda: self._take_over(queue)))
        self._direct.remove(runner)
        self._direct.append(runner)
        runner.stream = stream
        return runner

    def _take_over(self, queue: Queue) -> Runner:
        for runner in reversed(self._direct):
            if runner.event is None or runner.event.query():
                return runner
        if len(self._direct) < MAX_OVERLAP:
            self._direct.append(self._create(Strategy.STATIC))
            return self._direct[-1]
        oldest = self._direct[0]
        assert oldest.event is not None
        queue.follow(oldest.event)
        return oldest

    def _wait(self) -> None:
        for runner in self._direct:
            if runner.event is not None:
                _activate(self._engine, runner.event.synchronize)

    def _clear_fault(self) -> None:
        """A run on another stream may still be reporting the fault that has been raised."""
        with contextlib.suppress(Fault):
            self.check_faults()
