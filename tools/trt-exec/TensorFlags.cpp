//===- TensorFlags.cpp - Where inputs come from and outputs go ------------===//

#include "TensorFlags.h"
#include "Session.h"
#include "Tools/Common/NumPyFile.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/JSON.h"

#include <cstring>
#include <unistd.h>

using namespace trt;
using namespace trt::runtime;
using namespace trt::tools;

/// Adds the input to `unbounded` if it has sizes that no profile gives, in the
/// form of --shapes with "?" for those. They are taken to be 1.
static Shape getDefaultShape(const ICudaEngine &engine, int32_t profile,
                             const char *input,
                             std::vector<std::string> &unbounded) {
  auto get = [&](OptProfileSelector select) {
    return toShape(engine.getProfileShape(input, profile, select));
  };
  Shape shape = get(OptProfileSelector::kOPT),
        most = get(OptProfileSelector::kMAX);
  for (int64_t &size : shape)
    size = size < 0 ? 1 : size;
  auto spell = [](int64_t size) { return size < 0 ? "?" : llvm::itostr(size); };
  if (llvm::is_contained(most, -1))
    unbounded.push_back(
        concat(input, ":", llvm::join(llvm::map_range(most, spell), "x")));
  return shape;
}

static void warnOfUnbounded(llvm::ArrayRef<std::string> inputs,
                            ILogger &logger) {
  constexpr size_t kMaxShown = 4;
  if (!inputs.empty())
    logger.log(
        ILogger::Severity::kWARNING,
        concat("the dynamic sizes of ", inputs.size(),
               inputs.size() == 1 ? " input" : " inputs",
               " are set to 1, since there is no profile; choose them "
               "with --shapes=",
               llvm::join(inputs.take_front(kMaxShown), ","),
               inputs.size() > kMaxShown ? ",... (names may hold *)" : "")
            .c_str());
}

/// Linux may grant more memory than it has, and then kill the process.
static void checkFits(const std::string &input, DataType type,
                      const Shape &shape) {
  // The values, those in the engine's format, and the pinned memory.
  constexpr int64_t kCopies = 3;
  int64_t size = getByteSize(type, shape),
          memory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  if (size > memory / kCopies)
    fail("input '", input, "' of shape ", toString(shape), " takes ", size,
         " bytes, and the host's ", memory, " bytes cannot hold ", kCopies,
         " copies of it");
}

/// A raw file is in the engine's format, as it is for trtexec.
static void readRawFile(StringRef path, TensorFormat format,
                        HostTensor &tensor) {
  std::unique_ptr<llvm::MemoryBuffer> file = readFile(path);
  if (size_t size = tensor.getByteSize(format); file->getBufferSize() != size)
    fail("input '", tensor.name, "' of shape ", toString(tensor.shape),
         " takes ", size, " bytes, but '", path.str(), "' has ",
         file->getBufferSize());
  tensor.fromFormat(format, {file->getBufferStart(), file->getBufferSize()});
}

static void setValues(HostTensor &tensor, llvm::ArrayRef<int64_t> values) {
  if (values.size() != tensor.getElementCount())
    fail("the shape input '", tensor.name, "' takes ", tensor.getElementCount(),
         " values, got ", values.size());
  unsigned width = getBitWidth(tensor.type);
  for (auto [index, value] : llvm::enumerate(values)) {
    if (!llvm::isIntN(width, value))
      fail("the shape input '", tensor.name, "' cannot hold ", value);
    std::memcpy(&tensor.bytes[index * width / 8], &value, width / 8);
  }
}

std::vector<HostTensor> TensorFlags::makeInputs(const ICudaEngine &engine,
                                                int32_t profile,
                                                const NamedValues &shapes,
                                                ILogger &logger) const {
  std::vector<std::string> names = getTensorNames(engine, TensorIOMode::kINPUT);
  NamedValues files = loadInputs.parse();
  shapes.checkNames(names);
  files.checkNames(names);

  std::minstd_rand random;
  std::vector<HostTensor> tensors;
  std::vector<std::string> unbounded;
  for (const std::string &input : names) {
    const char *name = input.c_str();
    DataType type = engine.getTensorDataType(name);
    std::optional<StringRef> path = files.lookup(input);
    std::optional<Shape> shape = shapes.lookupShape(input), values;
    bool isShapeInput = engine.isShapeInferenceIO(name);
    if (isShapeInput)
      std::swap(shape, values);

    if (path && isNumPyFile(*path)) {
      HostTensor &tensor = tensors.emplace_back(readNumPyFile(*path, type));
      tensor.name = input;
      if (shape && *shape != tensor.shape)
        fail("--shapes gives '", input, "' the shape ", toString(*shape),
             ", but '", path->str(), "' has ", toString(tensor.shape));
      continue;
    }
    if (!shape)
      shape = getDefaultShape(engine, profile, name, unbounded);
    checkFits(input, type, *shape);
    HostTensor &tensor = tensors.emplace_back(input, type, *shape);
    if (path)
      readRawFile(*path, engine.getTensorFormat(name), tensor);
    else if (values)
      setValues(tensor, *values);
    else if (isShapeInput)
      setValues(tensor, {require(engine.getProfileTensorValuesV2(
                             name, profile, OptProfileSelector::kOPT)),
                         tensor.getElementCount()});
    else
      tensor.randomize(random);
  }
  warnOfUnbounded(unbounded, logger);
  return tensors;
}

bool TensorFlags::wantsOutputs() const {
  return dumpOutput || !exportOutput.empty() || !saveOutputs.empty();
}

/// Throws unless each file is for just one of `names`, which are `what`.
static void checkFiles(const NamedValues &files,
                       llvm::ArrayRef<std::string> names, StringRef what) {
  files.checkNames(names, what);
  llvm::StringMap<StringRef> owners;
  for (const std::string &name : names)
    if (std::optional<StringRef> path = files.lookup(name))
      if (auto [owner, isNew] = owners.try_emplace(*path, name); !isNew)
        fail("--", files.flag.str(), " would write both '", owner->second.str(),
             "' and '", name, "' to '", path->str(), "'");
}

/// Does nothing unless `files` has one for `tensor`.
static void save(const NamedValues &files, const HostTensor &tensor,
                 TensorFormat format) {
  std::optional<StringRef> path = files.lookup(tensor.name);
  if (!path)
    return;
  if (isNumPyFile(*path))
    return writeNumPyFile(*path, tensor);
  std::vector<char> bytes = tensor.toFormat(format);
  writeFile(*path, [&](llvm::raw_ostream &stream) {
    stream.write(bytes.data(), bytes.size());
  });
}

void TensorFlags::checkOutputs(const ICudaEngine &engine) const {
  checkFiles(saveOutputs.parse(), getTensorNames(engine, TensorIOMode::kOUTPUT),
             "outputs");
}

void TensorFlags::saveDebug(llvm::ArrayRef<HostTensor> tensors) const {
  if (tensors.empty())
    fail("--saveDebugTensors needs a plan that was built with --markDebug");
  NamedValues files = saveDebugTensors.parse();
  checkFiles(files,
             llvm::map_to_vector(tensors, std::mem_fn(&HostTensor::name)),
             "debug tensors");
  for (const HostTensor &tensor : tensors)
    save(files, tensor, TensorFormat::kLINEAR);
}

static void printValues(llvm::raw_ostream &stream, const HostTensor &tensor,
                        StringRef separator) {
  for (size_t i = 0, count = tensor.getElementCount(); i < count; ++i)
    stream << (i ? separator : "") << tensor.formatElement(i);
}

static void printJSON(llvm::raw_ostream &stream,
                      llvm::ArrayRef<HostTensor> tensors) {
  llvm::json::OStream json(stream, /*IndentSize=*/2);
  json.array([&] {
    for (const HostTensor &tensor : tensors) {
      json.object([&] {
        json.attribute("name", toUTF8(tensor.name));
        json.attribute("dimensions", tensor.formatShape());
        json.attributeBegin("values");
        json.rawValue([&](llvm::raw_ostream &raw) {
          printValues(raw << "[", tensor, ", ");
          raw << "]";
        });
        json.attributeEnd();
      });
    }
  });
  stream << "\n";
}

void TensorFlags::report(const ICudaEngine &engine,
                         llvm::ArrayRef<HostTensor> outputs) const {
  NamedValues files = saveOutputs.parse();
  for (const HostTensor &output : outputs) {
    if (dumpOutput) {
      llvm::outs() << output.name << ": (" << output.formatShape() << ")\n";
      printValues(llvm::outs(), output, " ");
      llvm::outs() << "\n";
    }
    save(files, output, engine.getTensorFormat(output.name.c_str()));
  }
  if (!exportOutput.empty())
    writeFile(exportOutput,
              [&](llvm::raw_ostream &stream) { printJSON(stream, outputs); });
}
