//===- Flags.cpp - Fuzzing the syntax of flags, and .npy files ------------===//

#include "Fuzzing.h"
#include "Tools/Common/NamedValues.h"
#include "Tools/Common/NumPyFile.h"

using namespace trt;
using namespace trt::test;
using namespace trt::tools;

static void fuzzShapes(const std::string &text) {
  static NamedValuesFlag flag("shapes", "name:shape", "");
  cl::ResetAllOptionOccurrences();
  std::string argument = "--shapes=" + text;
  const char *argv[] = {"fuzz", argument.c_str()};
  if (!cl::ParseCommandLineOptions(2, argv, "", &llvm::nulls()))
    return;
  NamedValues values = flag.parse();
  for (auto [name, value] : values.items) {
    attempt(
        [&] { expect(parseBytes("", value, 1) >= 0, "sizes are natural"); });
    attempt([&] {
      std::optional<Shape> shape = values.lookupShape(name);
      expect(shape.has_value(), "an item is found by its own name");
      runtime::getByteSize(DataType::kFLOAT, *shape);
    });
  }
  values.checkNames({"x", "input:0"});
}

static void fuzzNumPyFile(const std::string &content) {
  static Scratch scratch;
  std::string path = scratch.write("x.npy", content);
  for (DataType type : {DataType::kFLOAT, DataType::kINT64})
    attempt([&] {
      HostTensor tensor = readNumPyFile(path, type);
      writeNumPyFile(path, tensor);
      HostTensor again = readNumPyFile(path, type);
      expect(again.shape == tensor.shape && again.bytes == tensor.bytes,
             "a tensor reads as it was written");
    });
}

extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  std::string text(data, size);
  attempt([&] { fuzzShapes(text); });
  fuzzNumPyFile(text);
  return 0;
}
