//===- ThreadBuilder.cpp - The program of one thread ----------------------===//

#include "ThreadBuilder.h"
#include "trt/Dialect/Kernel/Recurrence.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::trt {

static constexpr StringLiteral kSharedMemory = "shared";
static constexpr unsigned kGlobalSpace = 1, kSharedSpace = 3;

/// How many elements each tensor spans, with the padding of its rows.
static Dims listExtents(func::FuncOp source) {
  Dims extents;
  for (Value input : source.getArguments())
    extents.push_back(kernel::getBytes(input) /
                      kernel::getElementBytes(input.getType()));
  // No index runs over all of an attention's scores.
  SetVector<Operation *> scores = kernel::findScoreFunctions(source.front());
  for (Operation &op : source.front())
    if (!isa<kernel::SplatOp>(op) && !scores.contains(&op))
      for (Value tensor : op.getResults())
        extents.push_back(product(getDims(tensor)));
  for (auto [i, type] : llvm::enumerate(source.getResultTypes()))
    if (auto strides =
            source.getResultAttrOfType<ShapeAttr>(i, kernel::kStridesAttr))
      extents.push_back(getDims(type)[0] * strides.getDims()[0]);
  if (kernel::RecurrenceAttr loop = kernel::findRecurrence(source))
    extents.push_back(loop.getCount().getValue() *
                      product(getDims(source.getResultTypes().back())));
  return extents;
}

/// Indices have 32 bits unless a tensor is known to be able to need more. Where
/// a size has no bound, the plan is left to assert that 32 are enough.
static bool needsWideIndices(func::FuncOp source,
                             SmallVectorImpl<Dim> &unbounded) {
  // Room for the overhang of the last tile.
  constexpr int64_t kLimit = (int64_t{1} << 31) - (1 << 20);
  for (const Dim &count : listExtents(source)) {
    int64_t most = count.getRange().max;
    if (most != Interval::kMax && most > kLimit)
      return true;
    if (Dim fits = isLessEqual(count, kLimit);
        fits != 1 && !llvm::is_contained(unbounded, fits))
      unbounded.push_back(fits);
  }
  return false;
}

ThreadBuilder::ThreadBuilder(func::FuncOp source)
    : ImplicitLocOpBuilder(UnknownLoc::get(source.getContext()),
                           source.getContext()),
      module(source->getParentOp()), onGPU(kernel::isForGPU(module)),
      entry(std::make_unique<Block>()), scopes(1) {
  Dims conditions;
  bool isWide = !onGPU || needsWideIndices(source, conditions);
  if (!isWide && !conditions.empty())
    module->setAttr(kernel::kFitsAttr, getAttr<DimAttr>(product(conditions)));
  indexType = getIntegerType(isWide ? 64 : 32);
  setInsertionPointToEnd(entry.get());
  if (!onGPU)
    entry->addArguments({getType<LLVM::LLVMPointerType>(), getI64Type()},
                        {getLoc(), getLoc()});
}

void ThreadBuilder::finish(const Dim &blocks, int64_t threads, int64_t cluster,
                           int64_t resident) {
  writeFaults();
  module->setAttr(kernel::kLaunchAttr,
                  getAttr<kernel::LaunchAttr>(
                      blocks, threads, sharedBytes, cluster,
                      getArrayAttr(llvm::to_vector(arguments.keys()))));
  auto types = llvm::to_vector(entry->getArgumentTypes());
  OpBuilder top = OpBuilder::atBlockBegin(&module->getRegion(0).front());
  // Every kernel has one name, so that equal ones share an entry of the cache.
  if (!onGPU) {
    LLVM::ReturnOp::create(*this, ValueRange());
    LLVM::LLVMFuncOp::create(
        top, getLoc(), kernel::kEntryPoint,
        LLVM::LLVMFunctionType::get(getType<LLVM::LLVMVoidType>(), types))
        .getBody()
        .push_back(entry.release());
    return;
  }
  gpu::ReturnOp::create(*this);
  if (sharedBytes > 0)
    LLVM::GlobalOp::create(
        top, getLoc(), LLVM::LLVMArrayType::get(getI8Type(), 0),
        /*isConstant=*/false, LLVM::Linkage::External, kSharedMemory,
        Attribute(), /*alignment=*/1024, kSharedSpace);
  auto function = gpu::GPUFuncOp::create(top, getLoc(), kernel::kEntryPoint,
                                         getFunctionType(types, {}));
  function.getBody().getBlocks().clear();
  function.getBody().push_back(entry.release());
  function.setAllArgAttrs(argumentAttributes);
  function->setAttr(gpu::GPUDialect::getKernelFuncAttrName(), getUnitAttr());
  function.setKnownBlockSize(
      ArrayRef<int32_t>{static_cast<int32_t>(threads), 1, 1});
  if (resident > 0)
    function->setAttr(kernel::kResidentAttr,
                      getI32IntegerAttr(static_cast<int32_t>(resident)));
}

Value ThreadBuilder::memoize(const Key &key, function_ref<Value()> build) {
  for (const Scope &scope : llvm::reverse(scopes))
    if (auto known = scope.values.find(key); known != scope.values.end())
      return known->second;
  Value value = build();
  return scopes.back().values[key] = value;
}

//===----------------------------------------------------------------------===//
// Integers
//===----------------------------------------------------------------------===//

Dim ThreadBuilder::bind(Value value, const Dim &count) {
  return symbols.bind(value, count);
}

Dim ThreadBuilder::bind(const Dim &dim, const Dim &count) {
  if (dim.isConstant() || dim.getSymbol())
    return dim;
  return bind(get(dim), count);
}

void ThreadBuilder::define(const Dim &symbol, const Dim &value) {
  symbols.define(*symbol.getSymbol(), get(value));
}

template <typename Op>
static Value readId(ImplicitLocOpBuilder &b) {
  return arith::IndexCastOp::create(b, b.getI32Type(),
                                    Op::create(b, gpu::Dimension::x));
}

Dim ThreadBuilder::getBlock(const Dim &count) {
  return bind(onGPU ? readId<gpu::BlockIdOp>(*this) : entry->getArgument(1),
              count);
}

Dim ThreadBuilder::getThread(int64_t count) {
  return bind(readId<gpu::ThreadIdOp>(*this), count);
}

Dim ThreadBuilder::getRank(int64_t count) {
  return count == 1 ? 0 : bind(readId<gpu::ClusterBlockIdOp>(*this), count);
}

Dim ThreadBuilder::inOrder(const Dim &ordinal, const Dim &count) {
  return bind(module->hasAttr(kernel::kBackwardsAttr) ? count - 1 - ordinal
                                                      : ordinal,
              count);
}

bool ThreadBuilder::isKnownToHost(const Dim &dim) const {
  bool isKnown = true;
  dim.walkSymbols([&](const Atom &x) { isKnown &= !symbols.lookup(x.name); });
  return isKnown;
}

Scalar ThreadBuilder::divide(const Dim &a, const Dim &b) {
  // A divisor is 0 only for an empty tensor, of which nothing is then used.
  Value divisor = get(b.getRange().min == 0 ? max(b, 1) : b);
  if (a.getRange().min >= 0 && b.getRange().min >= 0)
    return get(a).apply<arith::DivUIOp>(divisor);
  Scalar quotient = get(a) / Scalar(*this, divisor);
  Scalar remainder = get(a) - quotient * quotient.like(divisor);
  Scalar roundedUp = !remainder.equals(0) & ((remainder ^ get(b)) < 0);
  return quotient - roundedUp.to(indexType);
}

Scalar ThreadBuilder::compute(const Atom &atom) {
  ArrayRef<Dim> x = atom.operands;
  switch (atom.kind) {
  case Atom::Symbol:
    return Scalar(*this, symbols.lookup(atom.name)).to(indexType);
  case Atom::FloorDiv:
    return divide(x[0], x[1]);
  case Atom::Min:
    return get(x[0]).min(get(x[1]));
  case Atom::Max:
    return get(x[0]).max(get(x[1]));
  case Atom::Broadcast:
    return get(x[0]).equals(1).choose(get(x[1]), get(x[0]));
  case Atom::IsZero:
    return get(x[0]).equals(0).to(indexType);
  case Atom::IsNonNegative:
    return (get(x[0]) >= 0).to(indexType);
  case Atom::Select:
    return holds(x[0]).choose(get(x[1]), get(x[2]));
  }
  llvm_unreachable("every kind is handled");
}

Scalar ThreadBuilder::get(const Dim &dim) {
  auto constant = [&](int64_t value) {
    return Scalar(*this, arith::ConstantOp::create(
                             *this, getIntegerAttr(indexType, value)));
  };
  auto build = [&]() -> Value {
    int64_t addend = dim.getConstantTerm();
    ArrayRef<Term> terms = dim.getTerms();
    if (terms.empty())
      return constant(addend);
    if (addend != 0)
      return get(dim - addend) + get(addend);
    if (const Atom *atom = dim.getAtom())
      return isKnownToHost(dim) ? getArgument(getAttr<kernel::ScalarAttr>(
                                      dim, indexType.isInteger(64)))
                                : Value(compute(*atom));
    if (terms.size() > 1)
      return get(Dim(0, SmallVector<Term>(terms.drop_back()))) +
             get(Dim(0, {terms.back()}));
    Scalar product = get(Dim(terms[0].factors.front()));
    for (const AtomRef &factor : llvm::drop_begin(terms[0].factors))
      product = product * get(Dim(factor));
    return terms[0].coefficient == 1 ? product
                                     : product * get(terms[0].coefficient);
  };
  return {*this, memoize({{}, {dim}}, build)};
}

Scalar ThreadBuilder::get(const Dim &dim, Type type) {
  // Sizes that are used as data need not fit an index.
  if (type.isInteger(64) && isKnownToHost(dim))
    return {*this, dim.isConstant()
                       ? arith::ConstantOp::create(
                             *this, getI64IntegerAttr(dim.getConstantTerm()))
                       : getArgument(getAttr<kernel::ScalarAttr>(dim, true))};
  return get(dim).to(type);
}

Scalar ThreadBuilder::holds(const Dim &condition) {
  auto build = [&]() -> Value {
    ArrayRef<Term> terms = condition.getTerms();
    if (terms.size() != 1 || terms[0].factors.size() == 1 ||
        condition.getConstantTerm() != 0)
      return !get(condition).equals(0);
    Scalar all = holds(Dim(terms[0].factors.front()));
    for (const AtomRef &factor : llvm::drop_begin(terms[0].factors))
      all = all & holds(Dim(factor));
    return all;
  };
  return {*this, memoize({{this}, {condition}}, build)};
}

//===----------------------------------------------------------------------===//
// Control flow
//===----------------------------------------------------------------------===//

void ThreadBuilder::inScope(Block *block, function_ref<void()> build) {
  InsertionGuard guard(*this);
  setInsertionPointToStart(block);
  scopes.emplace_back();
  build();
  setInsertionPoint(block->getTerminator());
  writeFaults();
  scopes.pop_back();
}

void ThreadBuilder::when(const Dim &condition, function_ref<void()> then,
                         function_ref<void()> otherwise) {
  if (condition.isConstant()) {
    if (function_ref<void()> taken = condition == 0 ? otherwise : then)
      taken();
    return;
  }
  auto branch =
      scf::IfOp::create(*this, holds(condition), static_cast<bool>(otherwise));
  inScope(branch.thenBlock(), then);
  if (otherwise)
    inScope(branch.elseBlock(), otherwise);
}

void ThreadBuilder::whenRarely(Scalar condition, function_ref<void()> then) {
  Value hinted = LLVM::ExpectOp::create(*this, condition, condition.like(0));
  inScope(scf::IfOp::create(*this, hinted).thenBlock(), then);
}

Value ThreadBuilder::valueWhen(const Dim &condition, Type type,
                               function_ref<Value()> then) {
  auto zero = [&]() -> Value { return LLVM::ZeroOp::create(*this, type); };
  if (condition.isConstant())
    return condition == 0 ? zero() : then();
  auto branch = scf::IfOp::create(*this, type, holds(condition), true);
  inScope(branch.thenBlock(), [&] { scf::YieldOp::create(*this, then()); });
  inScope(branch.elseBlock(), [&] { scf::YieldOp::create(*this, zero()); });
  return branch.getResult(0);
}

ThreadBuilder::Values
ThreadBuilder::updateWhen(const Dim &condition, Values values,
                          function_ref<void(Values &)> update) {
  if (condition.isConstant()) {
    if (condition != 0)
      update(values);
    return values;
  }
  auto branch = scf::IfOp::create(*this, ValueRange(values).getTypes(),
                                  holds(condition), true);
  inScope(branch.elseBlock(), [&] { scf::YieldOp::create(*this, values); });
  inScope(branch.thenBlock(), [&] {
    update(values);
    scf::YieldOp::create(*this, values);
  });
  return branch.getResults();
}

ThreadBuilder::Values
ThreadBuilder::loop(const Dim &count, ValueRange state,
                    function_ref<Values(const Dim &, ValueRange)> body) {
  if (count == 0 || count == 1)
    return count == 0 ? Values(state) : body(0, state);
  Value begin = get(0), end = get(count), step = get(1);
  auto op = scf::ForOp::create(*this, begin, end, step, state,
                               [](OpBuilder &, Location, Value, ValueRange) {});
  inScope(op.getBody(), [&] {
    scf::YieldOp::create(
        *this, body(bind(op.getInductionVar(), count), op.getRegionIterArgs()));
  });
  return op.getResults();
}

void ThreadBuilder::loop(const Dim &count,
                         function_ref<void(const Dim &)> body) {
  loop(count, {}, [&](const Dim &index, ValueRange) {
    body(index);
    return Values();
  });
}

ThreadBuilder::Values
ThreadBuilder::doWhile(const Dim &count, ValueRange state,
                       function_ref<Values(const Dim &, ValueRange)> body) {
  Values initial(state);
  initial.push_back(get(0));
  auto op = scf::WhileOp::create(
      *this, TypeRange(initial), initial, nullptr,
      [](OpBuilder &b, Location location, ValueRange values) {
        scf::YieldOp::create(b, location, values);
      });
  inScope(op.getBeforeBody(), [&] {
    ValueRange carried = op.getBeforeArguments();
    Dim index = bind(carried.back(), count);
    Values next = body(index, carried.drop_back());
    next.push_back(get(index + 1));
    scf::ConditionOp::create(*this, holds(isLess(index + 1, count)), next);
  });
  return op.getResults().drop_back();
}

void ThreadBuilder::forEachInGrid(const Dim &count,
                                  function_ref<void(const Dim &)> body,
                                  int64_t residentThreads) {
  if (!onGPU) {
    // Enough blocks to balance the cores, but few enough to start cheaply.
    constexpr int64_t kBlocks = 64;
    Dim share = max(ceilDiv(count, kBlocks), 16),
        blocks = ceilDiv(count, share);
    Dim first = getBlock(blocks) * share;
    loop(min(share, count - first),
         [&](const Dim &i) { body(bind(first + i, count)); });
    finish(blocks, 1);
    return;
  }
  constexpr int64_t kThreads = 128;
  Dim blocks = ceilDiv(count, kThreads);
  Dim first = inOrder(getBlock(blocks), blocks) * kThreads,
      index = first + getThread(kThreads);
  releaseNextKernel();
  awaitLastKernel();
  when(isLess(index, count), [&] { body(bind(index, count)); });
  finish(blocks, kThreads, 1, residentThreads / kThreads);
}

//===----------------------------------------------------------------------===//
// Memory and other threads
//===----------------------------------------------------------------------===//

Value ThreadBuilder::getArgument(Attribute description, bool isConstant) {
  if (Value known = arguments.lookup(description))
    return known;
  bool isPointer = isa<kernel::PointerAttr, kernel::ErrorWordAttr>(description);
  Type type =
      getType<LLVM::LLVMPointerType>(onGPU && isPointer ? kGlobalSpace : 0);
  if (auto scalar = dyn_cast<kernel::ScalarAttr>(description))
    type = getIntegerType(scalar.getWide() ? 64 : 32);
  else if (isa<kernel::FaultCodeAttr>(description))
    type = getI32Type();

  if (!onGPU) {
    ImplicitLocOpBuilder top(getLoc(), getContext());
    top.setInsertionPointToStart(entry.get());
    Value list = entry->getArgument(0);
    Value slot = LLVM::GEPOp::create(
        top, list.getType(), getI64Type(), list,
        ArrayRef<LLVM::GEPArg>(static_cast<int32_t>(arguments.size())));
    return arguments[description] = LLVM::LoadOp::create(top, type, slot);
  }

  // Without this, LLVM searches the kernel again and again for a proof of it.
  NamedAttrList attributes;
  attributes.set(LLVM::LLVMDialect::getNoUndefAttrName(), getUnitAttr());
  // Only weights may take the read-only path, which is free to move a load
  // above the wait for the last kernel.
  if (isConstant) {
    attributes.set(LLVM::LLVMDialect::getNoAliasAttrName(), getUnitAttr());
    attributes.set(LLVM::LLVMDialect::getReadonlyAttrName(), getUnitAttr());
  }
  if (isa<kernel::TensorMapAttr>(description)) {
    attributes.set(LLVM::LLVMDialect::getByValAttrName(),
                   TypeAttr::get(LLVM::LLVMArrayType::get(getI8Type(), 128)));
    attributes.set(LLVM::LLVMDialect::getAlignAttrName(),
                   getI64IntegerAttr(64));
  }
  argumentAttributes.push_back(attributes.getDictionary(getContext()));
  return arguments[description] = entry->addArgument(type, getLoc());
}

Value ThreadBuilder::getPointer(Value input) {
  return getArgument(
      getAttr<kernel::PointerAttr>(cast<BlockArgument>(input).getArgNumber()));
}

Value ThreadBuilder::allocateShared(int64_t bytes, int64_t alignment) {
  auto start = static_cast<int64_t>(llvm::alignTo(sharedBytes, alignment));
  sharedBytes = start + bytes;
  return offset(
      LLVM::AddressOfOp::create(
          *this, getType<LLVM::LLVMPointerType>(kSharedSpace), kSharedMemory),
      start);
}

Value ThreadBuilder::offset(Value pointer, const Dim &offset, Type type) {
  type = type ? type : getI8Type();
  auto advance = [&](Value base, const Dim &by) -> Value {
    if (by == 0)
      return base;
    return memoize(
        {{base.getAsOpaquePointer(), type.getAsOpaquePointer()}, {by}},
        [&]() -> Value {
          return LLVM::GEPOp::create(*this, base.getType(), type, base,
                                     ValueRange{get(by)});
        });
  };
  // Apart, the constant becomes the instruction's immediate offset.
  int64_t constant = offset.getConstantTerm();
  return advance(advance(pointer, offset - constant), constant);
}

void ThreadBuilder::reportFault(Scalar condition, int64_t fault) {
  Value &any = scopes.back().faults[fault];
  any = any ? condition | condition.like(any) : condition;
  // Otherwise the condition's operands would hold registers until the end.
  pin(any);
}

/// The word lies in host memory, where a GPU need not have atomics. Threads
/// that race here all have a fault to report, so any of them may win.
void ThreadBuilder::writeFaults() {
  for (auto [fault, condition] : scopes.back().faults) {
    InsertionGuard guard(*this);
    setInsertionPointToStart(scf::IfOp::create(*this, condition).thenBlock());
    Value word = getArgument(getAttr<kernel::ErrorWordAttr>());
    Scalar earlier(*this, LLVM::LoadOp::create(*this, getI32Type(), word,
                                               /*alignment=*/4,
                                               /*isVolatile=*/true));
    setInsertionPointToStart(
        scf::IfOp::create(*this, earlier.equals(0)).thenBlock());
    Scalar first(*this, getArgument(getAttr<kernel::FaultCodeAttr>()));
    LLVM::StoreOp::create(*this, first + static_cast<double>(fault), word,
                          /*alignment=*/4, /*isVolatile=*/true);
  }
}

void ThreadBuilder::releaseNextKernel() {
  if (kernel::getTarget(module).hasDependentLaunch())
    buildEffectfulPTX(*this, {}, "griddepcontrol.launch_dependents;", "", {});
}

void ThreadBuilder::awaitLastKernel() {
  if (kernel::getTarget(module).hasDependentLaunch())
    buildEffectfulPTX(*this, {}, "griddepcontrol.wait;", "~{memory}", {});
}

void ThreadBuilder::pin(Value value) {
  if (!onGPU)
    return;
  unsigned width = value.getType().getIntOrFloatBitWidth();
  buildEffectfulPTX(*this, {}, "",
                    width == 1    ? "b"
                    : width <= 16 ? "h"
                    : width == 32 ? "r"
                                  : "l",
                    value);
}

Value ThreadBuilder::readLane(Value word, const Dim &lane) {
  return gpu::ShuffleOp::create(*this, word, getI32(lane),
                                arith::ConstantIntOp::create(*this, 32, 32),
                                gpu::ShuffleMode::IDX)
      .getShuffleResult();
}

Value ThreadBuilder::exchange(Value value, int64_t bits) {
  Type type = value.getType();
  unsigned width = type.getIntOrFloatBitWidth();
  auto shuffle = [&](Scalar x) {
    Value word = x.to(getI32Type());
    Value other =
        gpu::ShuffleOp::create(*this, word, static_cast<int32_t>(bits), 32,
                               gpu::ShuffleMode::XOR)
            .getShuffleResult();
    return x.like(other).to(x.getType());
  };
  Scalar x(*this, arith::BitcastOp::create(*this, getIntegerType(width), value),
           /*isUnsigned=*/true);
  Value result = shuffle(x);
  if (width == 64) {
    Value half = x.like(32);
    Scalar low = x.like(result) & x.like(0xffffffff);
    result =
        low | shuffle(x.apply<arith::ShRUIOp>(half)).apply<arith::ShLIOp>(half);
  }
  return arith::BitcastOp::create(*this, type, result);
}

} // namespace mlir::trt
