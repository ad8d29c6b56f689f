"""The execution contexts of a `Model`, and which of them a call runs in."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any, cast

from . import _arrays
from ._caches import Growth, Keeper, find_caches
from ._device_arrays import DeviceArray
from ._errors import Error, Fault, FaultRecorder, Reporter
from ._trt import (
    DataType,
    ICudaEngine,
    IExecutionContext,
    IOutputAllocator,
    TensorFormat,
    TensorIOMode,
    _activate,
    _capture_id,
    _share_state,
    _synchronize,
)
from ._trt import ExecutionContextAllocationStrategy as Strategy
from ._types import PACKED

Execute = Callable[[IExecutionContext, int], object]

# More runs than this at once gain little on one GPU, and each needs its own working memory.
MAX_OVERLAP = 4

# CU_STREAM_PER_THREAD, which is another stream in each thread.
_THREAD_STREAM = 2


def find_tensors(engine: ICudaEngine, mode: TensorIOMode) -> dict[str, DataType]:
    names = map(engine.get_tensor_name, range(engine.num_io_tensors))
    return {n: engine.get_tensor_dtype(n) for n in names if engine.get_tensor_mode(n) == mode}


class _Runner(IOutputAllocator):
    """An execution context that takes its tensors from an array library."""

    def __init__(self, engine: ICudaEngine, reporter: Reporter, strategy: Strategy) -> None:
        super().__init__()
        self._check = reporter.check
        self._inputs = find_tensors(engine, TensorIOMode.INPUT)
        self._outputs = find_tensors(engine, TensorIOMode.OUTPUT)
        self._packed = [n for n, dtype in (self._inputs | self._outputs).items() if dtype in PACKED]
        self._shape_inputs = set(filter(engine.is_shape_inference_io, self._inputs))
        self._caches, self._max_capacity = find_caches(engine), engine.max_cache_capacity
        self._growth: Growth | None = None
        for name in self._inputs | self._outputs:
            if (layout := engine.get_tensor_format(name)) != TensorFormat.LINEAR:
                raise Error(f"'{name}' has the format {layout.name}; use IExecutionContext")
        self.context = self._check(engine.create_execution_context(strategy))
        self.context.error_recorder = FaultRecorder(reporter)
        self._borrows_memory = strategy == Strategy.USER_MANAGED
        self._arrays: _arrays.Arrays | None = None
        self._failure: Exception | None = None
        self._on_host = _arrays.NumPyOnHost()
        # The stream of its latest run, and an event that follows its asynchronous runs.
        self.stream = 0
        self.event: _arrays.Event | None = None

    def run(
        self, inputs: Mapping[str, Any], arrays: _arrays.Arrays, execute: Execute
    ) -> dict[str, Any]:
        self._bind(inputs, arrays)
        if self._borrows_memory:
            size = self._check(self.context.update_device_memory_size_for_shapes())
            self.context.set_device_memory(arrays.allocate_scratch(size), size)

        self._arrays = arrays
        self._set_allocator(self)
        try:
            self._check(execute(self.context, arrays.stream))
        except Error as error:
            raise error from self._failure
        finally:
            # Left in place, this cycle would hold the GPU's memory until a garbage collection.
            self._set_allocator(None)
            self._arrays = self._failure = self._growth = None
        results = {name.removeprefix(_arrays.ECHO): arrays.result(name) for name in self._outputs}
        if arrays.waits:
            self._check(self.context.check_faults())
        return results

    def _bind(self, inputs: Mapping[str, Any], arrays: _arrays.Arrays) -> None:
        if not isinstance(inputs, Mapping):
            raise Error(f"expected a dict of {list(self._inputs)}, got {type(inputs).__name__}")
        if inputs.keys() != self._inputs.keys():
            raise Error(f"expected the inputs {list(self._inputs)}, got {list(inputs)}")
        if self._packed and not isinstance(arrays, _arrays.NumPyOnHost | _arrays.NumPyOnGpu):
            raise Error(f"'{self._packed[0]}' is packed; use run() or IExecutionContext")
        self._growth = None
        if self._caches and isinstance(arrays, Keeper):
            self._growth = Growth(self._caches, inputs, arrays, self._max_capacity)
            self._check(self._growth.tell(self.context))
        elif self._caches:
            self._check(self.context.set_cache_capacities(0, 0))
        pasts = self._growth.pasts if self._growth else {}
        # The host reads shape inputs, wherever the rest is.
        self._on_host = _arrays.NumPyOnHost()
        for name, dtype in self._inputs.items():
            value = inputs[name]
            if name in self._shape_inputs:
                value = value.cpu() if _arrays.are_torch([value]) else value
                value = value.numpy() if isinstance(value, DeviceArray) else value
                address, shape = self._on_host.borrow(name, value, dtype)
            elif name in pasts:
                address, shape = pasts[name].address, tuple(value.shape)
            else:
                address, shape = arrays.borrow(name, value, dtype)
            self._check(self.context.set_input_shape(name, shape))
            self.context.set_tensor_address(name, address)

    def _set_allocator(self, allocator: IOutputAllocator | None) -> None:
        for name in self._outputs:
            self.context.set_output_allocator(name, allocator)

    def reallocate_output(self, name: str, memory: int, size: int, alignment: int) -> int:
        shape = self.context.get_tensor_shape(name)
        assert self._arrays is not None and shape is not None
        try:
            if self._growth and self._growth.allocates(name):
                return self._growth.allocate(name, tuple(shape))
            return self._arrays.allocate(name, tuple(shape), self._outputs[name])
        except Exception as failure:
            self._failure = failure
            return 0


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
        self._direct: list[_Runner] = []
        # By capture and stream. A graph may be replayed at any time, beside anything else. Its
        # working memory comes from its own pool, and so these are small.
        self._captured: dict[tuple[int, int], _Runner] = {}

    def run(
        self, inputs: Mapping[str, Any], arrays: _arrays.Arrays, execute: Execute
    ) -> dict[str, Any]:
        capture = _capture_id(self._engine, arrays.stream) if arrays.stream else None
        if capture is not None:
            key = capture, arrays.stream
            if key not in self._captured:
                self._captured[key] = self._create(Strategy.USER_MANAGED)
            return self._captured[key].run(inputs, arrays, execute)

        runner = self._choose(arrays)
        try:
            return runner.run(inputs, arrays, execute)
        except Fault:
            self._clear_fault()
            raise
        except Error:
            # A call that fails may have launched some of its work, but has not waited for that.
            if arrays.waits:
                _synchronize(self._engine)
            raise
        finally:
            runner.event = arrays.mark(runner.event)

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

    def _create(self, strategy: Strategy) -> _Runner:
        runner = _Runner(self._engine, self._reporter, strategy)
        if self._first:
            _share_state(runner.context, self._first)
        else:
            self._first = runner.context
        return runner

    def _choose(self, arrays: _arrays.Arrays) -> _Runner:
        """A context whose earlier runs all come before the next work on the call's stream."""
        stream = arrays.stream
        runner = next((r for r in self._direct if r.stream == stream != _THREAD_STREAM), None)
        runner = runner or cast(_Runner, _activate(self._engine, lambda: self._take_over(arrays)))
        self._direct.remove(runner)
        self._direct.append(runner)
        runner.stream = stream
        return runner

    def _take_over(self, arrays: _arrays.Arrays) -> _Runner:
        for runner in reversed(self._direct):
            if runner.event is None or runner.event.query():
                return runner
        if len(self._direct) < MAX_OVERLAP:
            self._direct.append(self._create(Strategy.STATIC))
            return self._direct[-1]
        oldest = self._direct[0]
        assert oldest.event is not None
        arrays.follow(oldest.event)
        return oldest

    def _wait(self) -> None:
        for runner in self._direct:
            if runner.event is not None:
                _activate(self._engine, runner.event.synchronize)

    def _clear_fault(self) -> None:
        """A run on another stream may still be reporting the fault that has been raised."""
        with contextlib.suppress(Fault):
            self.check_faults()
