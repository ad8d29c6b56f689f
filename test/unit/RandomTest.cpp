//===- RandomTest.cpp - Drawing keys --------------------------------------===//

#include "Fixture.h"

#include "trt/Runtime/Device.h"

#include <set>

using namespace trt;
using namespace trt::plan;
using namespace trt::test;

namespace {

/// y has a key of a repeatable generator, and one of another.
struct Keys : RuntimeTest {
  Keys() {
    Register y = bindOutput(length);
    for (uint32_t i : {0, 1}) {
      program->generators.emplace_back(new GeneratorT{.is_repeatable = i == 0});
      Register key = allocate(constant(1));
      emit(DrawT{.buffer = key, .generator = i});
      copy(alias(y, i), key, constant(1));
    }
  }

  std::vector<Values> draw(int count) {
    std::vector<Values> keys;
    while (count--)
      keys.push_back(run(input));
    return keys;
  }

  Values input = {0, 0};
};

TEST_F(Keys, AreNewInEachRunAndReplay) {
  ASSERT_TRUE(load());
  std::vector<Values> keys = draw(3);
  Values output(2);
  CUgraphExec graph = capture(input, output);
  for (int i = 0; i < 2; ++i) {
    cuGraphLaunch(graph, nullptr);
    keys.push_back(output);
  }
  cuGraphExecDestroy(graph);
  std::set<int64_t> distinct;
  for (int64_t i = 0; i < 5; ++i) {
    EXPECT_EQ(keys[i][0], i);
    distinct.insert(keys[i][1]);
  }
  EXPECT_EQ(distinct.size(), 5u);
}

TEST_F(Keys, DifferBetweenContextsUnlessRepeatable) {
  ASSERT_TRUE(load());
  Values first = run(input);
  context.reset(engine->createExecutionContext());
  Values second = run(input);
  EXPECT_EQ(first[0], second[0]);
  EXPECT_NE(first[1], second[1]);
}

TEST_F(Keys, RestartFromASeed) {
  ASSERT_TRUE(load());
  ASSERT_TRUE(context->setRandomSeed(1, nullptr));
  std::vector<Values> keys = draw(3);
  ASSERT_TRUE(context->setRandomSeed(1, nullptr));
  EXPECT_EQ(draw(3), keys);
  ASSERT_TRUE(context->setRandomSeed(2, nullptr));
  Values other = run(input);
  for (const Values &key : keys)
    EXPECT_NE(other[1], key[1]);
}

TEST_F(Keys, AreDrawnOnceUnderAProfiler) {
  ASSERT_TRUE(load());
  IProfiler profiler;
  context->setProfiler(&profiler);
  EXPECT_EQ(draw(2)[1][0], 1);
}

TEST_F(Keys, ContinueInAContextThatShares) {
  ASSERT_TRUE(load());
  draw(2);
  std::unique_ptr<IExecutionContext> other(engine->createExecutionContext());
  runtime::shareState(*other, *context);
  context = std::move(other);
  EXPECT_EQ(run(input)[0], 2);
}

TEST_F(Keys, NeedAGenerator) {
  program->generators.pop_back();
  EXPECT_FALSE(load());
  EXPECT_TRUE(logged("it uses generator 1 of 1"));
}

} // namespace
