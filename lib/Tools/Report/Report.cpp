//===- Report.cpp - A plan as one page of HTML ----------------------------===//
//
// Report.html draws the page from the inspector's JSON and a profile.
//
//===----------------------------------------------------------------------===//

#include "trt/Report.h"
#include "Tools/Common/Tool.h"
#include "trt/Support/TextMemory.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

using namespace trt;
using namespace trt::runtime;
using trt::tools::toUTF8;
namespace json = llvm::json;

static const char kPage[] = {
#pragma clang diagnostic ignored "-Wc23-extensions"
#embed "Report.html" suffix(, 0)
};

namespace {
/// Keeps the fastest time of each launch over several runs.
struct Recorder final : IProfiler {
  void reportLayer(const LayerProfile &layer) noexcept override {
    if (next == launches.size())
      launches.emplace_back();
    json::Object &launch = launches[next++];
    if (launch.getNumber("Milliseconds").value_or(INFINITY) <
        layer.milliseconds)
      return;
    launch = json::Object{{"Name", toUTF8(layer.name)},
                          {"Schedule", toUTF8(layer.schedule)},
                          {"Precision", layer.precision},
                          {"Flops", layer.flops},
                          {"Bytes", layer.bytes},
                          {"Milliseconds", layer.milliseconds},
                          {"RooflineShare", layer.rooflineShare}};
  }

  std::vector<json::Object> launches;
  size_t next = 0;
};
} // namespace

static json::Array profile(IExecutionContext &context, Stream stream) {
  constexpr int kRuns = 3;
  Recorder recorder;
  llvm::scope_exit restore([&, profiler = context.getProfiler(),
                            emits = context.getEnqueueEmitsProfile()] {
    context.setProfiler(profiler);
    context.setEnqueueEmitsProfile(emits);
  });
  context.setProfiler(&recorder);
  context.setEnqueueEmitsProfile(true);
  for (int run = 0; run < kRuns; ++run) {
    recorder.next = 0;
    if (!context.enqueueV3(stream))
      fail("a report needs a context that can run");
  }
  json::Array launches;
  for (json::Object &launch : recorder.launches)
    launches.emplace_back(std::move(launch));
  return launches;
}

static json::Value inspect(const IExecutionContext &context) {
  std::unique_ptr<IEngineInspector> inspector(
      context.getEngine().createEngineInspector());
  const char *text =
      inspector && inspector->setExecutionContext(&context)
          ? inspector->getEngineInformation(LayerInformationFormat::kJSON)
          : "";
  llvm::Expected<json::Value> engine = json::parse(toUTF8(text ? text : ""));
  if (!engine)
    fail("cannot inspect the engine: ", toString(engine.takeError()));
  if (!engine->getAsObject()->get("Launches"))
    fail("a report needs a plan whose profiling verbosity is not NONE");
  return std::move(*engine);
}

IHostMemory *trt::createReport(IExecutionContext &context, Stream stream,
                               ILogger &logger) noexcept {
  return guard(logger, [&] {
    json::Array launches = profile(context, stream);
    std::string data = llvm::formatv(
        "{0}", json::Value(
                   json::Object{{"name", toUTF8(context.getEngine().getName())},
                                {"engine", inspect(context)},
                                {"profile", std::move(launches)}}));

    // With no '<' in it, the data cannot end the element that holds it.
    auto [before, after] = llvm::StringRef(kPage).split("@DATA@");
    std::string page = before.str();
    for (char c : data)
      page += c == '<' ? "\\u003c" : llvm::StringRef(&c, 1);
    return new TextMemory(page + after.str());
  });
}
