//===- PrecisionFlags.cpp - Flags that quantize and pin layers ------------===//

#include "PrecisionFlags.h"
#include "Tools/Common/NumPyFile.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

#include <map>

using namespace trt;
using namespace trt::tools;
using Severity = ILogger::Severity;
namespace fs = llvm::sys::fs;

/// The file of each input, by its name.
using Batch = std::map<std::string, std::string>;

/// The `.npy` files and the folders in `folder`, in order.
static std::vector<std::string> listFolder(const std::string &folder) {
  std::vector<std::string> paths;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error))
    if (StringRef path = entry->path();
        !llvm::sys::path::filename(path).starts_with(".") &&
        (isNumPyFile(path) || fs::is_directory(path)))
      paths.push_back(path.str());
  if (error)
    fail("cannot read the folder '", folder, "': ", error.message());
  llvm::sort(paths);
  return paths;
}

/// A batch is a folder with `<input>.npy` for each input. For a network of one
/// input, any `.npy` file is one too.
static std::vector<Batch> findBatches(const std::string &folder,
                                      const INetworkDefinition &network) {
  std::vector<Batch> batches;
  auto addFolder = [&](const std::string &path) {
    Batch &batch = batches.emplace_back();
    for (int32_t i = 0; i < network.getNbInputs(); ++i) {
      std::string name = network.getInput(i)->getName(), file = name;
      llvm::replace(file, '/', '_');
      batch[name] = runtime::concat(path, "/", file, ".npy");
    }
  };
  bool hasLooseFiles = false;
  for (const std::string &path : listFolder(folder))
    if (fs::is_directory(path))
      addFolder(path);
    else if (network.getNbInputs() == 1)
      batches.push_back({{network.getInput(0)->getName(), path}});
    else if (!std::exchange(hasLooseFiles, true))
      addFolder(folder);
  if (batches.empty())
    fail("no calibration data: '", folder, "' has no .npy file");
  return batches;
}

namespace {

/// Serves the batches of --calibData, or else a cache.
class FileCalibrator final : public IInt8Calibrator {
public:
  FileCalibrator(const PrecisionFlags &flags, const INetworkDefinition &network,
                 ILogger &logger)
      : flags(flags), network(network), logger(logger) {
    if (!flags.data.empty())
      batches = findBatches(flags.data, network);
    else if (!flags.cache.empty())
      cache = readFile(flags.cache)->getBuffer().str();
    else
      cache = "TRT-placeholders\n*: 3d010204\n"; // Every range is 4.
  }

  int32_t getBatchSize() const noexcept override {
    return !flags.data.empty() || !flags.cache.empty();
  }

  bool getBatch(void *bindings[], const char *names[],
                int32_t count) noexcept override {
    if (next == batches.size())
      return false;
    tensors.clear();
    runtime::guard(logger, [&] {
      for (int32_t i = 0; i < network.getNbInputs(); ++i) {
        const ITensor &input = *network.getInput(i);
        tensors.emplace(
            input.getName(),
            readNumPyFile(batches[next].at(input.getName()), input.getType()));
      }
      for (int32_t i = 0; i < count; ++i) {
        std::vector<char> &bytes = tensors.at(names[i]).bytes;
        bytes.reserve(1); // Null would report a failure.
        bindings[i] = bytes.data();
      }
      return true;
    });
    ++next;
    return true;
  }

  void describeBatch(const char *name, BatchLayout &layout) noexcept override {
    layout.shape = runtime::toDims(tensors.at(name).shape);
    layout.isOnHost = true;
  }

  const void *readCalibrationCache(size_t &length) noexcept override {
    if (getBatchSize() == 0)
      logger.log(Severity::kWARNING,
                 "without --calibData or --calib, the scales are placeholders: "
                 "this plan is for timing alone, and its results are wrong");
    length = cache.size();
    return cache.data();
  }

  void writeCalibrationCache(const void *text,
                             size_t length) noexcept override {
    measured.assign(static_cast<const char *>(text), length);
  }

  CalibrationAlgoType getAlgorithm() noexcept override { return flags.method; }

  std::string measured;

private:
  const PrecisionFlags &flags;
  const INetworkDefinition &network;
  ILogger &logger;
  std::string cache;
  std::vector<Batch> batches;
  size_t next = 0;
  std::map<std::string, HostTensor> tensors;
};

} // namespace

static DataType parsePrecision(StringRef flag, StringRef text) {
  using enum DataType;
  return parseChoice<DataType>(flag, text,
                               {{"fp32", kFLOAT},
                                {"fp16", kHALF},
                                {"bf16", kBF16},
                                {"int8", kINT8},
                                {"fp8", kFP8}});
}

void PrecisionFlags::listFiles(FileUses &files, bool builds) const {
  if (!builds || data.empty())
    return files.addInput(cache);
  files.addOutput(cache);
  for (const std::string &path : listFolder(data))
    for (const std::string &file :
         fs::is_directory(path) ? listFolder(path) : std::vector{path})
      files.addInput(file);
}

std::unique_ptr<IInt8Calibrator>
PrecisionFlags::apply(IBuilderConfig &config, const INetworkDefinition &network,
                      ILogger &logger) const {
  auto setFlag = [&](bool condition, BuilderFlag flag) {
    if (condition)
      require(config.setFlag(flag));
  };
  setFlag(best, BuilderFlag::kFP16);
  setFlag(int8 || best, BuilderFlag::kINT8);
  setFlag(fp8, BuilderFlag::kFP8);
  setFlag(constraints == Constraints::Obey,
          BuilderFlag::kOBEY_PRECISION_CONSTRAINTS);
  NamedValues pins = layers.parse();
  for (auto [pattern, type] : pins.items)
    require(config.setLayerPrecision(pattern.str().c_str(),
                                     parsePrecision(pins.flag, type)));
  noteNoEffect(int4, "the model says which weights are INT4", logger);
  if (data.empty())
    noteNoEffect(method, "there is no --calibData", logger);

  if (data.empty() && cache.empty() &&
      !(allowsPlaceholders && (int8 || fp8 || best)))
    return nullptr;
  auto calibrator = std::make_unique<FileCalibrator>(*this, network, logger);
  config.setInt8Calibrator(calibrator.get());
  return calibrator;
}

void PrecisionFlags::saveCache(const IInt8Calibrator *calibrator) const {
  const auto *files = static_cast<const FileCalibrator *>(calibrator);
  if (files && !files->measured.empty() && !cache.empty())
    writeFile(cache,
              [&](llvm::raw_ostream &stream) { stream << files->measured; });
}
