//===- CollectiveTest.cpp - Nonblocking communicators ---------------------===//

#include "trt/Runtime/Collective.h"
#include "FakeNccl.h"
#include "Fixture.h"

using namespace trt;
using namespace trt::plan;
using namespace trt::runtime;
using namespace trt::test;

namespace {

/// y = x + 1, where x passes through a collective first.
struct Collectives : RuntimeTest {
  Collectives() {
    Collective collective = {.kind = Collective::AllGather, .ranks = 1};
    const auto *state = reinterpret_cast<const uint8_t *>(&collective);
    PluginT &plugin = *program->plugins.emplace_back(new PluginT);
    plugin.name = kCollectiveName;
    plugin.version = kCollectiveVersion;
    plugin.space = kCollectiveNamespace;
    plugin.layer = "gather";
    plugin.has_state = true;
    plugin.state.assign(state, state + sizeof(collective));
    LayerT &layer = *program->layers.emplace_back(new LayerT);
    layer.name = layer.schedule = "gather";
    for (bool isResult : {false, true})
      layer.operands.emplace_back(new OperandT{.type = ElementType::I64,
                                               .shape = {-1},
                                               .sizes = {length},
                                               .is_result = isResult});
    Register y = bindOutput(length), gathered = allocate(length);
    emit(CallT{.reads = {x}, .writes = {gathered}, .layer = 1});
    add(y, gathered, 1, length);
  }

  FakeCommunicator communicator;
};

TEST_F(Collectives, WaitUntilTheyAreEnqueued) {
  ASSERT_TRUE(load()) << messages;
  ASSERT_TRUE(context->setCommunicator(&communicator)) << messages;
  EXPECT_EQ(run({10, 20}), (Values{11, 21}));
}

TEST_F(Collectives, ReportAFailureThatComesLater) {
  ASSERT_TRUE(load() && context->setCommunicator(&communicator));
  communicator.outcome = 2;
  Values values = {1, 2};
  EXPECT_FALSE(enqueue(2, values.data(), values.data()));
  EXPECT_TRUE(logged("ncclAllGather failed"));
}

} // namespace
