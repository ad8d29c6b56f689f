//===- Registers.cpp - Work on the elements that a lane holds -------------===//

#include "Lowering.h"
#include "trt/Dialect/Kernel/Skinny.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

namespace mlir::trt::tile {

//===----------------------------------------------------------------------===//
// Layouts
//===----------------------------------------------------------------------===//

/// Which of a lane's rows register `i` of a tensor is in.
static int64_t getLaneRow(const Shape &shape, int64_t i) {
  return shape.columns <= 4 ? i
                            : i / (2 * shape.getLaneColumns()) * 2 + i / 2 % 2;
}

Dim Lowering::getWarpRow(const Shape &shape, const Dim &block,
                         const Dim &warp) {
  return (block * shape.layout.getRowWarps() +
          warp / shape.layout.getColumnWarps()) *
         16;
}

Dim Lowering::getWarpColumn(const Shape &shape, const Dim &warp) {
  return warp % shape.layout.getColumnWarps() * shape.getWarpColumns();
}

std::array<Dim, 2> Lowering::locate(const Shape &shape, int64_t i,
                                    const Dim &lane) {
  int64_t own = getLaneRow(shape, i);
  Dim row = getWarpRow(shape, own / 2, warp) + own % 2 * 8 + lane / 4;
  if (shape.columns == 1)
    return {row, 0};
  Dim inQuad = b.bind(lane % 4, 4);
  if (shape.columns == 4)
    return {row, inQuad};
  return {row, getWarpColumn(shape, warp) +
                   i % (2 * shape.getLaneColumns()) / 4 * 8 + inQuad * 2 +
                   i % 2};
}

/// Two floats in one word of the narrower `type`.
static Value makePair(ThreadBuilder &b, Type type, Value first, Value second) {
  Value pair = LLVM::PoisonOp::create(b, VectorType::get(2, type));
  for (auto [i, x] : {std::pair(0, first), std::pair(1, second)})
    pair = LLVM::InsertElementOp::create(
        b, pair, arith::TruncFOp::create(b, type, x), b.getI32(i));
  return pair;
}

static Value toWord(ThreadBuilder &b, Value pair) {
  return LLVM::BitcastOp::create(b, b.getI32Type(), pair);
}

/// One of the two floats of `type` in `word`, as f32.
static Scalar getHalf(ThreadBuilder &b, Value word, Type type, int64_t half) {
  Value pair = LLVM::BitcastOp::create(b, VectorType::get(2, type), word);
  return Scalar(b, LLVM::ExtractElementOp::create(b, pair, b.getI32(half)))
      .to(b.getF32Type());
}

//===----------------------------------------------------------------------===//
// Elements
//===----------------------------------------------------------------------===//

void Lowering::lower(arith::ConstantOp op) {
  if (auto number = dyn_cast<IntegerAttr>(op.getValue())) {
    indices[op] = static_cast<int64_t>(number.getValue().getZExtValue());
    return;
  }
  auto splat = dyn_cast<SplatElementsAttr>(op.getValue());
  if (!splat || !isInRegisters(op.getType()))
    return fail(op, "an index, or a tile of one value");
  registers[op] =
      Fragment(countRegisters(op.getType()),
               arith::ConstantOp::create(
                   b, cast<TypedAttr>(splat.getSplatValue<Attribute>())));
}

void Lowering::lowerElementwise(Operation *op) {
  if (!op->hasTrait<OpTrait::Elementwise>() || op->getNumResults() != 1 ||
      !llvm::all_of(
          llvm::concat<Type>(op->getOperandTypes(), op->getResultTypes()),
          isInRegisters))
    return fail(op, "to be a tile op, or elementwise on tiles in registers");
  Value result = op->getResult(0);
  auto operands = llvm::map_to_vector(
      op->getOperands(), [&](Value x) { return registers.lookup(x); });
  Fragment elements;
  for (int64_t i : llvm::seq(countRegisters(result.getType()))) {
    Operation *scalar = b.clone(*op);
    scalar->setLoc(b.getLoc());
    scalar->setOperands(
        llvm::map_to_vector(operands, [&](const Fragment &x) { return x[i]; }));
    scalar->getResult(0).setType(getElementTypeOrSelf(result));
    elements.push_back(scalar->getResult(0));
  }
  registers[result] = elements;
}

/// `dims` for the element at `place`, with the operands `symbols`.
static Dims substitute(ArrayRef<Dim> dims, ArrayRef<Dim> place,
                       ArrayRef<Dim> symbols) {
  Dims values(place);
  llvm::append_range(values, symbols);
  return llvm::map_to_vector<4>(dims, [&](const Dim &dim) {
    return kernel::substituteLoopIndices(dim, values);
  });
}

/// Whether `op` stands in a branch that changes a few tiles, as for a mask.
static bool isCold(Operation *op) {
  auto branch = op->getParentOfType<scf::IfOp>();
  return branch && branch.thenBlock()->getOps<MmaOp>().empty();
}

void Lowering::lower(EvaluateOp op) {
  Shape shape(op.getType());
  Dims symbols = getIndices(op.getSymbols());
  // Compilers would share a cold path's loads with the hot one, or compute the
  // indices of a long formula before the loop. Either holds registers.
  Dim own = isCold(op) || (isInRegisters(op.getType()) && shape.columns > 1 &&
                           !isa<BlockArgument>(op.getSource()))
                ? readLaneHere(b)
                : lane;
  auto evaluate = [&](ArrayRef<Dim> place) -> Value {
    Dim mask = substitute(op.getMask(), place, symbols)[0];
    Scalar x(b,
             emitter.evaluate(op.getSource(),
                              substitute(op.getIndex(), place, symbols), mask));
    if (op.getRemainder()) {
      Scalar rounded = x.to(shape.element);
      x = (rounded - rounded).equals(0).choose(x - rounded, 0);
    }
    return mask == 1 ? x : b.holds(mask).choose(x, 0);
  };
  Fragment result, elements;
  int64_t count = countRegisters(op.getType());
  if (isInRegisters(op.getType())) {
    Fragment scores = registers.lookup(op.getScores());
    for (int64_t i : llvm::seq(count)) {
      if (!scores.empty())
        for (Value argument : emitter.getSource().getOps<kernel::ScoresOp>())
          emitter.define(argument, scores[i]);
      result.push_back(evaluate(locate(shape, i, own)));
    }
  } else {
    // An operand has two words for each 8 rows of each slice. They lie side by
    // side on the right, and alternate on the left.
    bool isRight = cast<OperandType>(op.getType()).getRight();
    for (int64_t i : llvm::seq(count)) {
      int64_t slice = i / (shape.rows / 4);
      Dim row = (isRight ? i / 2 % (shape.rows / 8) : i % 2) * 8 + own / 4;
      Dim column = slice / 2 * 32 + b.bind(own % 4, 4) * 8 + slice % 2 * 4 +
                   (isRight ? i : i / 2) % 2 * 2;
      elements.append({evaluate({row, column}), evaluate({row, column + 1})});
      result.push_back(toWord(
          b, makePair(b, shape.element, elements[2 * i], elements[2 * i + 1])));
    }
    emitter.checkOverflow(elements, 1, op.getFaultAttr());
  }
  registers[op] = result;
}

void Lowering::lower(IotaOp op) {
  Shape shape(op.getType());
  Dims symbols = getIndices(op.getSymbols());
  Dim own = isCold(op) ? readLaneHere(b) : lane;
  Fragment result;
  for (int64_t i : llvm::seq(countRegisters(op.getType()))) {
    Dim value = substitute(op.getValue(), locate(shape, i, own), symbols)[0];
    result.push_back(shape.element.isInteger(1) ? b.holds(value)
                                                : b.get(value, shape.element));
  }
  registers[op] = result;
}

//===----------------------------------------------------------------------===//
// Rows
//===----------------------------------------------------------------------===//

void Lowering::lower(ReduceOp op) {
  auto combine = [&](Value x, Value y) -> Value {
    if (!x || !y)
      return x ? x : y;
    return op.getKind() == ReduceKind::sum ? Scalar(b, x) + y
                                           : Scalar(b, x).max(y);
  };
  // Each row takes two chains, which halves their latency.
  Fragment first = op.getInitial() ? registers.lookup(op.getInitial())
                                   : Fragment(countRegisters(op.getType()));
  Fragment second(first.size());
  Shape shape(op.getTile().getType());
  for (auto [i, x] : llvm::enumerate(registers.lookup(op.getTile()))) {
    Value &chain =
        (i % 2 == 0 ? first
                    : second)[getLaneRow(shape, static_cast<int64_t>(i))];
    chain = combine(chain, x);
  }
  for (auto [total, other] : llvm::zip_equal(first, second)) {
    total = combine(total, other);
    if (Shape(op.getType()).columns == 1)
      for (int64_t bit : {1, 2})
        total = combine(total, b.exchange(total, bit));
  }
  registers[op] = first;
}

void Lowering::lower(BroadcastOp op) {
  Fragment rows = registers.lookup(op.getTile());
  registers[op] = llvm::map_to_vector(
      llvm::seq(countRegisters(op.getType())),
      [&](int64_t i) { return rows[getLaneRow(Shape(op.getType()), i)]; });
}

void Lowering::lower(AnyOp op) {
  Fragment flags = registers.lookup(op.getTile());
  Scalar any(b, flags.front());
  for (Value flag : llvm::drop_begin(flags))
    any = any | any.like(flag);
  indices[op] = b.bind(NVVM::VoteSyncOp::create(b, b.getI1Type(), b.getI32(-1),
                                                any, NVVM::VoteSyncKind::any),
                       2);
}

//===----------------------------------------------------------------------===//
// Operands
//===----------------------------------------------------------------------===//

void Lowering::lower(PackOp op) {
  Type type = op.getType().getElementType();
  Fragment values = registers.lookup(op.getTile()), words;
  for (size_t i = 0; i < values.size(); i += 2)
    words.push_back(!target.hasBF16()
                        ? toWord(b, makePair(b, type, values[i], values[i + 1]))
                        : buildPTX(b, b.getI32Type(),
                                   type.isF16()
                                       ? "cvt.rn.f16x2.f32 $0, $1, $2;"
                                       : "cvt.rn.bf16x2.f32 $0, $1, $2;",
                                   "=r,f,f", {values[i + 1], values[i]}));
  registers[op] = words;
}

void Lowering::lower(UnpackOp op) {
  Value word = registers[op.getTile()][0];
  Type type = op.getTile().getType().getElementType();
  registers[op] = {getHalf(b, word, type, 0), getHalf(b, word, type, 1)};
}

/// Not through the read-only path, which would let ptxas move the load behind
/// any barrier.
void Lowering::lower(LoadOp op) {
  Value source = op.getSource();
  Fragment words;
  auto load = [&](ArrayRef<Dim> index, int64_t count) {
    static constexpr std::pair<const char *, const char *> forms[] = {
        {"ld.global.b32 $0, [$1];", "=r,l"},
        {"ld.global.v2.b32 {$0, $1}, [$2];", "=r,=r,l"},
        {"ld.global.L1::no_allocate.v4.b32 {$0, $1, $2, $3}, [$4];",
         "=r,=r,=r,=r,l"}};
    Value address = b.offset(
        b.getPointer(source), linearize(index, getDims(source)),
        b.getIntegerType(getElementTypeOrSelf(source).getIntOrFloatBitWidth()));
    // Steps that have one scale share its load.
    Fragment loaded;
    for (int64_t i : llvm::seq(count))
      words.push_back(
          b.memoize({{address.getAsOpaquePointer(), this}, {i}}, [&] {
            if (i == 0)
              loaded = buildRegisters(b, b.getI32Type(), count,
                                      forms[count / 2].first,
                                      forms[count / 2].second, address);
            return loaded[i];
          }));
  };
  int64_t count = countRegisters(op.getType());
  Dims outer = getIndices(op.getIndex());
  auto within = [&](ArrayRef<Dim> inner) {
    return llvm::to_vector_of<Dim>(llvm::concat<const Dim>(outer, inner));
  };
  if (getRank(source) == 2) {
    auto gemm = cast<kernel::GemmOp>(
        *llvm::find_if(source.getUsers(), llvm::IsaPred<kernel::GemmOp>));
    // In an odd row, the halves change places. So each quad gets the first half
    // of its own row, and the second of its neighbour's.
    for (int64_t i : llvm::seq(4))
      load({gemm.getStoredRow(outer[0] + i / 2 * 8 + lane / 8 * 2 + i % 2),
            outer[1] + (lane + i % 2 * 4) % 8 * 8},
           4);
  } else if (Shape(op.getType()).columns == 1) {
    load(within({lane / 4, 0}), count);
  } else {
    for (int64_t i : llvm::seq(count / 4))
      load(within({i, lane, 0}), 4);
  }
  if (isInRegisters(op.getType()))
    for (Value &word : words)
      word = Scalar(b, word).bitcast(getElementTypeOrSelf(op.getType()));
  registers[op] = words;
}

void Lowering::lower(ShuffleOp op) {
  Fragment loaded = registers.lookup(op.getTile()), words(loaded.size());
  Scalar isOdd = b.holds(lane / 4 % 2);
  // The result's registers alternate between a lane's two rows.
  for (int64_t i : llvm::seq(8)) {
    int64_t at = i % 2 * 8 + i / 2;
    Scalar even(b, loaded[at]), odd(b, loaded[at + 4]);
    words[i] = isOdd.choose(odd, even);
    words[8 + i] = b.exchange(isOdd.choose(even, odd), 4);
  }
  registers[op] = words;
}

/// Bytes 0 and 2 of `word`, which are floats of type `from`, as a pair.
static Value widenFP8Pair(ThreadBuilder &b, Scalar word, Type from, Type to,
                          bool hasInstruction) {
  if (!hasInstruction) {
    auto get = [&](Scalar x) {
      return x.to(b.getI8Type()).bitcast(from).to(b.getF32Type());
    };
    return toWord(b, makePair(b, to, get(word), get(word >> 16)));
  }
  Scalar bytes(b, buildPTX(b, b.getI32Type(), "prmt.b32 $0, $1, 0, 0x20;",
                           "=r,r", {word}));
  Value halves =
      buildPTX(b, b.getI32Type(),
               isa<Float8E5M2Type>(from) ? "cvt.rn.f16x2.e5m2x2 $0, $1;"
                                         : "cvt.rn.f16x2.e4m3x2 $0, $1;",
               "=r,h", {bytes.to(b.getI16Type())});
  if (to.isF16())
    return halves;
  return toWord(b, makePair(b, to, getHalf(b, halves, b.getF16Type(), 0),
                            getHalf(b, halves, b.getF16Type(), 1)));
}

void Lowering::lower(DecodeOp op) {
  Type type = op.getType().getElementType(),
       pairType = VectorType::get(2, type),
       code = op.getCodes().getType().getElementType();
  int64_t bits = code.getIntOrFloatBitWidth();
  int64_t perWord = 16 / bits, mask = (1 << bits) - 1;
  int64_t fraction = cast<FloatType>(type).getFPMantissaWidth() - 1;
  auto getZero = [&](int64_t half) {
    return op.getZeros() ? getHalf(b, registers[op.getZeros()][0], type, half)
                         : makeScalar(b, b.getF32Type(), 1 << (bits - 1));
  };
  auto decode = [&](int64_t slot) {
    Scalar word(b, registers[op.getCodes()][slot / perWord],
                /*isUnsigned=*/true);
    word = word >> static_cast<double>(slot % perWord * bits);
    if (code.isFloat())
      return widenFP8Pair(b, word, code, type, target.hasFP8());
    Scalar zero = getZero(slot % 2);
    if (bits > fraction) {
      auto get = [&](Scalar x) {
        return (x & x.like(mask)).to(b.getF32Type()) - zero;
      };
      return toWord(b, makePair(b, type, get(word), get(word >> 16)));
    }
    // As the last bits of this float, a code adds itself to it.
    Scalar base = zero.like(1 << fraction);
    Value biased = buildPTX(b, b.getI32Type(), "lop3.b32 $0, $1, $2, $3, 0xea;",
                            "=r,r,r,r",
                            {word, word.like(mask * 0x10001),
                             toWord(b, makePair(b, type, base, base))});
    return toWord(
        b, LLVM::FSubOp::create(b, LLVM::BitcastOp::create(b, pairType, biased),
                                makePair(b, type, base + zero, base + zero)));
  };
  auto first = static_cast<int64_t>(op.getColumn() / 4);
  Fragment words = llvm::map_to_vector(
      llvm::seq(first, first + countRegisters(op.getType())), decode);
  registers[op] = words;
}

} // namespace mlir::trt::tile
