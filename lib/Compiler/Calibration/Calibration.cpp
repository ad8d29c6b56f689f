//===- Calibration.cpp - Measuring the tensors of a network ---------------===//
//
// The tensors become the outputs of a copy of the network, which is built and
// run like any other.
//
//===----------------------------------------------------------------------===//

#include "Calibration.h"
#include "Collection.h"
#include "trt/Calibrator.h"
#include "trt/Compiler/Compile.h"
#include "trt/Dialect/Kernel/Kernel.h"
#include "trt/Runtime/Device.h"
#include "trt/Runtime/Support.h"
#include "trt/Transforms/Passes.h"

#include "mlir/IR/IRMapping.h"

#include <map>

using namespace trt;
using namespace trt::runtime;
using mlir::trt::Activation;
using mlir::trt::BuildOptions;
using trt::compiler::Histogram;

static std::string chooseTarget(const BuildOptions &options) {
  std::string host(mlir::trt::kernel::kHost.name);
  if (options.targets == std::vector{host})
    return host;
  try {
    for (const std::string &target : getRunnableTargets())
      if (llvm::any_of(options.targets, [&](llvm::StringRef chosen) {
            return chosen.split(':').first == target;
          }))
        return target;
  } catch (const std::runtime_error &) {
    return host; // Building needs no GPU.
  }
  return host;
}

static std::string getOutputName(size_t index) {
  return concat("trt.activation:", index);
}

static std::unique_ptr<IHostMemory>
compileProbe(mlir::func::FuncOp network, llvm::ArrayRef<Activation> activations,
             const BuildOptions &options) {
  mlir::OwningOpRef module = mlir::ModuleOp::create(network.getLoc());
  mlir::IRMapping mapping;
  mlir::func::FuncOp probe = network.clone(mapping);
  module->push_back(probe);
  // Inputs keep only their names, so the data is row-major whatever format the
  // plan is to take.
  for (unsigned i = 0; i < probe.getNumArguments(); ++i) {
    mlir::Attribute name = probe.getArgAttr(i, mlir::trt::kNameAttr);
    probe.setArgAttrs(i, mlir::NamedAttribute(mlir::trt::kNameAttr, name));
  }

  mlir::Builder b(probe);
  llvm::SmallVector<mlir::Value> tensors;
  llvm::SmallVector<mlir::Attribute> names;
  for (const Activation &activation : activations) {
    tensors.push_back(mapping.lookup(activation.tensor));
    names.push_back(b.getDictionaryAttr(b.getNamedAttr(
        mlir::trt::kNameAttr, b.getStringAttr(getOutputName(names.size())))));
  }
  mlir::trt::returnAllValues(probe, tensors);
  probe.setResAttrsAttr(b.getArrayAttr(names));
  probe->setAttr(mlir::trt::kNoVariantsAttr, b.getUnitAttr());
  return mlir::trt::compile(*module, options);
}

namespace {

/// One input of a batch.
struct Feed {
  const char *name;
  DataType type;
  Shape shape;
  const char *data;
  bool isOnHost;
};

class Probe final : ILogger, IOutputAllocator {
public:
  Probe(const IHostMemory &plan, const std::string &target,
        llvm::ArrayRef<Activation> activations, const BuildOptions &options)
      : histograms(activations.size()), activations(activations),
        options(options), isOnHost(target == mlir::trt::kernel::kHost.name) {
    std::unique_ptr<IRuntime> runtime(check(createInferRuntime(*this)));
    runtime->setGpuAllocator(options.allocator);
    engine.reset(check(runtime->deserializeCudaEngine(plan.data(), plan.size(),
                                                      target.c_str())));
    context.reset(check(engine->createExecutionContext()));
    // Equal input must give equal plans.
    check(context->setRandomSeed(0, nullptr));
    device = getDevice(*engine);
    for (int32_t i = 0; i < engine->getNbIOTensors(); ++i) {
      const char *name = engine->getIOTensorName(i);
      if (engine->getTensorIOMode(name) == TensorIOMode::kINPUT)
        inputs.push_back(name);
      else
        check(context->setOutputAllocator(name, this));
    }
  }

  /// Returns false if the calibrator has no more batches.
  bool measureBatch() {
    std::vector<void *> addresses(inputs.size());
    if (!options.calibrator->getBatch(addresses.data(), inputs.data(),
                                      static_cast<int32_t>(inputs.size())))
      return false;
    std::vector<Feed> feeds;
    for (auto [name, address] : llvm::zip_equal(inputs, addresses))
      feeds.push_back(describe(name, address));

    // A batch with more rows than the network takes is cut up. The last piece
    // overlaps its neighbour, so that it is whole too.
    int64_t rows = getRows(feeds), piece = rows;
    for (const Feed &feed : feeds)
      if (int64_t most = getMostRows(feed.name); most > 0)
        piece = std::min(piece, most);
    if (piece == rows)
      measure(feeds);
    for (int64_t row = 0; piece < rows && row < rows; row += piece) {
      std::vector<Feed> part = feeds;
      for (Feed &feed : part) {
        feed.shape.front() = std::min(row, rows - piece);
        feed.data += getByteSize(feed.type, feed.shape);
        feed.shape.front() = piece;
      }
      measure(part);
    }
    return true;
  }

  std::vector<Histogram> histograms;

private:
  template <typename T>
  T check(T result) {
    if (!result)
      fail(errors);
    return result;
  }

  const mlir::trt::ShapeRange *findRange(const char *input) const {
    for (const auto &profile : llvm::concat<const mlir::trt::Profile>(
             llvm::ArrayRef(options.calibrationProfile), options.profiles))
      if (auto found = profile.find(input); found != profile.end())
        return &found->second;
    return nullptr;
  }

  Feed describe(const char *name, const void *address) const {
    if (!address)
      fail("the calibrator gave no data for input '", name, "'");
    DataType type = engine->getTensorDataType(name);
    Dims declared = engine->getTensorShape(name);
    const mlir::trt::ShapeRange *range = findRange(name);
    bool isShapeInput = range && !range->optValues.empty();
    BatchLayout layout{range && !isShapeInput ? toDims(range->opt) : declared,
                       isOnHost || isShapeInput};
    options.calibrator->describeBatch(name, layout);
    if (layout.shape.nbDims < 0)
      fail("the calibrator gave no shape for input '", name, "'");
    Shape shape = toShape(layout.shape);
    if (llvm::is_contained(shape, -1))
      fail("input '", name, "' has the shape ", toString(shape),
           ", so it needs a calibration profile");
    // One sample may come without the axis of the batch.
    if (layout.shape.nbDims + 1 == declared.nbDims)
      shape.insert(shape.begin(), 1);
    return {name, type, shape, static_cast<const char *>(address),
            layout.isOnHost};
  }

  /// The first size of all inputs, or 0 if they differ in it.
  static int64_t getRows(llvm::ArrayRef<Feed> feeds) {
    auto rows = llvm::map_to_vector(feeds, [](const Feed &feed) {
      return feed.shape.empty() ? 0 : feed.shape.front();
    });
    return !rows.empty() && llvm::all_equal(rows) ? rows.front() : 0;
  }

  int64_t getMostRows(const char *input) const {
    const mlir::trt::ShapeRange *range = findRange(input);
    Shape most = range && range->optValues.empty()
                     ? range->max
                     : toShape(engine->getTensorShape(input));
    return most.empty() ? -1 : most.front();
  }

  void measure(llvm::ArrayRef<Feed> feeds) {
    for (const Feed &feed : feeds) {
      check(context->setInputShape(feed.name, toDims(feed.shape)));
      void *address = const_cast<char *>(feed.data);
      if (feed.isOnHost) {
        size_t size = getByteSize(feed.type, feed.shape);
        address = reserve(feed.name, size);
        device->upload(reinterpret_cast<Address>(address), feed.data, size,
                       nullptr);
      }
      check(context->setTensorAddress(feed.name, address));
    }
    check(context->enqueueV3(nullptr));
    device->synchronize(nullptr);
    check(context->checkFaults());

    for (auto [index, histogram] : llvm::enumerate(histograms)) {
      std::string name = getOutputName(index);
      size_t size = getByteSize(DataType::kFLOAT,
                                toShape(context->getTensorShape(name.c_str())));
      values.resize(size / sizeof(float));
      device->download(values.data(), buffers[name].getAddress(), size,
                       nullptr);
      if (!histogram.add(values))
        fail("tensor '", activations[index].name, "' has an infinity or a NaN");
    }
  }

  void *reserve(const char *name, size_t size) {
    Buffer &buffer = buffers[name];
    if (!buffer.getPointer() || buffer.getSize() < size)
      buffer = Buffer(device, size);
    return buffer.getPointer();
  }

  void *reallocateOutput(const char *name, void *, uint64_t size,
                         uint64_t) noexcept override {
    return guard(*this, [&] { return reserve(name, size); });
  }
  void notifyShape(const char *, const Dims &) noexcept override {}
  void log(Severity severity, const char *message) noexcept override {
    if (severity <= Severity::kERROR)
      errors += message;
  }

  llvm::ArrayRef<Activation> activations;
  const BuildOptions &options;
  bool isOnHost;
  std::string errors;
  std::unique_ptr<ICudaEngine> engine;
  std::unique_ptr<IExecutionContext> context;
  std::shared_ptr<Device> device;
  std::vector<const char *> inputs;
  std::map<std::string, Buffer> buffers;
  std::vector<float> values;
};

} // namespace

std::vector<Histogram>
mlir::trt::measureActivations(func::FuncOp network,
                              ArrayRef<Activation> activations,
                              const BuildOptions &options) {
  std::string target = chooseTarget(options);
  std::unique_ptr<IHostMemory> plan = compileProbe(
      network, activations,
      {.targets = {target}, .usesKernelCache = options.usesKernelCache});
  if (!plan)
    fail("cannot build the network for calibration");
  Probe probe(*plan, target, activations, options);
  size_t batches = 0;
  try {
    while (probe.measureBatch())
      ++batches;
  } catch (const std::runtime_error &error) {
    fail("calibration batch ", batches, ": ", error.what());
  }
  if (batches == 0)
    fail("no calibration data: the calibrator has no batch and no cache");
  emitRemark(UnknownLoc::get(network.getContext()))
      << "calibrated on " << batches << " batches, with the target " << target;
  return std::move(probe.histograms);
}
