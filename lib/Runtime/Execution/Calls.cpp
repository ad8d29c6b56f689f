//===- Calls.cpp - Running commands among which are plugins ---------------===//

#include "Calls.h"
#include "Runtime/Devices/Nvtx.h"

#include <bit>

using namespace trt;
using namespace trt::runtime;

namespace {

class SplitExecutable final : public Executable {
public:
  SplitExecutable(Caller &caller, const LoadedProgram &loaded,
                  std::span<const Command> commands)
      : caller(caller), loaded(loaded), commands(commands) {
    for (auto first = commands.begin(); first != commands.end();) {
      auto last = std::find_if(first, commands.end(), isCall);
      pieces.push_back(
          {size_t(first - commands.begin()),
           first == last ? nullptr
                         : loaded.module->prepare({first, last}, oneStream)});
      first = std::max(last, first + 1);
    }
  }

  void run(Bases bases, const Queue &queue) override {
    for (const auto &[first, executable] : pieces) {
      if (executable) {
        executable->run(bases, {queue.stream, {}, queue.nvtx});
        continue;
      }
      const auto &launch = std::get<Launch>(commands[first]);
      const char *name =
          loaded.program.layers()->Get(launch.layer)->name()->c_str();
      NvtxRange range(name, queue.nvtx);
      try {
        caller.call(launch, bases, queue.stream);
      } catch (const std::runtime_error &error) {
        fail(name, ": ", error.what());
      }
    }
  }

  float time(size_t command, Bases bases, Stream stream,
             bool mayRepeat) override {
    const auto &[first, executable] = *std::prev(
        std::ranges::upper_bound(pieces, command, {}, &Piece::first));
    if (executable)
      return executable->time(command - first, bases, stream, mayRepeat);
    return loaded.device->time(1, stream, [&] {
      caller.call(std::get<Launch>(commands[command]), bases, stream);
    })[0];
  }

private:
  struct Piece {
    size_t first;
    /// Null for a call.
    std::unique_ptr<Executable> executable;
  };

  Caller &caller;
  const LoadedProgram &loaded;
  std::span<const Command> commands;
  StreamAssignment oneStream;
  std::vector<Piece> pieces;
};

} // namespace

Caller::Caller(const LoadedProgram &loaded) : loaded(loaded) {
  for (const std::unique_ptr<Plugin> &plugin : loaded.plugins)
    loaded.device->activate([&] { plugins.push_back({plugin->attach()}); });
}

void Caller::setCommunicator(void *handle) {
  // A caller who overlooks a refusal must not run with the one before it.
  communicator.reset();
  if (!handle)
    return;
  std::unique_ptr<Communicator> wrapped = loaded.device->getOrdinal() < 0
                                              ? wrapMpiCommunicator(handle)
                                              : wrapNcclCommunicator(handle);
  for (const Attached &attached : plugins)
    attached.plugin->check(*wrapped);
  communicator = std::move(wrapped);
}

std::unique_ptr<Executable> Caller::prepare(std::span<const Command> commands,
                                            const StreamAssignment &streams) {
  if (std::ranges::none_of(commands, isCall))
    return loaded.module->prepare(commands, streams);
  return std::make_unique<SplitExecutable>(*this, loaded, commands);
}

static Signature getSignature(std::span<const PluginTensorDesc> tensors,
                              const Launch &launch) {
  return {tensors.first(launch.reads.size()),
          tensors.last(launch.writes.size())};
}

void Caller::configure(Attached &attached, const Launch &launch) {
  attached.shapes.reset();
  attached.tensors.clear();
  const plan::Layer &layer = *loaded.program.layers()->Get(launch.layer);
  for (size_t i = 0; i < launch.shapes.size(); ++i)
    attached.tensors.push_back({toDims(launch.shapes[i]),
                                toDataType(layer.operands()->Get(i)->type()),
                                TensorFormat::kLINEAR, /*scale=*/-1});

  size_t bytes =
      attached.plugin->configure(getSignature(attached.tensors, launch));
  if (bytes > size_t(1) << 48)
    fail("the plugin asks for a workspace of ", bytes, " bytes");
  size_t limit = loaded.program.plugins()
                     ->Get(&attached - plugins.data())
                     ->max_workspace();
  if (bytes > limit)
    fail("the plugin needs a workspace of ", bytes,
         " bytes; build with a WORKSPACE limit above ", limit);
  if (bytes > (workspaces.empty() ? 0 : workspaces.back().getSize()))
    workspaces.emplace_back(loaded.device, std::bit_ceil(bytes));
  attached.shapes = launch.shapes;
}

void Caller::call(const Launch &launch, Bases bases, Stream stream) {
  std::vector<void *> pointers;
  for (const Argument &argument : launch.arguments)
    pointers.push_back(
        reinterpret_cast<void *>(std::get<Reference>(argument).resolve(bases)));

  Attached &attached = plugins[*launch.plugin];
  loaded.device->activate([&] {
    if (attached.shapes != launch.shapes)
      configure(attached, launch);
    attached.plugin->enqueue(
        getSignature(attached.tensors, launch),
        {pointers.data(), pointers.data() + launch.reads.size(),
         workspaces.empty() ? nullptr : workspaces.back().getPointer(), stream,
         communicator.get()});
  });
}
