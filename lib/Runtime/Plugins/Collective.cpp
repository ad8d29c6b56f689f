//===- Collective.cpp - The plugin that exchanges tensors -----------------===//

#include "Communicator.h"
#include "Plugins.h"
#include "trt/Runtime/Plan_generated.h"
#include "trt/Runtime/Support.h"

#include <cstring>

using namespace trt;
using namespace trt::runtime;

static size_t getBytes(const PluginTensorDesc &tensor) {
  return getByteSize(tensor.type, toShape(tensor.dims));
}

namespace {

class CollectivePlugin final : public Plugin {
public:
  explicit CollectivePlugin(const Collective &collective)
      : collective(collective) {}

  std::unique_ptr<Plugin> attach() const override {
    return std::make_unique<CollectivePlugin>(collective);
  }

  void check(const Communicator &communicator) const override {
    if (communicator.getSize() != collective.ranks)
      fail("the plan was built for ", collective.ranks,
           " ranks, but the communicator has ", communicator.getSize());
  }

  size_t configure(const Signature &signature) override {
    auto [inputs, outputs] = signature;
    auto getParts = [&](Collective::Kind kind) {
      return collective.kind == kind ? collective.ranks : 1;
    };
    if (inputs.size() != 1 || outputs.size() != 1 ||
        getBytes(inputs[0]) * getParts(Collective::AllGather) !=
            getBytes(outputs[0]) * getParts(Collective::ReduceScatter))
      fail("the plan is invalid: a collective's tensors do not match");
    return 0;
  }

  void enqueue(const Signature &signature, const Arguments &given) override {
    Communicator *communicator = given.communicator;
    if (!communicator)
      fail("a collective needs a communicator of ", collective.ranks,
           " ranks; see setCommunicator");
    void *input = given.inputs[0], *output = given.outputs[0];
    size_t bytes = getBytes(signature.inputs[0]);
    if (collective.kind == Collective::AllGather)
      return communicator->allGather(input, output, bytes, given.stream);
    if (collective.kind == Collective::Broadcast)
      return communicator->broadcast(input, output, bytes, collective.root,
                                     given.stream);
    const PluginTensorDesc &result = signature.outputs[0];
    communicator->reduce(
        input, output, getBytes(result) * 8 / getBitWidth(result.type),
        result.type, collective.reduction,
        collective.kind == Collective::ReduceScatter, given.stream);
  }

private:
  Collective collective;
};

} // namespace

std::unique_ptr<Plugin> runtime::loadCollective(const plan::Plugin &stored) {
  Collective collective;
  if (stored.version()->string_view() != kCollectiveVersion)
    fail("the plan has a collective that needs a newer runtime");
  if (!stored.state() || stored.state()->size() != sizeof(collective))
    fail("the plan is invalid: a collective has no description");
  std::memcpy(&collective, stored.state()->data(), sizeof(collective));
  if (uint32_t(collective.kind) > Collective::ReduceScatter ||
      uint32_t(collective.reduction) > uint32_t(Reduction::Mean) ||
      collective.root < 0 || collective.root >= collective.ranks)
    fail("the plan is invalid: a collective is out of range");
  return std::make_unique<CollectivePlugin>(collective);
}
