//===- Compare.cpp - Where a build loses accuracy -------------------------===//

#include "Compare.h"
#include "Compiler/Builder/BuilderConfig.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>

using namespace trt;
using namespace trt::tools;
using llvm::formatv;
using llvm::outs;

namespace {

/// A float tensor that depends on the network's inputs.
struct Row {
  std::string layer, tensor;
  bool isContraction = false;
  /// A pin does nothing to a layer that only converts, or that reads no floats.
  bool obeysPins = false;
  /// The nearest rows that it is computed from.
  llvm::SmallSetVector<size_t, 2> sources;
  /// The largest finite magnitude in FP32, and the relative L2 error, which is
  /// infinite where only one build has a finite value or the shapes differ.
  double largest = 0, error = 0;
  /// The largest error among `sources`.
  double inherited = 0;
};

/// The FP32 build's warnings would only repeat or contradict the other's.
class ErrorsOnly final : public ILogger {
public:
  explicit ErrorsOnly(ILogger &logger) : logger(logger) {}
  void log(Severity severity, const char *message) noexcept override {
    if (severity <= Severity::kERROR)
      logger.log(severity, message);
  }

private:
  ILogger &logger;
};

} // namespace

static bool isFloat(DataType type) {
  return type == DataType::kFLOAT || type == DataType::kHALF ||
         type == DataType::kBF16;
}

/// Makes each row's tensor an FP32 output.
static std::vector<Row> exposeLayers(INetworkDefinition &network) {
  std::vector<Row> rows;
  llvm::DenseMap<const ITensor *, llvm::SmallSetVector<size_t, 2>> variables;
  for (int32_t i = 0; i < network.getNbInputs(); ++i)
    variables[network.getInput(i)];
  llvm::SmallVector<ITensor *> exposed;
  for (int32_t i = 0; i < network.getNbLayers(); ++i) {
    ILayer &layer = *network.getLayer(i);
    Row row{layer.getName()};
    row.isContraction =
        llvm::is_contained({LayerType::kCONVOLUTION, LayerType::kDECONVOLUTION,
                            LayerType::kMATRIX_MULTIPLY},
                           layer.getType());
    bool converts =
        llvm::is_contained({LayerType::kCAST, LayerType::kIDENTITY,
                            LayerType::kQUANTIZE, LayerType::kDEQUANTIZE},
                           layer.getType());
    bool isVariable = false;
    for (int32_t j = 0; j < layer.getNbInputs(); ++j)
      if (auto found = variables.find(layer.getInput(j));
          found != variables.end()) {
        isVariable = true;
        row.obeysPins |= !converts && isFloat(layer.getInput(j)->getType());
        row.sources.insert_range(found->second);
      }
    for (int32_t j = 0; isVariable && j < layer.getNbOutputs(); ++j) {
      ITensor *tensor = layer.getOutput(j);
      variables[tensor] = row.sources;
      if (!tensor || !isFloat(tensor->getType()))
        continue;
      variables[tensor].clear();
      variables[tensor].insert(rows.size());
      rows.push_back(row);
      rows.back().tensor = tensor->getName();
      exposed.push_back(tensor);
    }
  }
  for (ITensor *tensor : exposed) {
    if (!tensor->isNetworkOutput())
      require(network.markOutput(*tensor));
    require(tensor->setType(DataType::kFLOAT));
  }
  return rows;
}

static void measure(Row &row, const HostTensor &actual,
                    const HostTensor &exact) {
  auto getValues = [](const HostTensor &tensor) {
    return llvm::ArrayRef(reinterpret_cast<const float *>(tensor.bytes.data()),
                          tensor.getElementCount());
  };
  double distance = actual.shape == exact.shape ? 0 : INFINITY, norm = 0;
  for (auto [a, b] : llvm::zip(getValues(actual), getValues(exact))) {
    if (!std::isfinite(b))
      continue;
    double difference = std::isfinite(a) ? double{a} - b : INFINITY;
    distance += difference * difference;
    norm += double{b} * b;
    row.largest = std::max<double>(row.largest, std::abs(b));
  }
  row.error = std::sqrt(norm > 0 ? distance / norm : distance);
}

static void printTable(llvm::ArrayRef<Row> rows) {
  constexpr const char *kLine = "{0,10}{1,10}{2,11}  {3}\n";
  auto number = [](double x) {
    return std::isfinite(x) ? formatv("{0:e1}", x).str() : "-";
  };
  outs() << formatv(kLine, "Error", "Added", "Largest", "Layer -> tensor");
  for (const Row &row : rows)
    outs() << formatv(kLine,
                      std::isfinite(row.error) ? number(row.error) : "overflow",
                      number(std::max(row.error - row.inherited, 0.0)),
                      number(row.largest), row.layer + " -> " + row.tensor);
}

static void printLayers(const llvm::Twine &title, llvm::ArrayRef<Row> rows,
                        llvm::ArrayRef<size_t> chosen) {
  constexpr size_t kListed = 5;
  // The layers before one that cannot be pinned stand in for it.
  llvm::SetVector<size_t> culprits(llvm::from_range, chosen);
  for (size_t i = 0; i < culprits.size(); ++i)
    if (const Row &row = rows[culprits[i]]; !row.obeysPins)
      culprits.insert_range(row.sources);
  std::vector<std::string> names;
  for (size_t index : culprits) {
    const std::string &name = rows[index].layer;
    std::string quoted =
        StringRef(name).contains(',') ? "'" + name + "'" : name;
    if (rows[index].obeysPins && names.size() < kListed &&
        !llvm::is_contained(names, quoted))
      names.push_back(quoted);
  }
  outs() << title << ": " << (names.empty() ? "none" : llvm::join(names, ", "))
         << "\n";
}

static void printSummary(llvm::ArrayRef<Row> rows, double tolerance) {
  // A value may leave FP16's range in a register, and overflow only as the next
  // layer reads it. So the layers that feed an overflow such values count too.
  constexpr double kLargestHalf = 65504;
  std::vector<bool> overflows(rows.size());
  for (size_t i : llvm::reverse(llvm::seq(rows.size()))) {
    if (std::isinf(rows[i].error) && !std::isinf(rows[i].inherited))
      overflows[i] = true;
    for (size_t source : rows[i].sources)
      if (overflows[i] && rows[source].largest > kLargestHalf)
        overflows[source] = true;
  }
  auto select = [&](auto condition) {
    return llvm::filter_to_vector(llvm::seq(rows.size()), condition);
  };
  auto getAdded = [&](size_t i) { return rows[i].error - rows[i].inherited; };
  outs() << "\n";
  printLayers("First to overflow", rows,
              select([&](size_t i) -> bool { return overflows[i]; }));
  printLayers(formatv("First to diverge by over {0:P}", tolerance), rows,
              select([&](size_t i) {
                return rows[i].error > tolerance &&
                       rows[i].inherited <= tolerance;
              }));
  // Rounding starts at contractions. Other layers only magnify it.
  auto adding = select([&](size_t i) {
    return rows[i].isContraction && std::isfinite(getAdded(i)) &&
           getAdded(i) > 0;
  });
  llvm::sort(adding, [&](size_t a, size_t b) {
    return std::pair(getAdded(b), a) < std::pair(getAdded(a), b);
  });
  printLayers("Most error added", rows, adding);
}

void tools::compareLayers(StringRef path, const BuildFlags &flags,
                          double tolerance, PlanRunner run, ILogger &logger) {
  if (!(tolerance > 0))
    fail("expected a positive tolerance, got ", tolerance);
  if (flags.stronglyTyped)
    fail("--compareLayers widens the model, which --stronglyTyped forbids");
  std::vector<Row> rows;
  auto runWith = [&](ILogger &own, auto adjust) {
    llvm::StringMap<HostTensor> outputs;
    for (HostTensor &tensor :
         run(*flags.build(path, createParser, own, adjust)))
      outputs.try_emplace(std::string(tensor.name), std::move(tensor));
    return outputs;
  };
  auto actual =
      runWith(logger, [&](INetworkDefinition &network, IBuilderConfig &config) {
        compiler::allowOverflow(config);
        rows = exposeLayers(network);
      });
  ErrorsOnly quiet(logger);
  auto exact =
      runWith(quiet, [](INetworkDefinition &network, IBuilderConfig &config) {
        using enum BuilderFlag;
        exposeLayers(network);
        for (BuilderFlag flag :
             {kFP16, kBF16, kINT8, kFP8, kTF32, kOBEY_PRECISION_CONSTRAINTS})
          config.clearFlag(flag);
        // This widens a model that is FP16 by itself.
        require(config.setLayerPrecision("*", DataType::kFLOAT));
      });

  for (Row &row : rows) {
    measure(row, actual.at(row.tensor), exact.at(row.tensor));
    for (size_t source : row.sources)
      row.inherited = std::max(row.inherited, rows[source].error);
  }
  printTable(rows);
  printSummary(rows, tolerance);
}
