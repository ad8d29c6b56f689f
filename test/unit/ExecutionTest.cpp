//===- ExecutionTest.cpp - Shapes, instructions and memory ----------------===//

#include "Fixture.h"

using namespace trt;
using namespace trt::plan;
using namespace trt::test;
using enum ArithmeticKind;

namespace {

using Execution = RuntimeTest;

struct VectorAllocator : IOutputAllocator {
  void *reallocateOutput(const char *, void *, uint64_t size,
                         uint64_t) noexcept override {
    EXPECT_GT(size, 0u);
    values.resize(size / sizeof(int64_t));
    return values.data();
  }
  void notifyShape(const char *, const Dims &dims) noexcept override {
    shape = dims;
  }

  Values values;
  Dims shape;
};

TEST_F(Execution, NamesTheInputAndTheRangeOfABadShape) {
  emitChain(1);
  ASSERT_TRUE(load());
  run({1});
  EXPECT_FALSE(context->setInputShape("x", {1, {2000}}));
  EXPECT_TRUE(logged("input 'x' has the shape [2000], which is outside the "
                     "profile's range of [0] to [1024]"));
  EXPECT_FALSE(context->enqueueV3(nullptr));
  EXPECT_TRUE(logged("has not been set"));
}

TEST_F(Execution, AsksAnAllocatorForAByteOfAnEmptyTensor) {
  emitChain(1);
  ASSERT_TRUE(load());
  VectorAllocator allocator;
  context->setOutputAllocator("y", &allocator);
  EXPECT_TRUE(enqueue(0, nullptr, nullptr));
  EXPECT_EQ(allocator.shape.d[0], 0);
}

TEST_F(Execution, NeedsAddressesForAllButEmptyTensors) {
  emitChain(2);
  ASSERT_TRUE(load());
  EXPECT_TRUE(enqueue(0, nullptr, nullptr));
  EXPECT_EQ(driver.launches, 0u);
  EXPECT_FALSE(enqueue(1, nullptr, nullptr));
  EXPECT_TRUE(logged("the address of 'x' has not been set"));
}

TEST_F(Execution, DividesTowardsMinusInfinity) {
  Register quotient = compute(FloorDiv, length, constant(-2));
  bindOutput(compute(Add, quotient, constant(10)));
  ASSERT_TRUE(load());
  EXPECT_EQ(context->getTensorShape("y").d[0], -1);
  context->setInputShape("x", {1, {7}});
  EXPECT_EQ(context->getTensorShape("y").d[0], 6);
}

TEST_F(Execution, ReportsOverflow) {
  bindOutput(compute(Mul, length, constant(INT64_MAX)));
  ASSERT_TRUE(load());
  context->setInputShape("x", {1, {2}});
  EXPECT_EQ(context->getTensorShape("y").nbDims, -1);
  EXPECT_TRUE(logged("overflows 64 bits"));
}

TEST_F(Execution, RefusesAScalarThatDoesNotFit) {
  add(bindOutput(length), x, int64_t(1) << 31, length);
  ASSERT_TRUE(load());
  Values values = {0};
  EXPECT_FALSE(enqueue(1, values.data(), values.data()));
  EXPECT_TRUE(logged("node: a size of 2147483648 does not fit"));
}

TEST_F(Execution, FormatsAFailedAssertion) {
  Register three = constant(3);
  emit(AssertT{.condition = compute(Equal, length, three),
               .message = "expected {}, got {}",
               .values = {three, length}});
  emitChain(1);
  ASSERT_TRUE(load());
  EXPECT_EQ(run({1, 2, 3}), (Values{2, 3, 4}));
  EXPECT_FALSE(enqueue(0, nullptr, nullptr));
  EXPECT_TRUE(logged("expected 3, got 0"));
}

TEST_F(Execution, RefusesACopyPastTheEnd) {
  copy(bindOutput(length), bindWeight({1}), length);
  ASSERT_TRUE(load());
  Values values(2);
  EXPECT_FALSE(enqueue(2, values.data(), values.data()));
  EXPECT_TRUE(logged("accesses 16 bytes at offset 0 of a buffer of 8"));
}

TEST_F(Execution, BranchesOnShapes) {
  Register y = bindOutput(length);
  IfT branch;
  branch.condition = compute(GreaterEqual, length, constant(2));
  branch.then_body = collect([&] { add(y, x, 10, length); });
  branch.else_body = collect([&] { add(y, x, 20, length); });
  emit(std::move(branch));
  ASSERT_TRUE(load());
  EXPECT_EQ(run({1, 2}), (Values{11, 12}));
  EXPECT_EQ(run({1}), (Values{21}));
}

TEST_F(Execution, LoopsOnDataInConstantMemory) {
  // while (x[0] <= 99) x += 1, in a fresh buffer each time.
  Register y = bindOutput(length);
  WhileT loop;
  loop.head = collect([&] {
    loop.condition = compute(GreaterEqual, constant(99), readBack(x));
  });
  loop.body = collect([&] {
    Register next = allocate(length);
    add(next, x, 1, length);
    emit(AliasT{.buffer = x, .source = next, .offset = constant(0)});
    emit(ReleaseT{.buffer = next});
  });
  emit(std::move(loop));
  copy(y, x, length);
  ASSERT_TRUE(load());
  size_t allocations = driver.allocations;
  EXPECT_EQ(run({0, 5}), (Values{100, 105}));
  EXPECT_EQ(run({200, 5}), (Values{200, 5}));
  EXPECT_EQ(run({98, 5}), (Values{100, 7}));
  EXPECT_LE(driver.allocations, allocations + 2);
}

TEST_F(Execution, GivesUpOnAnEndlessLoop) {
  WhileT loop;
  loop.condition = compute(Equal, length, constant(2));
  emit(std::move(loop));
  emitChain(1);
  ASSERT_TRUE(load());
  Values values(2);
  EXPECT_FALSE(enqueue(2, values.data(), values.data()));
  EXPECT_TRUE(logged("a loop takes more than 4194304 steps"));
  EXPECT_EQ(run({1}), (Values{2}));
}

TEST_F(Execution, AllocatesAnOutputWhoseSizeIsData) {
  Register sum = allocate(length);
  add(sum, x, 1, length);
  Register count = readBack(x);
  add(bindOutput(count), sum, 0, count);
  ASSERT_TRUE(load());

  Values input = {2, 7, 8}, output(3);
  EXPECT_FALSE(enqueue(3, input.data(), output.data()));
  EXPECT_TRUE(logged("needs an output allocator"));

  VectorAllocator allocator;
  context->setOutputAllocator("y", &allocator);
  ASSERT_TRUE(enqueue(3, input.data(), nullptr)) << messages;
  EXPECT_EQ(allocator.values, (Values{3, 8}));
  EXPECT_EQ(allocator.shape.d[0], 2);
  EXPECT_EQ(context->getTensorShape("y").d[0], 2);
}

TEST_F(Execution, SharesMemoryBetweenBuffersThatAreNotLiveTogether) {
  emitChain(20);
  ASSERT_TRUE(load());
  EXPECT_LT(driver.allocatedBytes, 3 * kMaxLength * sizeof(int64_t));
  EXPECT_EQ(run({1, 2}), (Values{21, 22}));
}

TEST_F(Execution, KeepsABufferThatIsReadLater) {
  Register early = allocate(length), other = allocate(length);
  add(early, x, 1, length);
  add(other, x, 2, length);
  add(bindOutput(length), early, 0, length);
  ASSERT_TRUE(load());
  EXPECT_EQ(run({1}), (Values{2}));
}

TEST_F(Execution, NeitherAllocatesNorWaitsWithinBounds) {
  emitChain(4);
  ASSERT_TRUE(load());
  DriverState before = driver;
  for (int64_t count : {int64_t(1), kMaxLength, int64_t(100)})
    EXPECT_EQ(run(Values(count, 1)), Values(count, 5));
  EXPECT_EQ(driver.allocations, before.allocations);
  EXPECT_EQ(driver.synchronizations, before.synchronizations);
}

TEST_F(Execution, GrowsWithoutBounds) {
  emitChain(4);
  removeBounds();
  ASSERT_TRUE(load());
  for (int64_t count : {1, 5000, 100, 20000})
    EXPECT_EQ(run(Values(count, 1)), Values(count, 5));
  context.reset();
  engine.reset();
  EXPECT_EQ(driver.frees, driver.allocations);
}

TEST_F(Execution, GoesOnAfterRunningOutOfMemory) {
  emitChain(4);
  removeBounds();
  ASSERT_TRUE(load());
  driver.freeBytes = 20000;
  EXPECT_EQ(run({1}), (Values{5}));
  Values large(5000);
  EXPECT_FALSE(enqueue(large.size(), large.data(), large.data()));
  EXPECT_TRUE(logged("cannot allocate 80384 bytes on the GPU"));
  EXPECT_EQ(run({1}), (Values{5}));
  driver.freeBytes = 100000;
  EXPECT_EQ(run(large), Values(5000, 4));
}

TEST_F(Execution, LeaksNothingWhereverMemoryRunsOut) {
  add(allocate(length), bindWeight(Values(100)), 0, length);
  emitChain(3);
  for (driver.freeBytes = 0; !load(); driver.freeBytes += 256) {
    ASSERT_TRUE(logged("cannot allocate"));
    engine.reset();
    ASSERT_EQ(driver.liveBytes, 0u);
  }
  EXPECT_EQ(run({1}), (Values{4}));
}

TEST_F(Execution, StagesUnalignedAddresses) {
  emitChain(2);
  ASSERT_TRUE(load());
  Values input = {0, 1, 2}, output(3);
  ASSERT_TRUE(enqueue(2, &input[1], &output[1]));
  EXPECT_EQ(output, (Values{0, 3, 4}));
}

TEST_F(Execution, CopiesAnInputThatAnOutputWouldOverwrite) {
  Register y = bindOutput(length);
  add(y, x, 1, length);
  add(y, x, 2, length);
  ASSERT_TRUE(load());
  Values values = {1, 2, 3, 4, 0, 0};
  for (int i = 0; i < 3; ++i)
    ASSERT_TRUE(enqueue(4, values.data(), values.data()));
  EXPECT_EQ(values, (Values{7, 8, 9, 10, 0, 0}));
  ASSERT_TRUE(enqueue(4, values.data(), &values[2]));
  EXPECT_EQ(values, (Values{7, 8, 9, 10, 11, 12}));
}

TEST_F(Execution, CopiesAnInputThatIsReadAfterAReadBack) {
  Register y = bindOutput(length);
  add(y, bindWeight({9}), 0, length);
  readBack(y);
  add(y, x, 1, length);
  ASSERT_TRUE(load());
  Values values = {1};
  ASSERT_TRUE(enqueue(1, values.data(), values.data()));
  EXPECT_EQ(values, (Values{2}));
}

TEST_F(Execution, UpdatesATiedInputInPlace) {
  Register y = bindOutput(length);
  readBack(x);
  copy(y, x, length);
  add(y, y, 1, length);
  readBack(y);
  ASSERT_TRUE(load());
  size_t allocations = driver.allocations;
  Values values = {1};
  ASSERT_TRUE(enqueue(1, values.data(), values.data()));
  EXPECT_EQ(values, (Values{2}));
  EXPECT_EQ(driver.allocations, allocations);
}

TEST_F(Execution, ProfilesWithoutChangingResults) {
  struct : IProfiler {
    void reportLayerTime(const char *name, float) noexcept override {
      names.emplace_back(name);
    }
    std::vector<std::string> names;
  } profiler;
  Register y = bindOutput(length);
  add(y, x, 1, length);
  add(y, y, 1, length);
  ASSERT_TRUE(load());
  context->setProfiler(&profiler);
  EXPECT_EQ(run({1}), (Values{3}));
  EXPECT_EQ(profiler.names, (std::vector<std::string>{"node", "node"}));
}

} // namespace
