//===- ProgramWriter.cpp - Ops into instructions --------------------------===//

#include "ProgramWriter.h"
#include "LaunchWriter.h"
#include "trt/Dialect/TRT/Constants.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::trt {
namespace {

class ProgramWriter {
public:
  ProgramWriter(plan::ProgramOp source, const CompiledKernels &kernels,
                ArrayRef<uint32_t> weights, PlanWriter &plan)
      : source(source), weights(weights), plan(plan),
        launches(out, source->getParentOp(), kernels, plan.describesLayers()) {}

  FailureOr<std::unique_ptr<schema::ProgramT>> write() {
    out.program.target = kernel::getTarget(source).name;
    if (!kernel::isForGPU(source)) {
      out.program.triple = getHostTriple();
      out.program.cpu = getHostCPU();
    }
    if (auto layout =
            source->getAttrOfType<ShapeAttr>(kernel::kCacheLayoutAttr))
      bindCacheLayout(layout.getDims());
    write(*source.getBody());
    if (hasFailed)
      return failure();
    if (culprit)
      return emitError(culprit->getLoc(), "no input defines the size ")
             << out.unboundSymbol;
    return std::make_unique<schema::ProgramT>(std::move(out.program));
  }

private:
  void write(Block &block) {
    for (Operation &op : block) {
      TypeSwitch<Operation *>(&op)
          .Case<plan::InputOp, plan::OutputOp, plan::ConstantOp, plan::WeightOp,
                plan::AllocateOp, plan::AliasOp, plan::ReleaseOp, plan::CopyOp,
                plan::AssertOp, plan::ReadBackOp, plan::IfOp, plan::WhileOp,
                plan::DeviceIfOp, plan::DeviceWhileOp, plan::DrawOp>(
              [&](auto typed) { write(typed); })
          .Case<plan::LaunchOp, plan::CanLaunchOp>(
              [&](auto typed) { launches.write(typed); })
          .Case([&](plan::CallOp call) {
            hasFailed = hasFailed || failed(launches.write(call));
          });
      if (!culprit && !out.unboundSymbol.empty())
        culprit = &op;
    }
  }

  //===--- Instructions ---------------------------------------------------===//

  void bindCacheLayout(ArrayRef<Dim> symbols) {
    if (symbols.size() != 3) {
      source.emitOpError("expected three symbols in ")
          << kernel::kCacheLayoutAttr;
      hasFailed = true;
      return;
    }
    std::vector<uint32_t> registers = out.addScalars(symbols.size());
    out.append(schema::CacheLayoutT{.past_capacity = registers[0],
                                    .present_capacity = registers[1],
                                    .is_in_place = registers[2]});
    out.bind(symbols, registers);
    out.program.max_cache_capacity = symbols.front().getRange().max;
  }

  void write(plan::InputOp op) {
    Dims sizes = getDims(op.getTensorType());
    std::vector<uint32_t> given = out.addScalars(sizes.size());
    out.append(schema::InputT{.buffer = out.getBuffer(op),
                              .index = static_cast<uint32_t>(op.getIndex()),
                              .sizes = given});
    for (auto [axis, size, actual] : llvm::enumerate(sizes, given)) {
      if (size.isConstant())
        continue;
      if (const Atom *symbol = size.getSymbol();
          symbol && !out.isBound(*symbol)) {
        out.bind(size, actual);
        inputSymbols.insert(symbol->name);
        continue;
      }
      uint32_t expected = out.getScalar(size);
      out.append(schema::AssertT{
          .condition =
              out.compute(schema::ArithmeticKind::Equal, actual, expected),
          .message =
              ("axis " + Twine(axis) + " of input '" + op.getTensorName() +
               "' is " + size.str() + ", so it must have size {}, not {}")
                  .str(),
          .values = {expected, actual}});
    }
  }

  void write(plan::OutputOp op) {
    if (auto cache = op->getAttrOfType<DenseI64ArrayAttr>(plan::kCacheAttr);
        cache && cache.size() == 2)
      out.program.caches.push_back(std::make_unique<schema::CacheT>(
          schema::CacheT{.input = static_cast<uint32_t>(cache[0]),
                         .output = static_cast<uint32_t>(op.getIndex()),
                         .axis = static_cast<uint32_t>(cache[1])}));
    out.append(
        schema::OutputT{.buffer = out.getBuffer(op),
                        .index = static_cast<uint32_t>(op.getIndex()),
                        .sizes = out.getScalars(getDims(op.getTensorType()))});
  }

  void writeWeight(Value buffer, uint32_t blob) {
    out.append(schema::WeightT{
        .buffer = out.getBuffer(buffer),
        .slot = static_cast<uint32_t>(out.program.weights.size())});
    out.program.weights.push_back(blob);
  }
  void write(plan::WeightOp op) {
    if (op.getSlot() < weights.size())
      return writeWeight(op, weights[op.getSlot()]);
    op.emitOpError("names no result of @weights");
    hasFailed = true;
  }
  void write(plan::ConstantOp op) {
    writeWeight(op, plan.addBlob(getRawBytes(op.getValue())));
  }

  /// Whether `dim` follows a size of an input that no profile bounds. Its own
  /// bound is then some slice's end, such as 2^30, and not memory to set aside.
  bool followsUnboundedInput(const Dim &dim) {
    bool follows = false;
    dim.walkSymbols([&](const Atom &symbol) {
      follows |= symbol.range.max == Interval::kMax &&
                 inputSymbols.contains(symbol.name);
    });
    return follows;
  }

  void write(plan::AllocateOp op) {
    int64_t most = followsUnboundedInput(op.getBytes())
                       ? Interval::kMax
                       : op.getBytes().getRange().max;
    out.append(
        schema::AllocateT{.buffer = out.getBuffer(op),
                          .bytes = out.getScalar(op.getBytes()),
                          .max_bytes = most == Interval::kMax ? -1 : most});
  }

  void write(plan::AliasOp op) {
    out.append(schema::AliasT{.buffer = out.getBuffer(op),
                              .source = out.getBuffer(op.getSource()),
                              .offset = out.getScalar(op.getOffset())});
  }

  void write(plan::ReleaseOp op) {
    out.append(schema::ReleaseT{.buffer = out.getBuffer(op.getBuffer())});
  }

  void write(plan::CopyOp op) {
    out.append(schema::CopyT{.target = out.getBuffer(op.getTarget()),
                             .source = out.getBuffer(op.getSource()),
                             .bytes = out.getScalar(op.getBytes())});
  }

  void write(plan::DrawOp op) {
    auto [entry, isNew] = generators.try_emplace(
        {op.getGeneratorAttr(), op.getRepeatableAttr()}, generators.size());
    if (isNew)
      out.program.generators.push_back(std::make_unique<schema::GeneratorT>(
          schema::GeneratorT{.is_repeatable = op.getRepeatable()}));
    out.append(schema::DrawT{.buffer = out.getBuffer(op.getBuffer()),
                             .generator = entry->second});
  }

  void write(plan::AssertOp op) {
    out.append(schema::AssertT{.condition = out.getScalar(op.getCondition()),
                               .message = op.getMessage().str(),
                               .values = out.getScalars(op.getValues())});
  }

  void write(plan::ReadBackOp op) {
    std::vector<uint32_t> results = out.addScalars(op.getSymbols().size());
    out.append(schema::ReadBackT{.buffer = out.getBuffer(op.getBuffer()),
                                 .results = results});
    out.bind(op.getSymbols(), results);
    // Memory is sized by these bounds, and the data need not keep to them.
    for (auto [symbol, value] : llvm::zip_equal(op.getSymbols(), results)) {
      auto [min, max] = symbol.getRange();
      if (min == Interval::kMin && max == Interval::kMax)
        continue;
      using enum schema::ArithmeticKind;
      uint32_t least = out.getScalar(min), most = out.getScalar(max);
      uint32_t clamped = out.compute(Min, out.compute(Max, value, least), most);
      out.append(schema::AssertT{
          .condition = out.compute(Equal, clamped, value),
          .message = "the data give " + symbol.str() +
                     " the value {}, which is outside its range of {} to {}",
          .values = {value, least, most}});
    }
  }

  //===--- Control flow ---------------------------------------------------===//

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

  /// Gives the results of `op` and the registers of its symbols new values.
  void assign(Operation *op, ArrayRef<uint32_t> registers, ValueRange values,
              ArrayRef<Dim> dims) {
    uint32_t zero = out.getScalar(0);
    std::vector<uint32_t> targets = out.getBuffers(op->getResults());
    move(out.getBuffers(values), targets, out.program.buffer_count,
         [&](uint32_t from, uint32_t to) {
           out.append(
               schema::AliasT{.buffer = to, .source = from, .offset = zero});
         });
    move(out.getScalars(dims), registers, out.program.scalar_count,
         [&](uint32_t from, uint32_t to) {
           out.append(schema::MoveT{.result = to, .source = from});
         });
  }

  void writeRegion(Region &region, ArrayRef<uint32_t> registers,
                   InstructionWriter::Instructions &body) {
    out.nest(body, [&] {
      write(region.front());
      auto yield = cast<plan::YieldOp>(region.front().back());
      assign(region.getParentOp(), registers, yield.getBuffers(),
             yield.getDims());
      for (Value buffer : yield.getBuffers())
        if (buffer.getDefiningOp() && buffer.getParentRegion() == &region)
          out.append(schema::ReleaseT{.buffer = out.getBuffer(buffer)});
    });
  }

  /// Whether `op` only picks a schedule, and an earlier layer has had the same
  /// choice. Their launches then need the same sizes.
  bool repeatsVariants(plan::IfOp op) {
    auto isPlain = [](Operation *inner) {
      auto branch = dyn_cast<plan::IfOp>(inner);
      return WalkResult(success(
          branch ? branch.getNumResults() == 0 && branch.getSymbols().empty()
                 : isa<plan::LaunchOp, plan::AllocateOp, plan::ReleaseOp,
                       plan::YieldOp>(inner)));
    };
    return out.hasComputed(op.getCondition()) &&
           !op.walk(isPlain).wasInterrupted();
  }

  void writeSharingScalars(plan::IfOp op) {
    schema::IfT branch;
    branch.condition = out.getScalar(op.getCondition());
    for (auto [region, body] : llvm::zip_equal(
             op.getRegions(), std::array{&branch.then_body, &branch.else_body}))
      out.nestSharingScalars(*body, [&] {
        // With its condition known, a nested choice shares its scalars too.
        if (auto inner = dyn_cast<plan::IfOp>(region->front().front()))
          out.getScalar(inner.getCondition());
        write(region->front());
      });
    out.append(std::move(branch));
  }

  void write(plan::IfOp op) {
    if (repeatsVariants(op))
      return writeSharingScalars(op);
    std::vector<uint32_t> registers = out.addScalars(op.getSymbols().size());
    schema::IfT branch;
    branch.condition = out.getScalar(op.getCondition());
    writeRegion(op.getThenRegion(), registers, branch.then_body);
    writeRegion(op.getElseRegion(), registers, branch.else_body);
    out.append(std::move(branch));
    out.bind(op.getSymbols(), registers);
  }

  void write(plan::WhileOp op) {
    std::vector<uint32_t> registers = out.addScalars(op.getSymbols().size());
    assign(op, registers, op.getInits(), op.getInitialDims());
    for (auto [argument, result] :
         llvm::zip_equal(op.getBody()->getArguments(), op.getResults()))
      out.shareRegister(argument, result);
    out.bind(op.getSymbols(), registers);
    schema::WhileT loop;
    out.nest(loop.head,
             [&] { loop.condition = out.getScalar(op.getCondition()); });
    writeRegion(op.getRegion(), registers, loop.body);
    out.append(std::move(loop));
  }

  void write(plan::DeviceIfOp op) {
    schema::DeviceIfT branch;
    branch.condition = out.getBuffer(op.getCondition());
    out.nest(branch.then_body, [&] { write(*op.getBody(0)); });
    out.nest(branch.else_body, [&] { write(*op.getBody(1)); });
    out.append(std::move(branch));
  }

  void write(plan::DeviceWhileOp op) {
    schema::DeviceWhileT loop;
    loop.condition = out.getBuffer(op.getCondition());
    out.nest(loop.body, [&] { write(*op.getBody()); });
    out.append(std::move(loop));
  }

  plan::ProgramOp source;
  ArrayRef<uint32_t> weights;
  PlanWriter &plan;
  InstructionWriter out;
  LaunchWriter launches;

  llvm::StringSet<> inputSymbols;
  /// By name, and by whether they are repeatable.
  DenseMap<std::pair<StringAttr, UnitAttr>, uint32_t> generators;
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
