// RUN: trt-opt %s --trt-specialize-shapes --verify-diagnostics

// Kernels name their loop indices in this way.
// expected-error @below {{expected a symbol that does not start with '$', got '$0'}}
func.func @main(%x: tensor<?xf32, #trt.shape<"$0">>) {
  return
}
