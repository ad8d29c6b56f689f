//===- Onnx.cpp - Fuzzing the ONNX importer -------------------------------===//

#include "trt/Import/ONNX.h"
#include "Fuzzing.h"

#include "mlir/IR/Diagnostics.h"

#include <onnx-ml.pb.h>
#include <random>

/// MLIR's headers poison memory that its libraries, built without ASan, reuse.
extern "C" const char *__asan_default_options() { // NOLINT(*-identifier*)
  return "allow_user_poisoning=0:detect_container_overflow=0";
}

namespace {

/// Changes one thing in a graph. Changed bytes alone rarely get past protobuf.
class Mutator {
public:
  explicit Mutator(unsigned seed) : random(seed) {}

  void mutate(onnx::GraphProto &graph) {
    size_t kind = random() % 8;
    if (kind < 2 && graph.input_size() > 0)
      mutate(
          *pick(*graph.mutable_input()).mutable_type()->mutable_tensor_type());
    else if (kind < 4 && graph.initializer_size() > 0)
      mutate(pick(*graph.mutable_initializer()));
    else if (graph.node_size() > 0)
      mutate(pick(*graph.mutable_node()));
  }

private:
  template <typename List>
  typename List::reference pick(List &list) {
    return list[random() % list.size()];
  }

  int64_t makeNumber() {
    constexpr int64_t kEdges[] = {INT64_MIN,        INT64_MAX,
                                  INT32_MIN,        INT32_MAX,
                                  int64_t{1} << 32, int64_t{1} << 62};
    return random() % 3 == 0 ? kEdges[random() % std::size(kEdges)]
                             : int64_t(random() % 12) - 3;
  }

  void mutate(onnx::TypeProto::Tensor &type) {
    auto &dims = *type.mutable_shape()->mutable_dim();
    size_t kind = random() % 6;
    if (kind == 0)
      type.set_elem_type(random() % 27);
    else if (kind == 1 || dims.empty())
      dims.Add()->set_dim_value(makeNumber());
    else if (kind == 2)
      dims.RemoveLast();
    else if (kind == 3)
      pick(dims).set_dim_param(random() % 2 ? "m" : "n");
    else
      pick(dims).set_dim_value(makeNumber());
  }

  void mutate(onnx::TensorProto &tensor) {
    std::string &bytes = *tensor.mutable_raw_data();
    if (int64_t number = makeNumber(); bytes.size() >= 8)
      std::memcpy(&bytes[random() % (bytes.size() / 8) * 8], &number, 8);
  }

  void mutate(onnx::NodeProto &node) {
    if (node.attribute_size() > 0 && random() % 4 > 0)
      mutate(pick(*node.mutable_attribute()));
    else if (size_t kind = random() % 3; kind == 0)
      node.add_output(std::to_string(random()));
    else if (node.input_size() > 0)
      pick(*node.mutable_input()) =
          kind == 1 ? "" : pick(*node.mutable_input());
  }

  void mutate(onnx::AttributeProto &attribute) {
    auto &list = *attribute.mutable_ints();
    attribute.set_i(makeNumber());
    attribute.set_f(float(makeNumber()) / 2);
    if (attribute.has_g())
      mutate(*attribute.mutable_g());
    else if (size_t kind = random() % 4; kind == 0 || list.empty())
      list.Add(makeNumber());
    else if (kind == 1)
      list.RemoveLast();
    else
      pick(list) = makeNumber();
  }

  std::mt19937 random;
};

} // namespace

extern "C" size_t LLVMFuzzerMutate(char *data, size_t size, size_t capacity);

extern "C" size_t LLVMFuzzerCustomMutator(char *data, size_t size,
                                          size_t capacity, unsigned seed) {
  onnx::ModelProto model;
  if (seed % 4 == 0 || !model.ParseFromArray(data, int(size)))
    return LLVMFuzzerMutate(data, size, capacity);
  Mutator(seed).mutate(*model.mutable_graph());
  return model.SerializeAsString().copy(data, capacity);
}

extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  bool hasError = false;
  mlir::ScopedDiagnosticHandler handler(
      &context, [&](mlir::Diagnostic &diagnostic) {
        hasError |= diagnostic.getSeverity() == mlir::DiagnosticSeverity::Error;
      });
  // Without a path, no external data is read.
  mlir::OwningOpRef<mlir::ModuleOp> module = mlir::trt::importONNX(
      llvm::MemoryBuffer::getMemBufferCopy({data, size}), "", &context);
  trt::test::expect(!module == hasError,
                    "an import fails exactly if it reports an error");
  return 0;
}
