//===- Weights.cpp - Preparing the weights of a plan ----------------------===//

#include "Weights.h"
#include "LoadedPlan.h"
#include "trt/Compiler/BuildOptions.h"
#include "trt/Dialect/Kernel/Kernel.h"
#include "trt/Dialect/TRT/Constants.h"
#include "trt/Dialect/TRT/Refit.h"
#include "trt/Transforms/Precision.h"

#include "mlir/IR/DialectResourceBlobManager.h"
#include "llvm/Support/xxhash.h"

namespace mlir::trt {

namespace schema = ::trt::plan;

/// On a named constant that `BuildOptions::refitIndividual` applies to.
constexpr StringLiteral kMarkedRefittableAttr = "trt.refittable";

//===----------------------------------------------------------------------===//
// Named weights
//===----------------------------------------------------------------------===//

std::optional<uint64_t> getLiteralChecksum(ConstantOp constant) {
  RankedTensorType type = constant.getType();
  if (type.getElementType().isInteger(64) &&
      type.getNumElements() <= kMaxLiteralElements)
    return std::nullopt;
  auto splat = dyn_cast<SplatElementsAttr>(constant.getValue());
  ArrayRef<char> bytes =
      splat ? splat.getRawData() : getRawBytes(constant.getValue());
  return llvm::xxh3_64bits(StringRef(bytes.data(), bytes.size()));
}

LogicalResult WeightPreparer::takeNamed(ModuleOp network) {
  if (!options.refit)
    return success();
  network->setAttr(plan::kRefittableAttr, UnitAttr::get(network.getContext()));
  if (auto checksums = network->getAttrOfType<DenseI64ArrayAttr>(kGraphsAttr))
    llvm::append_range(graphs, checksums.asArrayRef());
  llvm::sort(graphs);
  transposes = network->getAttrOfType<DictionaryAttr>(kTransposesAttr);
  auto &resources =
      DenseResourceElementsHandle::getManagerInterface(network.getContext());
  llvm::StringMap<ElementsAttr> hollows;
  WalkResult result = network.walk([&](ConstantOp constant) -> WalkResult {
    auto name = constant->getAttrOfType<StringAttr>(kNameAttr);
    if (!name || (options.refitIndividual &&
                  !constant->hasAttr(kMarkedRefittableAttr))) {
      if (std::optional<uint64_t> checksum = getLiteralChecksum(constant))
        literals.push_back(*checksum);
      return success();
    }

    ElementsAttr &hollow = hollows[name];
    if (!hollow) {
      hollow = DenseResourceElementsAttr::get(constant.getType(),
                                              resources.insert(name));
      sources[hollow] = {name, constant.getValue()};
    }
    if (constant->hasAttr(kFiniteAttr))
      sources[hollow].domain = schema::Domain::Finite;
    ArrayRef<char> first = getBytes(hollow),
                   own = getBytes(constant.getValue());
    if (hollow.getElementType() != constant.getType().getElementType() ||
        first.size() != own.size() ||
        (first.data() != own.data() && first != own))
      return emitError(constant.getLoc(), "two different weights are named '")
             << name.getValue() << "', so a refit could not tell them apart";

    // Layers may share weights, and see them in different shapes.
    ImplicitLocOpBuilder b(constant.getLoc(), constant);
    constant.replaceAllUsesWith(b.createOrFold<ReshapeOp>(
        ConstantOp::create(b, hollow), ArrayRef<Dim>(getDims(constant))));
    constant.erase();
    return success();
  });
  if (options.precision != Precision::FP32) {
    SmallVector<NamedAttribute> magnitudes;
    for (auto &[hollow, source] : sources)
      magnitudes.emplace_back(
          cast<DenseResourceElementsAttr>(hollow).getRawHandle().getKey(),
          measureWeights(source.values));
    network->setAttr(kMagnitudesAttr,
                     DictionaryAttr::get(network.getContext(), magnitudes));
  }
  llvm::sort(literals);
  literals.erase(llvm::unique(literals), literals.end());
  return failure(result.wasInterrupted());
}

ArrayRef<char> WeightPreparer::getBytes(ElementsAttr constant) const {
  const auto *source = sources.find(constant);
  return getRawBytes(source == sources.end() ? constant
                                             : source->second.values);
}

//===----------------------------------------------------------------------===//
// The weight program
//===----------------------------------------------------------------------===//

// It takes and gives plain bytes, which may have any rank and element width.

static RankedTensorType getBytesType(MLIRContext *context, size_t size) {
  return RankedTensorType::get(static_cast<int64_t>(size),
                               IntegerType::get(context, 8));
}

static Value addInput(plan::ProgramOp program, size_t index, size_t bytes) {
  // Profiles list their ranges in the order of the ops.
  Block::iterator end = std::next(program.getBody()->begin(), index);
  OpBuilder builder(program.getBody(), end);
  return plan::InputOp::create(builder, program.getLoc(), index,
                               "input" + std::to_string(index),
                               getBytesType(program.getContext(), bytes));
}

/// Returns the size of each output.
static SmallVector<size_t> flattenOutputs(plan::ProgramOp program) {
  SmallVector<size_t> sizes;
  for (auto output : program.getOps<plan::OutputOp>()) {
    RankedTensorType type = output.getTensorType();
    sizes.push_back(type.getNumElements() * kernel::getElementBytes(type));
    output.setTensorType(getBytesType(program.getContext(), sizes.back()));
  }
  return sizes;
}

/// Runs `program` on the host, and returns its outputs. Its constants become
/// its inputs, so that they are read where they are mapped.
FailureOr<SmallVector<MutableArrayRef<char>>>
WeightPreparer::run(plan::ProgramOp program, const CompiledKernels &kernels) {
  std::vector<void *> bindings;
  for (auto constant : llvm::to_vector(program.getOps<plan::ConstantOp>())) {
    ArrayRef<char> bytes = getBytes(constant.getValue());
    constant.replaceAllUsesWith(
        addInput(program, bindings.size(), bytes.size()));
    constant.erase();
    bindings.push_back(const_cast<char *>(bytes.data()));
  }

  SmallVector<MutableArrayRef<char>> outputs;
  for (size_t size : flattenOutputs(program)) {
    auto buffer = llvm::WritableMemoryBuffer::getNewUninitMemBuffer(size);
    if (!buffer)
      return emitError(program.getLoc(), "out of memory for ")
             << size << " bytes of weights";
    bindings.push_back(buffer->getBufferStart());
    outputs.push_back(buffer->getBuffer());
    buffers.push_back(std::move(buffer));
  }
  if (outputs.empty())
    return outputs;

  PlanWriter writer;
  if (failed(writer.addProgram(program, kernels, {})))
    return failure();
  LoadedPlan plan(writer, kernel::kHost.name.data());
  if (!plan.context || !plan.context->executeV2(bindings.data()))
    return emitError(program.getLoc(), "cannot prepare the weights: ")
           << plan.errors;
  return outputs;
}

FailureOr<std::unique_ptr<schema::RefitT>>
WeightPreparer::describeRefit(plan::ProgramOp program,
                              const CompiledKernels &kernels,
                              PlanWriter &writer) {
  auto refit = std::make_unique<schema::RefitT>();
  refit->literals = literals;
  refit->graphs = graphs;
  DenseMap<Attribute, Value> inputs;
  for (auto &[hollow, source] : sources) {
    inputs[hollow] = addInput(program, refit->sources.size(),
                              getRawBytes(source.values).size());
    auto tensor = std::make_unique<schema::TensorT>();
    tensor->name = source.name;
    tensor->type = *getSchemaType(source.values.getElementType());
    tensor->shape = source.values.getShapedType().getShape();
    if (auto parameter =
            transposes ? transposes.getAs<StringAttr>(source.name) : nullptr)
      tensor->transpose_of = parameter.str();
    refit->sources.push_back(std::move(tensor));
    refit->domains.push_back(source.domain);
  }
  for (auto constant : llvm::to_vector(program.getOps<plan::ConstantOp>()))
    if (Value input = inputs.lookup(constant.getValue())) {
      constant.replaceAllUsesWith(input);
      constant.erase();
    }

  PlanWriter inner;
  if (failed(inner.addProgram(program, kernels, {})))
    return failure();
  const auto &file = refitPlans.emplace_back(inner.write());
  if (!file)
    return emitError(program.getLoc(), "out of memory for the plan");
  refit->plan =
      writer.addBlob({static_cast<char *>(file->data()), file->size()});
  return refit;
}

LogicalResult WeightPreparer::addProgram(ModuleOp module,
                                         const CompiledKernels &kernels,
                                         PlanWriter &writer) {
  auto onHost = module.lookupSymbol<plan::ProgramOp>(kernel::kWeightsFunction);
  auto onTarget = module.lookupSymbol<plan::ProgramOp>(plan::kRefitFunction);
  SmallVector<uint32_t> blobs;
  if (onHost && !(onTarget && options.stripPlan)) {
    FailureOr<SmallVector<MutableArrayRef<char>>> outputs =
        run(onHost, kernels);
    if (failed(outputs))
      return failure();
    for (MutableArrayRef<char> bytes : *outputs)
      blobs.push_back(writer.takeBlob(bytes, /*mayShare=*/!onTarget));
  }

  std::unique_ptr<schema::RefitT> refit;
  if (onTarget) {
    for (size_t size : flattenOutputs(onTarget))
      if (options.stripPlan)
        blobs.push_back(writer.addOwnBlob({size, nullptr}));
    auto described = describeRefit(onTarget, kernels, writer);
    if (failed(described))
      return failure();
    refit = std::move(*described);
    refit->targets = {blobs.begin(), blobs.end()};
  }
  return writer.addProgram(module.lookupSymbol<plan::ProgramOp>("main"),
                           kernels, blobs, std::move(refit));
}

} // namespace mlir::trt
