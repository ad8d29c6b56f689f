//===- LaunchWriter.cpp - Launches, calls and their layers ----------------===//

#include "LaunchWriter.h"
#include "ProgramWriter.h"

namespace mlir::trt {

schema::TensorMapArgumentT LaunchWriter::describe(kernel::TensorMapAttr attr,
                                                  uint32_t buffer) {
  int64_t bytes = kernel::getElementBytes(attr.getType());
  kernel::ViewAttr view = attr.getView();
  ArrayRef<int64_t> box = attr.getBox();
  schema::TensorMapArgumentT map;
  map.buffer = buffer;
  map.offset = out.getScalar(view.getOffset() * bytes);
  map.type = *getSchemaType(attr.getType());
  map.round_to_tf32 = attr.getType().isF32();
  map.sizes = out.getScalars(llvm::reverse(view.getSizes().getDims()));
  for (const Dim &stride :
       llvm::reverse(view.getStrides().getDims().drop_back()))
    map.strides.push_back(out.getScalar(stride * bytes));
  map.box.assign(box.rbegin(), box.rend());
  // Wider boxes are only prefetched.
  int64_t rowBytes = box.back() * bytes;
  map.swizzle_bytes =
      llvm::is_contained({32, 64, 128}, rowBytes) ? rowBytes : 0;
  map.element_strides.assign(map.sizes.size(), 1);
  if (kernel::TapsAttr taps = attr.getTaps())
    for (int64_t i : llvm::reverse(llvm::seq(taps.getSizes().size()))) {
      int64_t reach = (taps.getSizes()[i] - 1) * taps.getDilations()[i];
      map.lower_corner.push_back(static_cast<int32_t>(-taps.getBefore()[i]));
      map.upper_corner.push_back(
          static_cast<int32_t>(taps.getAfter()[i] - reach));
      map.element_strides[map.lower_corner.size()] = taps.getStrides()[i];
    }
  return map;
}

uint32_t LaunchWriter::addKernel(Operation *module) {
  auto launch = module->getAttrOfType<kernel::LaunchAttr>(kernel::kLaunchAttr);
  const CompiledKernel &compiled =
      kernels.at(SymbolTable::getSymbolName(module));
  auto [entry, isNew] =
      kernelIndices.try_emplace(compiled.name, out.program.kernels.size());
  if (isNew)
    out.program.kernels.push_back(
        std::make_unique<schema::KernelT>(schema::KernelT{
            .name = compiled.name,
            .code = compiled.code,
            .threads = static_cast<uint32_t>(launch.getThreads()),
            .shared_bytes = static_cast<uint32_t>(launch.getSharedBytes()),
            .cluster = static_cast<uint32_t>(launch.getCluster()),
            .ptx = compiled.ptx}));
  return entry->second;
}

/// Returns the code of the first.
int64_t LaunchWriter::addFaults(plan::LaunchOp op) {
  int64_t first = std::ssize(out.program.faults) + 1;
  for (StringRef message : op.getFaultsAttr().getAsValueRange<StringAttr>())
    out.program.faults.push_back(message.str());
  return first;
}

/// Adds what only the engine inspector tells.
static void describeSources(Location location, schema::LayerT &layer) {
  SetVector<StringRef> nodes, metadata;
  location->walk([&](Location part) {
    if (auto named = dyn_cast<NameLoc>(part))
      nodes.insert(named.getName());
    else if (auto fused = dyn_cast<FusedLocWith<StringAttr>>(part);
             fused &&
             llvm::any_of(fused.getLocations(), llvm::IsaPred<NameLoc>))
      metadata.insert(fused.getMetadata());
    return WalkResult::advance();
  });
  layer.nodes = {nodes.begin(), nodes.end()};
  layer.metadata = {metadata.begin(), metadata.end()};
}

void LaunchWriter::describeOperands(FunctionType signature,
                                    schema::LayerT &layer) {
  auto addOperands = [&](TypeRange types, bool areResults) {
    for (Type type : types) {
      auto operand = std::make_unique<schema::OperandT>();
      operand->type = getSchemaType(getElementTypeOrSelf(type))
                          .value_or(schema::ElementType::U8);
      Dims sizes = getDims(cast<RankedTensorType>(type));
      for (const Dim &size : sizes)
        operand->shape.push_back(size.getConstant().value_or(-1));
      operand->sizes = out.getScalars(sizes);
      operand->is_result = areResults;
      layer.operands.push_back(std::move(operand));
    }
  };
  addOperands(signature.getInputs(), false);
  addOperands(signature.getResults(), true);
}

LogicalResult LaunchWriter::write(plan::CallOp op) {
  FailureOr<std::unique_ptr<schema::PluginT>> plugin = writePlugin(op);
  if (failed(plugin))
    return failure();
  auto layer = std::make_unique<schema::LayerT>();
  layer->name = op.getLayer();
  layer->schedule = "plugin<" + (*plugin)->name + ">";
  layer->flops = out.getScalar(0);
  layer->bytes = out.getScalar(op.getBytes());
  describeOperands(op.getSignature(), *layer);
  if (!layer->operands.empty())
    layer->precision = layer->operands.back()->type;
  if (describesLayers)
    describeSources(op.getLoc(), *layer);
  out.append(schema::CallT{.plugin = uint32_t(out.program.plugins.size()),
                           .reads = out.getBuffers(op.getReads()),
                           .writes = out.getBuffers(op.getWrites()),
                           .layer = uint32_t(out.program.layers.size())});
  out.program.plugins.push_back(std::move(*plugin));
  out.program.layers.push_back(std::move(layer));
  return success();
}

void LaunchWriter::write(plan::CanLaunchOp op) {
  uint32_t result = out.addScalars(1).front();
  out.append(schema::CanLaunchT{
      .kernel = addKernel(modules.lookup(op.getKernel())), .result = result});
  out.bind(op.getSymbol(), result);
}

void LaunchWriter::write(plan::LaunchOp op) {
  Operation *module = modules.lookup(op.getKernel());
  auto description =
      module->getAttrOfType<kernel::LaunchAttr>(kernel::kLaunchAttr);
  if (auto fits = module->getAttrOfType<DimAttr>(kernel::kFitsAttr))
    out.assertOnce(fits.getValue(),
                   op.getLayer() +
                       ": a tensor has about 2^31 elements or more, which "
                       "needs a profile that bounds its size");

  schema::LaunchT launch;
  launch.kernel = addKernel(module);
  launch.blocks = out.getScalar(description.getBlocks());
  launch.reads = out.getBuffers(op.getReads());
  launch.writes = out.getBuffers(op.getWrites());
  for (Attribute attr : description.getArguments()) {
    launch.arguments.push_back(std::make_unique<schema::ArgumentT>());
    schema::ArgumentValueUnion &value = launch.arguments.back()->value;
    if (auto pointer = dyn_cast<kernel::PointerAttr>(attr))
      value.Set(schema::PointerArgumentT{
          .buffer = out.getBuffer(op.getOperand(pointer.getBuffer()))});
    else if (auto scalar = dyn_cast<kernel::ScalarAttr>(attr))
      value.Set(schema::ScalarArgumentT{
          .value = out.getScalar(scalar.getValue()), .wide = scalar.getWide()});
    else if (isa<kernel::ErrorWordAttr>(attr))
      value.Set(schema::ErrorWordArgumentT());
    else if (isa<kernel::FaultCodeAttr>(attr))
      value.Set(schema::ScalarArgumentT{.value = out.getScalar(addFaults(op))});
    else if (auto map = dyn_cast<kernel::TensorMapAttr>(attr))
      value.Set(describe(map, out.getBuffer(op.getOperand(map.getBuffer()))));
  }

  auto layer = std::make_unique<schema::LayerT>();
  layer->name = op.getLayer();
  layer->schedule =
      kernel::describeSchedule(module->getAttr(kernel::kScheduleAttr));
  layer->flops = out.getScalar(op.getFlops());
  layer->bytes = out.getScalar(op.getBytes());
  if (std::optional<Type> precision = op.getPrecision()) {
    layer->is_tf32 = precision->isTF32();
    layer->precision =
        getSchemaType(*precision).value_or(schema::ElementType::F32);
  }
  if (describesLayers) {
    describeSources(op.getLoc(), *layer);
    if (std::optional<ArrayAttr> names = op.getOps())
      for (StringRef name : names->getAsValueRange<StringAttr>())
        layer->ops.push_back(name.str());
    if (std::optional<FunctionType> signature = op.getSignature())
      describeOperands(*signature, *layer);
  }
  launch.layer = out.program.layers.size();
  out.program.layers.push_back(std::move(layer));
  out.append(std::move(launch));
}

} // namespace mlir::trt
