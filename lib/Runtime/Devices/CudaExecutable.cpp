//===- CudaExecutable.cpp - Issuing commands and replaying them -----------===//
//
// Commands are always issued to streams. A graph is that same sequence
// captured, in which the driver turns each dependent launch into programmatic
// edges, so a replay cannot differ from a direct run.
//
//===----------------------------------------------------------------------===//

#include "CudaModule.h"
#include "Nvtx.h"
#include "trt/Runtime/Support.h"

using namespace trt;
using namespace trt::runtime;

namespace {

/// The graph that a stream is being captured into, and what comes last in it.
struct Frontier {
  explicit Frontier(CUstream stream) {
    CUstreamCaptureStatus status;
    check(cuda().cuStreamGetCaptureInfo(stream, &status, nullptr, &graph,
                                        &nodes, &edges, &count),
          "inspect a CUDA graph");
  }

  CUgraph graph;
  const CUgraphNode *nodes;
  const CUgraphEdgeData *edges;
  size_t count;
};

using Issue = std::function<void(CUstream)>;

struct SpoiltCapture : std::runtime_error {
  SpoiltCapture()
      : runtime_error("cannot make a CUDA graph: another thread synchronized "
                      "the whole device meanwhile") {}
};

/// Captures what `issue` puts on the stream that it is given, into `graph` or,
/// if that is null, into a new one.
CUgraph capture(CUgraph graph, const Issue &issue) {
  Owned<CUstream> stream = makeStream();
  constexpr CUstreamCaptureMode kMode = CU_STREAM_CAPTURE_MODE_RELAXED;
  check(graph ? cuda().cuStreamBeginCaptureToGraph(stream.get(), graph, nullptr,
                                                   nullptr, 0, kMode)
              : cuda().cuStreamBeginCapture(stream.get(), kMode),
        "begin a CUDA graph");
  CUgraph result = nullptr;
  auto end = [&] {
    CUresult status = cuda().cuStreamEndCapture(stream.get(), &result);
    if (status == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED)
      throw SpoiltCapture();
    return status;
  };
  try {
    issue(stream.get());
  } catch (...) {
    end();
    Owned<CUgraph> discarded(graph ? nullptr : result);
    throw;
  }
  check(end(), "end a CUDA graph");
  return result;
}

class Graph {
public:
  explicit Graph(const Issue &issue) {
    std::shared_lock lock(getCaptureMutex());
    definition.reset(capture(nullptr, issue));
    CUgraphExec handle;
    check(cuda().cuGraphInstantiateWithFlags(&handle, definition.get(), 0),
          "instantiate a CUDA graph");
    instance.reset(handle);
  }

  CUgraphExec getInstance() const { return instance.get(); }

  void launch(CUstream stream) const {
    check(cuda().cuGraphLaunch(instance.get(), stream), "launch a CUDA graph");
  }

private:
  /// Patches name its nodes, so it lives as long as the instance.
  Owned<CUgraph> definition;
  Owned<CUgraphExec> instance;
};

/// A stream, and whether all that its next command must follow are kernels.
/// Only then may that command start early. It waits for each of those kernels
/// itself, and each of them has waited for its own predecessors in turn.
struct StreamState {
  CUstream stream;
  bool followsKernels = false;
};

/// A point in a stream that others can wait for.
class Signal {
public:
  void record(const StreamState &state) {
    if (!event)
      event = makeEvent(CU_EVENT_DISABLE_TIMING);
    check(cuda().cuEventRecord(event.get(), state.stream), "record an event");
    followsKernels = state.followsKernels;
  }

  /// Only a graph has early starts across streams.
  void await(StreamState &state, bool isCaptured) const {
    check(cuda().cuStreamWaitEvent(state.stream, event.get(), 0),
          "wait for an event");
    state.followsKernels &= followsKernels && isCaptured;
  }

  /// Makes an idle stream start here.
  void open(StreamState &state, bool isCaptured) const {
    state.followsKernels = true;
    await(state, isCaptured);
  }

private:
  Owned<CUevent> event;
  bool followsKernels = false;
};

class CudaExecutable final : public Executable {
public:
  CudaExecutable(const CudaModule &module, std::span<const Command> commands,
                 const StreamAssignment &streams)
      : module(module), commands(commands), streams(streams),
        needsGraph(hasControls(commands)), signals(streams.places.size()) {
    steps.reserve(commands.size());
    for (const Command &command : commands)
      steps.emplace_back(module, command);
  }
  ~CudaExecutable() override {
    CudaScope scope(module.context);
    graph.reset();
  }

  void run(Bases bases, const Queue &queue) override {
    CudaScope scope(module.context);
    bind(bases);
    nvtx = queue.nvtx;
    // A graph costs more to make than its launches do, so it waits for a sign
    // that these shapes recur.
    bool recurs = runs++ || predecessors >= kPredecessorsForGraph;
    bool isCapturing = module.device.isCapturing(queue.stream);
    bool wantsGraph = needsGraph || (recurs && steps.size() > 1 && !wasSpoilt);
    if (!isCapturing && wantsGraph && (graph || makeGraph()))
      return graph->launch(queue.stream);
    issue(queue.stream, queue.auxStreams,
          isCapturing ? Mode::CallersGraph : Mode::Direct);
  }

  /// While a cache grows, no shapes recur, but most launches stay as they were.
  /// So the graph passes from each run to the next, which patches the rest.
  bool succeed(Executable &executable) override {
    auto &previous = static_cast<CudaExecutable &>(executable);
    if (previous.runs != 1 || streams.places != previous.streams.places ||
        !std::ranges::equal(steps, previous.steps, &Step::resembles))
      return false;
    std::vector<bool> differs(steps.size());
    for (size_t i = 0; i < steps.size(); ++i)
      differs[i] = !steps[i].equals(previous.steps[i]);
    if (2 * std::ranges::count(differs, true) > std::ssize(steps))
      return false;
    for (size_t i = 0; i < steps.size(); ++i)
      steps[i].swapBindings(previous.steps[i]);
    isStale = std::move(differs);
    boundBases = std::exchange(previous.boundBases, {});
    graph = std::exchange(previous.graph, std::nullopt);
    nodes = std::move(previous.nodes);
    predecessors = previous.predecessors + 1;
    return true;
  }

  /// Events around one launch add more time than a small kernel takes, so a
  /// step is timed as a graph of repetitions.
  float time(size_t command, Bases bases, Stream stream,
             bool mayRepeat) override {
    CudaScope scope(module.context);
    bind(bases);
    Step &step = steps[command];
    if (step.isEmpty())
      return 0;
    Device &device = module.device;
    float once = device.time(1, stream, [&] { step.issue(stream, false); })[0];
    if (!mayRepeat)
      return once;

    constexpr float kMillisecondsPerGraph = 0.5f;
    int count = std::clamp(kMillisecondsPerGraph / once, 2.0f, 64.0f);
    Graph repetitions([&](CUstream side) {
      for (int i = 0; i < count; ++i)
        step.issue(side, i > 0);
    });
    // The first launch uploads the graph, and covers the latency of the rest.
    std::vector<float> times =
        device.time(3, stream, [&] { repetitions.launch(stream); });
    return std::min(times[1], times[2]) / count;
  }

private:
  enum class Mode : uint8_t { Direct, OwnGraph, CallersGraph };
  static constexpr size_t kPredecessorsForGraph = 3;

  /// Brings the steps whose regions have moved, and their nodes, up to date.
  void bind(Bases bases) {
    if (!boundBases.empty() && isStale.empty() &&
        std::ranges::equal(bases, boundBases))
      return;
    // If a step fails to bind, the next call starts from nothing.
    std::vector<Address> previous = std::exchange(boundBases, {});
    std::vector<bool> stale = std::exchange(isStale, {});
    bool isUnbound = previous.size() != bases.size();
    if (isUnbound)
      graph.reset();
    for (size_t i = 0; i < steps.size(); ++i) {
      bool hasMoved = isUnbound || (!stale.empty() && stale[i]);
      forEachRegion(commands[i], [&](Region region) {
        hasMoved = hasMoved || bases[region] != previous[region];
      });
      if (!hasMoved)
        continue;
      bool wasEmpty = steps[i].isEmpty();
      steps[i].bind(bases);
      if (graph && !(wasEmpty && steps[i].isEmpty()) && !patch(i))
        graph.reset();
    }
    boundBases.assign(bases.begin(), bases.end());
  }

  bool patch(size_t index) {
    return nodes[index] && !steps[index].isEmpty() &&
           steps[index].patch(graph->getInstance(), nodes[index]);
  }

  /// False if the commands are to be issued directly after all.
  bool makeGraph() {
    std::vector<Owned<CUstream>> owners;
    std::vector<Stream> auxStreams;
    for (uint32_t i = 1; i < streams.count; ++i)
      auxStreams.push_back(owners.emplace_back(makeStream()).get());
    nodes.assign(steps.size(), nullptr);
    try {
      graph.emplace(
          [&](CUstream side) { issue(side, auxStreams, Mode::OwnGraph); });
    } catch (const SpoiltCapture &) {
      if (needsGraph)
        throw;
      wasSpoilt = true;
    }
    return graph.has_value();
  }

  void issue(CUstream stream, std::span<const Stream> auxStreams, Mode mode) {
    if (auxStreams.empty())
      issueInOrder(0, stream, mode);
    else
      issueInStreams(stream, auxStreams, mode);
  }

  void issueStep(size_t index, StreamState &state, Mode mode) {
    Step &step = steps[index];
    if (step.isEmpty())
      return;
    NvtxRange range(step.getName(), nvtx);
    step.issue(state.stream, state.followsKernels);
    state.followsKernels = step.isKernel();
    if (mode == Mode::OwnGraph)
      if (Frontier frontier(state.stream); frontier.count == 1)
        nodes[index] = frontier.nodes[0];
  }

  void issueInStreams(CUstream stream, std::span<const Stream> auxStreams,
                      Mode mode) {
    bool isCaptured = mode != Mode::Direct;
    std::vector<std::optional<StreamState>> open(streams.count);
    start.record(open[0].emplace(StreamState{stream}));
    for (size_t i = 0; i < steps.size(); ++i) {
      const StreamAssignment::Place &place = streams.places[i];
      std::optional<StreamState> &state = open[place.stream];
      std::span waits = place.waits;
      if (!state) {
        // Whatever it waits for follows the start already.
        (waits.empty() ? start : signals[waits.front()])
            .open(state.emplace(StreamState{auxStreams[place.stream - 1]}),
                  isCaptured);
        waits = waits.subspan(!waits.empty());
      }
      for (uint32_t other : waits)
        signals[other].await(*state, isCaptured);
      issueStep(i, *state, mode);
      if (place.isAwaited)
        signals[i].record(*state);
    }
    for (std::optional<StreamState> &state : std::span(open).subspan(1)) {
      end.record(*state);
      end.await(*open[0], isCaptured);
    }
  }

  /// Stops at the control that closes this body, and returns its position.
  size_t issueInOrder(size_t position, CUstream stream, Mode mode) {
    for (StreamState state = {stream}; position < steps.size(); ++position) {
      const auto *control = std::get_if<Control>(&commands[position]);
      if (!control) {
        issueStep(position, state, mode);
      } else if (control->kind == Control::If ||
                 control->kind == Control::While) {
        position = issueConditional(position, stream, mode);
        state.followsKernels = false;
      } else {
        break;
      }
    }
    return position;
  }

  /// Adds a conditional node to the capture, and returns the End's position.
  size_t issueConditional(size_t position, CUstream stream, Mode mode) {
    const auto &control = std::get<Control>(commands[position]);
    bool repeats = control.kind == Control::While;
    Address condition = control.condition.resolve(boundBases);
    CUgraphConditionalHandle handle;
    check(cuda().cuGraphConditionalHandleCreate(&handle, Frontier(stream).graph,
                                                module.context, 0, 0),
          "create a CUDA graph's condition");
    module.setCondition(handle, condition, stream);

    CUgraphNodeParams parameters = {.type = CU_GRAPH_NODE_TYPE_CONDITIONAL};
    parameters.conditional = {.handle = handle,
                              .type = repeats ? CU_GRAPH_COND_TYPE_WHILE
                                              : CU_GRAPH_COND_TYPE_IF,
                              .size = repeats ? 1u : 2u,
                              .ctx = module.context};
    Frontier frontier(stream);
    CUgraphNode node;
    check(cuda().cuGraphAddNode(&node, frontier.graph, frontier.nodes,
                                frontier.edges, frontier.count, &parameters),
          "add a conditional node to a CUDA graph");
    check(cuda().cuStreamUpdateCaptureDependencies(
              stream, &node, nullptr, 1, CU_STREAM_SET_CAPTURE_DEPENDENCIES),
          "add a conditional node to a CUDA graph");

    for (CUgraph body : std::span(parameters.conditional.phGraph_out,
                                  parameters.conditional.size))
      capture(body, [&](CUstream side) {
        position = issueInOrder(position + 1, side, mode);
        if (repeats)
          module.setCondition(handle, condition, side);
      });
    return position;
  }

  const CudaModule &module;
  std::span<const Command> commands;
  const StreamAssignment &streams;
  /// Controls exist only as nodes.
  bool needsGraph;
  /// A thread that has spoilt one capture would fail again in the next.
  bool wasSpoilt = false;
  std::vector<Step> steps;
  /// For each step, if there are several streams.
  std::vector<Signal> signals;
  Signal start, end;
  std::vector<Address> boundBases;
  ProfilingVerbosity nvtx = ProfilingVerbosity::kNONE;
  size_t runs = 0;
  /// How many executables in a row have passed their bindings on to this one.
  size_t predecessors = 0;
  /// For each step, whether its binding is still that of another command.
  std::vector<bool> isStale;
  std::optional<Graph> graph;
  /// For each step; null for one that cannot be patched.
  std::vector<CUgraphNode> nodes;
};

} // namespace

std::unique_ptr<Executable>
CudaModule::prepare(std::span<const Command> commands,
                    const StreamAssignment &streams) const {
  return std::make_unique<CudaExecutable>(*this, commands, streams);
}
