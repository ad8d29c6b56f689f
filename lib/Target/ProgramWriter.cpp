//===- ProgramWriter.cpp - Ops into instructions --------------------------===//

#include "ProgramWriter.h"
#include "trt/Dialect/Kernel/Kernel.h"
#include "trt/Dialect/TRT/Constants.h"

#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

#include <unordered_map>

namespace mlir::trt {
namespace {

using Kind = schema::ArithmeticKind;

class ProgramWriter {
public:
  ProgramWriter(plan::ProgramOp source, const CompiledKernels &kernels,
                ArrayRef<uint32_t> weights, PlanWriter &plan)
      : source(source), modules(source->getParentOp()), kernels(kernels),
        weights(weights), plan(plan) {}

  FailureOr<std::unique_ptr<schema::ProgramT>> write() {
    program.target = kernel::getTarget(source);
    if (!kernel::isForGPU(source)) {
      program.triple = getHostTriple();
      program.cpu = getHostCPU();
    }
    write(*source.getBody());
    if (hasFailed)
      return failure();
    if (culprit)
      return emitError(culprit->getLoc(), "no input defines the size ")
             << unboundSymbol;
    return std::make_unique<schema::ProgramT>(std::move(program));
  }

private:
  using Instructions = std::vector<std::unique_ptr<schema::InstructionT>>;

  void write(Block &block) {
    for (Operation &op : block) {
      TypeSwitch<Operation *>(&op)
          .Case<plan::InputOp, plan::OutputOp, plan::ConstantOp, plan::WeightOp,
                plan::AllocateOp, plan::AliasOp, plan::ReleaseOp, plan::CopyOp,
                plan::LaunchOp, plan::CallOp, plan::AssertOp, plan::ReadBackOp,
                plan::IfOp, plan::WhileOp, plan::DeviceIfOp,
                plan::DeviceWhileOp>([&](auto typed) { write(typed); });
      if (!culprit && !unboundSymbol.empty())
        culprit = &op;
    }
  }

  template <typename Instruction>
  void append(Instruction instruction) {
    instructions->push_back(std::make_unique<schema::InstructionT>());
    instructions->back()->operation.Set(std::move(instruction));
  }

  //===--- Registers ------------------------------------------------------===//

  uint32_t getBuffer(Value buffer) {
    auto [entry, isNew] = buffers.try_emplace(buffer, program.buffer_count);
    program.buffer_count += isNew;
    return entry->second;
  }

  uint32_t compute(Kind kind, uint32_t lhs, uint32_t rhs) {
    append(schema::ArithmeticT{
        .kind = kind, .result = program.scalar_count, .lhs = lhs, .rhs = rhs});
    return program.scalar_count++;
  }

  uint32_t compute(const Atom &atom) {
    ArrayRef<Dim> x = atom.operands;
    auto binary = [&](Kind kind, const Dim &lhs, const Dim &rhs) {
      uint32_t left = getScalar(lhs);
      return compute(kind, left, getScalar(rhs));
    };
    auto choose = [&](uint32_t condition, const Dim &onTrue,
                      const Dim &onFalse) {
      uint32_t first = compute(Kind::Mul, condition, getScalar(onTrue));
      uint32_t negation = compute(Kind::Equal, condition, getScalar(0));
      return compute(Kind::Add, first,
                     compute(Kind::Mul, negation, getScalar(onFalse)));
    };
    switch (atom.kind) {
    case Atom::Symbol:
      if (auto symbol = symbols.find(atom.name); symbol != symbols.end())
        return symbol->second;
      unboundSymbol = atom.name;
      return 0;
    case Atom::FloorDiv:
      return binary(Kind::FloorDiv, x[0], x[1]);
    case Atom::Min:
      return binary(Kind::Min, x[0], x[1]);
    case Atom::Max:
      return binary(Kind::Max, x[0], x[1]);
    case Atom::Broadcast:
      return choose(binary(Kind::Equal, x[0], 1), x[1], x[0]);
    case Atom::IsZero:
      return binary(Kind::Equal, x[0], 0);
    case Atom::IsNonNegative:
      return binary(Kind::GreaterEqual, x[0], 0);
    case Atom::Select:
      return choose(getScalar(x[0]), x[1], x[2]);
    }
    llvm_unreachable("every kind is handled");
  }

  uint32_t getScalar(const Dim &dim) {
    if (auto known = scalars.find(dim); known != scalars.end())
      return known->second;
    if (dim.isConstant()) {
      append(schema::ConstantT{.result = program.scalar_count,
                               .value = dim.getConstantTerm()});
      return scalars[dim] = program.scalar_count++;
    }
    if (const Atom *atom = dim.getAtom())
      return scalars[dim] = compute(*atom);
    uint32_t sum = getScalar(dim.getConstantTerm());
    for (const Term &term : dim.getTerms()) {
      uint32_t product = getScalar(term.coefficient);
      for (const AtomRef &factor : term.factors)
        product = compute(Kind::Mul, product, getScalar(Dim(factor)));
      sum = compute(Kind::Add, sum, product);
    }
    return scalars[dim] = sum;
  }

  template <typename Range>
  std::vector<uint32_t> getScalars(Range &&dims) {
    std::vector<uint32_t> registers;
    for (const Dim &dim : dims)
      registers.push_back(getScalar(dim));
    return registers;
  }

  std::vector<uint32_t> addScalars(size_t count) {
    std::vector<uint32_t> registers(count);
    for (uint32_t &scalar : registers)
      scalar = program.scalar_count++;
    return registers;
  }

  //===--- Instructions ---------------------------------------------------===//

  void write(plan::InputOp op) {
    Dims sizes = getDims(op.getTensorType());
    std::vector<uint32_t> given = addScalars(sizes.size());
    append(schema::InputT{.buffer = getBuffer(op),
                          .index = static_cast<uint32_t>(op.getIndex()),
                          .sizes = given});
    for (auto [axis, size, actual] : llvm::enumerate(sizes, given)) {
      const Atom *symbol = size.getSymbol();
      if (size.isConstant() ||
          (symbol && symbols.try_emplace(symbol->name, actual).second))
        continue;
      uint32_t expected = getScalar(size);
      append(schema::AssertT{
          .condition = compute(Kind::Equal, actual, expected),
          .message =
              ("axis " + Twine(axis) + " of input '" + op.getTensorName() +
               "' is " + size.str() + ", so it must have size {}, not {}")
                  .str(),
          .values = {expected, actual}});
    }
  }

  void write(plan::OutputOp op) {
    append(schema::OutputT{.buffer = getBuffer(op),
                           .index = static_cast<uint32_t>(op.getIndex()),
                           .sizes = getScalars(getDims(op.getTensorType()))});
  }

  void writeWeight(Value buffer, uint32_t blob) {
    append(
        schema::WeightT{.buffer = getBuffer(buffer),
                        .slot = static_cast<uint32_t>(program.weights.size())});
    program.weights.push_back(blob);
  }
  void write(plan::WeightOp op) { writeWeight(op, weights[op.getSlot()]); }
  void write(plan::ConstantOp op) {
    writeWeight(op, plan.addBlob(getRawBytes(op.getValue())));
  }

  /// Whether `dim` follows a size of an input that no profile bounds. Its own
  /// bound is then some slice's end, such as 2^30, and not memory to set aside.
  bool followsUnboundedInput(const Dim &dim) {
    bool follows = false;
    dim.walkSymbols([&](const Atom &symbol) {
      if (symbol.range.max != Interval::kMax)
        return;
      for (auto input : source.getOps<plan::InputOp>())
        for (const Dim &size : getDims(input.getTensorType()))
          follows |= size.getSymbol() && size.getSymbol()->name == symbol.name;
    });
    return follows;
  }

  void write(plan::AllocateOp op) {
    int64_t most = followsUnboundedInput(op.getBytes())
                       ? Interval::kMax
                       : op.getBytes().getRange().max;
    append(schema::AllocateT{.buffer = getBuffer(op),
                             .bytes = getScalar(op.getBytes()),
                             .max_bytes = most == Interval::kMax ? -1 : most});
  }

  void write(plan::AliasOp op) {
    append(schema::AliasT{.buffer = getBuffer(op),
                          .source = getBuffer(op.getSource()),
                          .offset = getScalar(op.getOffset())});
  }

  void write(plan::ReleaseOp op) {
    append(schema::ReleaseT{.buffer = getBuffer(op.getBuffer())});
  }

  void write(plan::CopyOp op) {
    append(schema::CopyT{.target = getBuffer(op.getTarget()),
                         .source = getBuffer(op.getSource()),
                         .bytes = getScalar(op.getBytes())});
  }

  void write(plan::AssertOp op) {
    append(schema::AssertT{.condition = getScalar(op.getCondition()),
                           .message = op.getMessage().str(),
                           .values = getScalars(op.getValues())});
  }

  void write(plan::ReadBackOp op) {
    std::vector<uint32_t> results = addScalars(op.getSymbols().size());
    append(schema::ReadBackT{.buffer = getBuffer(op.getBuffer()),
                             .results = results});
    bind(op.getSymbols(), results);
  }

  void bind(ArrayRef<Dim> dims, ArrayRef<uint32_t> registers) {
    for (auto [dim, scalar] : llvm::zip_equal(dims, registers))
      if (const Atom *symbol = dim.getSymbol())
        symbols[symbol->name] = scalar;
  }

  //===--- Control flow ---------------------------------------------------===//

  /// Lets `fill` append to `body`. The scalars that it computes are forgotten,
  /// since a body may not run, or run with other values of its symbols.
  void nest(Instructions &body, function_ref<void()> fill) {
    llvm::SaveAndRestore target(instructions, &body);
    llvm::SaveAndRestore knownScalars(scalars);
    llvm::SaveAndRestore knownSymbols(symbols);
    fill();
  }

  /// Moves all at once, so that sources may be among the targets.
  void move(ArrayRef<uint32_t> sources, ArrayRef<uint32_t> targets,
            uint32_t &registerCount,
            function_ref<void(uint32_t, uint32_t)> moveOne) {
    SmallVector<uint32_t> staged(sources);
    for (auto [i, source] : llvm::enumerate(staged))
      if (llvm::is_contained(targets.take_front(i), source)) {
        moveOne(source, registerCount);
        source = registerCount++;
      }
    for (auto [source, target] : llvm::zip_equal(staged, targets))
      if (source != target)
        moveOne(source, target);
  }

  std::vector<uint32_t> getBuffers(ValueRange values) {
    std::vector<uint32_t> registers;
    for (Value buffer : values)
      registers.push_back(getBuffer(buffer));
    return registers;
  }

  /// Gives the results of `op` and the registers of its symbols new values.
  void assign(Operation *op, ArrayRef<uint32_t> registers, ValueRange values,
              ArrayRef<Dim> dims) {
    uint32_t zero = getScalar(0);
    std::vector<uint32_t> targets = getBuffers(op->getResults());
    move(getBuffers(values), targets, program.buffer_count,
         [&](uint32_t from, uint32_t to) {
           append(schema::AliasT{.buffer = to, .source = from, .offset = zero});
         });
    move(getScalars(dims), registers, program.scalar_count,
         [&](uint32_t from, uint32_t to) {
           append(schema::MoveT{.result = to, .source = from});
         });
  }

  void writeRegion(Region &region, ArrayRef<uint32_t> registers,
                   Instructions &body) {
    nest(body, [&] {
      write(region.front());
      auto yield = cast<plan::YieldOp>(region.front().back());
      assign(region.getParentOp(), registers, yield.getBuffers(),
             yield.getDims());
      for (Value buffer : yield.getBuffers())
        if (buffer.getDefiningOp() && buffer.getParentRegion() == &region)
          append(schema::ReleaseT{.buffer = getBuffer(buffer)});
    });
  }

  void write(plan::IfOp op) {
    std::vector<uint32_t> registers = addScalars(op.getSymbols().size());
    schema::IfT branch;
    branch.condition = getScalar(op.getCondition());
    writeRegion(op.getThenRegion(), registers, branch.then_body);
    writeRegion(op.getElseRegion(), registers, branch.else_body);
    append(std::move(branch));
    bind(op.getSymbols(), registers);
  }

  void write(plan::WhileOp op) {
    std::vector<uint32_t> registers = addScalars(op.getSymbols().size());
    assign(op, registers, op.getInits(), op.getInitialDims());
    for (auto [argument, result] :
         llvm::zip_equal(op.getBody()->getArguments(), op.getResults()))
      buffers.try_emplace(argument, getBuffer(result));
    bind(op.getSymbols(), registers);
    schema::WhileT loop;
    nest(loop.head, [&] { loop.condition = getScalar(op.getCondition()); });
    writeRegion(op.getRegion(), registers, loop.body);
    append(std::move(loop));
  }

  void write(plan::DeviceIfOp op) {
    schema::DeviceIfT branch;
    branch.condition = getBuffer(op.getCondition());
    nest(branch.then_body, [&] { write(*op.getBody(0)); });
    nest(branch.else_body, [&] { write(*op.getBody(1)); });
    append(std::move(branch));
  }

  void write(plan::DeviceWhileOp op) {
    schema::DeviceWhileT loop;
    loop.condition = getBuffer(op.getCondition());
    nest(loop.body, [&] { write(*op.getBody()); });
    append(std::move(loop));
  }

  //===--- Launches -------------------------------------------------------===//

  schema::TensorMapArgumentT describe(kernel::TensorMapAttr attr,
                                      uint32_t buffer) {
    int64_t bytes = kernel::getElementBytes(attr.getType());
    kernel::ViewAttr view = attr.getView();
    ArrayRef<int64_t> box = attr.getBox();
    schema::TensorMapArgumentT map;
    map.buffer = buffer;
    map.offset = getScalar(view.getOffset() * bytes);
    map.type = *getSchemaType(attr.getType());
    map.round_to_tf32 = attr.getType().isF32();
    map.sizes = getScalars(llvm::reverse(view.getSizes().getDims()));
    for (const Dim &stride :
         llvm::reverse(view.getStrides().getDims().drop_back()))
      map.strides.push_back(getScalar(stride * bytes));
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

  uint32_t addKernel(ModuleOp module, kernel::LaunchAttr launch) {
    const CompiledKernel &compiled = kernels.at(*module.getName());
    auto [entry, isNew] =
        kernelIndices.try_emplace(compiled.name, program.kernels.size());
    if (isNew)
      program.kernels.push_back(
          std::make_unique<schema::KernelT>(schema::KernelT{
              .name = compiled.name,
              .code = compiled.code,
              .threads = static_cast<uint32_t>(launch.getThreads()),
              .shared_bytes = static_cast<uint32_t>(launch.getSharedBytes()),
              .cluster = static_cast<uint32_t>(launch.getCluster()),
              .ptx = compiled.ptx}));
    return entry->second;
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

  void describeOperands(FunctionType signature, schema::LayerT &layer) {
    auto addOperands = [&](TypeRange types, bool areResults) {
      for (Type type : types) {
        auto operand = std::make_unique<schema::OperandT>();
        operand->type = getSchemaType(getElementTypeOrSelf(type))
                            .value_or(schema::ElementType::U8);
        Dims sizes = getDims(cast<RankedTensorType>(type));
        for (const Dim &size : sizes)
          operand->shape.push_back(size.getConstant().value_or(-1));
        operand->sizes = getScalars(sizes);
        operand->is_result = areResults;
        layer.operands.push_back(std::move(operand));
      }
    };
    addOperands(signature.getInputs(), false);
    addOperands(signature.getResults(), true);
  }

  void write(plan::CallOp op) {
    FailureOr<std::unique_ptr<schema::PluginT>> plugin = writePlugin(op);
    hasFailed |= failed(plugin);
    if (hasFailed)
      return;
    auto layer = std::make_unique<schema::LayerT>();
    layer->name = op.getLayer();
    layer->schedule = "plugin<" + (*plugin)->name + ">";
    layer->flops = getScalar(0);
    layer->bytes = getScalar(op.getBytes());
    describeOperands(op.getSignature(), *layer);
    if (!layer->operands.empty())
      layer->precision = layer->operands.back()->type;
    if (plan.describesLayers())
      describeSources(op.getLoc(), *layer);
    append(schema::CallT{.plugin = uint32_t(program.plugins.size()),
                         .reads = getBuffers(op.getReads()),
                         .writes = getBuffers(op.getWrites()),
                         .layer = uint32_t(program.layers.size())});
    program.plugins.push_back(std::move(*plugin));
    program.layers.push_back(std::move(layer));
  }

  void write(plan::LaunchOp op) {
    auto module = modules.lookup<ModuleOp>(op.getKernel());
    auto description =
        module->getAttrOfType<kernel::LaunchAttr>(kernel::kLaunchAttr);
    if (auto fits = module->getAttrOfType<DimAttr>(kernel::kFitsAttr);
        fits && !scalars.contains(fits.getValue()))
      append(schema::AssertT{
          .condition = getScalar(fits.getValue()),
          .message = (op.getLayer() +
                      ": a tensor has about 2^31 elements or more, which "
                      "needs a profile that bounds its size")
                         .str()});

    schema::LaunchT launch;
    launch.kernel = addKernel(module, description);
    launch.blocks = getScalar(description.getBlocks());
    for (Value buffer : op.getReads())
      launch.reads.push_back(getBuffer(buffer));
    for (Value buffer : op.getWrites())
      launch.writes.push_back(getBuffer(buffer));
    for (Attribute attr : description.getArguments()) {
      launch.arguments.push_back(std::make_unique<schema::ArgumentT>());
      schema::ArgumentValueUnion &value = launch.arguments.back()->value;
      if (auto pointer = dyn_cast<kernel::PointerAttr>(attr))
        value.Set(schema::PointerArgumentT{
            .buffer = getBuffer(op.getOperand(pointer.getBuffer()))});
      else if (auto scalar = dyn_cast<kernel::ScalarAttr>(attr))
        value.Set(schema::ScalarArgumentT{.value = getScalar(scalar.getValue()),
                                          .wide = scalar.getWide()});
      else if (auto map = dyn_cast<kernel::TensorMapAttr>(attr))
        value.Set(describe(map, getBuffer(op.getOperand(map.getBuffer()))));
    }

    auto layer = std::make_unique<schema::LayerT>();
    layer->name = op.getLayer();
    layer->schedule =
        kernel::describeSchedule(module->getAttr(kernel::kScheduleAttr));
    layer->flops = getScalar(op.getFlops());
    layer->bytes = getScalar(op.getBytes());
    if (std::optional<Type> precision = op.getPrecision()) {
      layer->is_tf32 = precision->isTF32();
      layer->precision =
          getSchemaType(*precision).value_or(schema::ElementType::F32);
    }
    if (plan.describesLayers()) {
      describeSources(op.getLoc(), *layer);
      if (std::optional<ArrayAttr> names = op.getOps())
        for (StringRef name : names->getAsValueRange<StringAttr>())
          layer->ops.push_back(name.str());
      if (std::optional<FunctionType> signature = op.getSignature())
        describeOperands(*signature, *layer);
    }
    launch.layer = program.layers.size();
    program.layers.push_back(std::move(layer));
    append(std::move(launch));
  }

  plan::ProgramOp source;
  SymbolTable modules;
  const CompiledKernels &kernels;
  ArrayRef<uint32_t> weights;
  PlanWriter &plan;

  schema::ProgramT program;
  Instructions *instructions = &program.body;
  DenseMap<Value, uint32_t> buffers;
  std::unordered_map<Dim, uint32_t, DimHash> scalars;
  llvm::StringMap<uint32_t> symbols, kernelIndices;
  std::string unboundSymbol;
  /// The first op that uses a symbol which nothing binds.
  Operation *culprit = nullptr;
  bool hasFailed = false;
};

} // namespace

FailureOr<std::unique_ptr<schema::ProgramT>>
writeProgram(plan::ProgramOp program, const CompiledKernels &kernels,
             ArrayRef<uint32_t> weights, PlanWriter &plan) {
  return ProgramWriter(program, kernels, weights, plan).write();
}

} // namespace mlir::trt
