//===- Toolkit.h - NVIDIA's assembler and math library ----------*- C++ -*-===//

#ifndef TRT_LIB_TARGET_TOOLKIT_H
#define TRT_LIB_TARGET_TOOLKIT_H

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <string>

namespace mlir::trt {

class Toolkit {
public:
  /// Takes the ptxas that $TRT_PTXAS names. Else it takes the first that is
  /// recent enough: in NVIDIA's Python packages beside this library, in
  /// $CUDA_HOME, or on the PATH.
  static llvm::Expected<Toolkit> find();

  struct Assembly {
    std::string cubin;
    /// What ptxas has to say about spills and MMAs that it serialized.
    std::string notices;
  };
  llvm::Expected<Assembly> assemble(llvm::StringRef ptx,
                                    llvm::StringRef chip) const;

  llvm::Expected<std::string> findLibdevice() const;

  /// Differs between any two versions of ptxas.
  llvm::StringRef getVersion() const { return version; }

private:
  std::string ptxas, version;
};

} // namespace mlir::trt

#endif // TRT_LIB_TARGET_TOOLKIT_H
