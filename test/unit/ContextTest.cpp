//===- ContextTest.cpp - What callers choose about a run ------------------===//

#include "Fixture.h"

#include <cuda.h>

using namespace trt;
using namespace trt::plan;
using namespace trt::test;
using Strategy = ExecutionContextAllocationStrategy;

namespace {

using Contexts = RuntimeTest;

TEST_F(Contexts, RunOnTheChosenGpu) {
  emitChain(1);
  std::string file = serialize();
  std::unique_ptr<IRuntime> runtime(createInferRuntime(*this));
  EXPECT_FALSE(runtime->setDevice(2));
  EXPECT_TRUE(logged("there is no GPU 2; the machine has 2"));
  EXPECT_FALSE(runtime->deserializeCudaEngine(file.data(), file.size()));

  ASSERT_TRUE(runtime->setDevice(1));
  engine.reset(runtime->deserializeCudaEngine(file.data(), file.size()));
  EXPECT_EQ(engine->getDevice(), 1);
  CUcontext current;
  cuCtxGetCurrent(&current);
  EXPECT_EQ(current, nullptr);
}

struct CountingAllocator : IGpuAllocator {
  void *allocate(uint64_t size, uint64_t, AllocatorFlags) noexcept override {
    CUdeviceptr address;
    cuMemAlloc(&address, size + offset);
    ++allocations;
    return reinterpret_cast<void *>(address + offset);
  }
  bool deallocate(void *memory) noexcept override {
    EXPECT_TRUE(getDriverState().pending.empty());
    ++frees;
    return cuMemFree(reinterpret_cast<CUdeviceptr>(memory) - offset) ==
           CUDA_SUCCESS;
  }

  size_t allocations = 0, frees = 0, offset = 0;
};

TEST_F(Contexts, TakeAllMemoryFromTheGpuAllocator) {
  emitChain(3);
  std::string file = serialize();
  CountingAllocator allocator;
  std::unique_ptr<IRuntime> runtime(createInferRuntime(*this));
  runtime->setGpuAllocator(&allocator);
  engine.reset(runtime->deserializeCudaEngine(file.data(), file.size()));
  context.reset(engine->createExecutionContext());
  driver.defersWork = true;
  Values input(100, 1), output(100);
  EXPECT_TRUE(enqueue(100, input.data(), output.data()));
  driver.othersCapture = true;
  size_t frees = allocator.frees;
  context.reset();
  EXPECT_EQ(allocator.frees, frees);
  driver.othersCapture = false;
  engine.reset();
  EXPECT_EQ(output, Values(100, 4));
  EXPECT_GE(allocator.allocations, 2u);
  EXPECT_EQ(allocator.allocations, driver.allocations);

  allocator.offset = 16;
  EXPECT_FALSE(runtime->deserializeCudaEngine(file.data(), file.size()));
  EXPECT_TRUE(logged("align memory to 256 bytes"));
  EXPECT_EQ(allocator.frees, allocator.allocations);
}

TEST_F(Contexts, UseOnlyTheCallersMemory) {
  emitChain(3);
  ASSERT_TRUE(load());
  context.reset(engine->createExecutionContext(Strategy::kUSER_MANAGED));
  Values input(100, 1), output(100);
  EXPECT_FALSE(enqueue(100, input.data(), output.data()));
  EXPECT_TRUE(logged("need 2048 bytes of device memory"));

  alignas(256) char memory[2048];
  ASSERT_EQ(context->updateDeviceMemorySizeForShapes(), sizeof(memory));
  context->setDeviceMemoryV2(memory, sizeof(memory));
  size_t allocations = driver.allocations;
  EXPECT_EQ(run(input), Values(100, 4));
  EXPECT_EQ(driver.allocations, allocations);

  context->setDeviceMemoryV2(memory + 16, sizeof(memory));
  EXPECT_TRUE(logged("aligned to 256 bytes"));
  EXPECT_FALSE(enqueue(100, input.data(), output.data()));
}

TEST_F(Contexts, SizeTheirMemoryForOneProfile) {
  emitChain(2);
  auto &small = plan.profiles.emplace_back(new ProfileT(*plan.profiles[0]));
  small->ranges[0]->max = {32};
  ASSERT_TRUE(load());
  EXPECT_EQ(engine->getDeviceMemorySizeForProfileV2(1), 256);
  EXPECT_EQ(engine->getDeviceMemorySizeV2(), kMaxLength * 8);

  context.reset(engine->createExecutionContext(Strategy::kON_PROFILE_CHANGE));
  size_t before = driver.liveBytes;
  ASSERT_TRUE(context->setOptimizationProfileAsync(1, nullptr));
  EXPECT_EQ(before - driver.liveBytes, size_t(kMaxLength * 8 - 256));
  EXPECT_EQ(run(Values(32, 1)), Values(32, 3));
}

TEST_F(Contexts, ReadShapeInputsFromTheHostWithoutWaiting) {
  plan.inputs[0]->shape = {1};
  *plan.profiles[0]->ranges[0] = {.min = {1},
                                  .opt = {1},
                                  .max = {1},
                                  .min_values = {1},
                                  .opt_values = {2},
                                  .max_values = {3}};
  Register count = readBack(x);
  add(bindOutput(count), bindWeight({4, 5, 6}), 0, count);
  ASSERT_TRUE(load());
  EXPECT_EQ(context->inferShapes(0, nullptr), 1);

  size_t waits = driver.synchronizations;
  Values output(3);
  int64_t size = 2;
  ASSERT_TRUE(enqueue(1, &size, output.data())) << messages;
  EXPECT_EQ(output, (Values{4, 5, 0}));
  size = 3;
  EXPECT_EQ(context->getTensorShape("y").d[0], 3);
  EXPECT_EQ(driver.synchronizations, waits);

  size = 4;
  EXPECT_FALSE(context->enqueueV3(nullptr));
  EXPECT_TRUE(logged("is 4, which is outside the profile's range of 1 to 3"));
  CUdeviceptr onGpu;
  cuMemAlloc(&onGpu, sizeof(size));
  EXPECT_FALSE(enqueue(1, reinterpret_cast<void *>(onGpu), output.data()));
  EXPECT_TRUE(logged("must lie in host memory"));
  cuMemFree(onGpu);
}

TEST_F(Contexts, GiveEachLaunchItsShareOfTheRoofline) {
  struct : IProfiler {
    void reportLayer(const LayerProfile &layer) noexcept override {
      last = layer;
    }
    LayerProfile last;
  } profiler;
  program->layers[0]->bytes = constant(100);
  Register y = bindOutput(length);
  add(y, y, 1, length);
  ASSERT_TRUE(load());
  context->setProfiler(&profiler);
  run({1});
  // The fake GPU moves 2 MB/s, and takes 0.1 ms for the five repetitions.
  EXPECT_FLOAT_EQ(profiler.last.rooflineShare, 2.5);
}

TEST_F(Contexts, CannotBeChangedOrRunByTheirCallbacks) {
  struct : IOutputAllocator {
    void *reallocateOutput(const char *, void *current, uint64_t,
                           uint64_t) noexcept override {
      EXPECT_FALSE(context->setInputShape("x", {1, {5}}));
      EXPECT_FALSE(context->enqueueV3(nullptr));
      return current;
    }
    void notifyShape(const char *name, const Dims &) noexcept override {
      EXPECT_EQ(context->getTensorShape(name).d[0], 1);
    }
    IExecutionContext *context;
  } allocator;
  emitChain(2);
  ASSERT_TRUE(load());
  allocator.context = context.get();
  context->setOutputAllocator("y", &allocator);
  EXPECT_EQ(run({1}), (Values{3}));
  EXPECT_TRUE(logged("in the middle of a run"));
  EXPECT_TRUE(context->setInputShape("x", {1, {5}}));
}

TEST_F(Contexts, ForgetAShapeAfterOneOfTooHighARank) {
  emitChain(1);
  ASSERT_TRUE(load());
  run({1});
  EXPECT_FALSE(context->setInputShape("x", {Dims::MAX_DIMS + 1}));
  EXPECT_FALSE(context->allInputDimensionsSpecified());
}

TEST_F(Contexts, OpenNvtxRanges) {
  emitChain(1);
  ASSERT_TRUE(load());
  run({1});
  EXPECT_FALSE(context->setNvtxVerbosity(ProfilingVerbosity::kDETAILED));
  EXPECT_TRUE(context->setNvtxVerbosity(ProfilingVerbosity::kNONE));
  run({1});
  EXPECT_EQ(driver.ranges,
            (std::vector<std::string>{"ExecutionContext::enqueue", "node"}));
}

} // namespace
