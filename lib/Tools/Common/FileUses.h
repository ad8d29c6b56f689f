//===- FileUses.h - What a tool will read and write -------------*- C++ -*-===//

#ifndef TRT_LIB_TOOLS_COMMON_FILEUSES_H
#define TRT_LIB_TOOLS_COMMON_FILEUSES_H

#include "NamedValues.h"

namespace trt::tools {

/// A tool lists its files before it does anything, so that a slip shows before
/// a long build, and loses nothing. An empty path is left out, and "-" is a
/// standard stream.
class FileUses {
public:
  /// The program, and the response files among its arguments, are inputs.
  FileUses(int argc, char **argv);

  void addInput(StringRef path);
  void addInputs(const NamedValuesFlag &flag);
  /// With its external data.
  void addModel(StringRef path);
  /// All that the process has loaded, and so each plugin's dependencies too.
  void addLibraries();

  void addOutput(StringRef path);
  void addOutput(const cl::opt<std::string> &flag);
  void addOutputs(const NamedValuesFlag &flag);

  /// Throws if an output has no folder, or is under any name also an input or
  /// another output.
  void check() const;

  bool writesStandardOutput() const;

private:
  std::vector<std::string> inputs, outputs;
};

} // namespace trt::tools

#endif // TRT_LIB_TOOLS_COMMON_FILEUSES_H
