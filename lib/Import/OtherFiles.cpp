//===- OtherFiles.cpp - Files that users mistake for models ---------------===//

#include "OtherFiles.h"

#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/Endian.h"

namespace mlir::trt::importer {

StringRef describeOtherFile(StringRef bytes) {
  if (bytes.empty())
    return "an empty file";
  // ultralytics puts JSON and its length in front of an engine.
  if (bytes.substr(4).starts_with("{\""))
    bytes =
        bytes.substr(4).substr(llvm::support::endian::read32le(bytes.data()));
  constexpr StringLiteral kEngine =
      "an engine of NVIDIA's TensorRT, which holds no model";
  return llvm::StringSwitch<StringRef>(bytes)
      .StartsWith(kGitLFSPrefix,
                  "a Git LFS pointer; fetch the file with 'git lfs pull'")
      .StartsWith("ftrt", kEngine)
      .StartsWith("ptrt", kEngine)
      .StartsWith("TRT-PLAN", "a plan, which can be loaded but not built again")
      .StartsWith("PK\3\4",
                  "a zip archive, such as PyTorch saves; export it to ONNX, or "
                  "with torch.export to a file that ends in .pt2")
      .StartsWithLower("<!doctype html", "a web page")
      .Default("");
}

} // namespace mlir::trt::importer
