//===- ThreadBuilder.h - The program of one thread --------------*- C++ -*-===//

#ifndef TRT_LIB_CONVERSION_SCHEDULES_THREADBUILDER_H
#define TRT_LIB_CONVERSION_SCHEDULES_THREADBUILDER_H

#include "../Scalar.h"
#include "trt/Dialect/Kernel/ValueSymbols.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

#include <unordered_map>

namespace mlir::trt {

/// Builds a kernel's function. Indices stay Dims until an instruction needs
/// them, so that what they have in common can be seen; a value that the thread
/// computes enters them as a symbol.
class ThreadBuilder : public ImplicitLocOpBuilder {
public:
  /// For the kernel that is to replace `source`.
  explicit ThreadBuilder(func::FuncOp source);

  bool isGPU() const { return onGPU; }

  /// Creates the function, and records in the module how to launch it. Unless
  /// `resident` is 0, the registers of that many blocks are to fit on an SM.
  void finish(const Dim &blocks, int64_t threads, int64_t cluster = 1,
              int64_t resident = 0);

  //===--- Integers -------------------------------------------------------===//

  /// A symbol for an integer that lies in `[0, count)`.
  Dim bind(Value value, const Dim &count);
  /// The same, for an index whose range is known better than its terms say.
  Dim bind(const Dim &dim, const Dim &count);
  /// Makes `symbol`, which the host would otherwise pass, stand for `value`.
  void define(const Dim &symbol, const Dim &value);
  Dim getBlock(const Dim &count);
  Dim getThread(int64_t count);
  /// This block's place in its cluster.
  Dim getRank(int64_t count);
  /// Which of `count` pieces of work to do `ordinal`th.
  Dim inOrder(const Dim &ordinal, const Dim &count);

  bool isKnownToHost(const Dim &dim) const;

  /// The value of `dim`, as an index, in another integer type, or as an `i1`.
  Scalar get(const Dim &dim);
  Scalar get(const Dim &dim, Type type);
  Scalar getI32(const Dim &dim) { return get(dim, getI32Type()); }
  Scalar holds(const Dim &condition);

  //===--- Control flow ---------------------------------------------------===//

  using Values = SmallVector<Value>;

  void when(const Dim &condition, function_ref<void()> then,
            function_ref<void()> otherwise = nullptr);
  /// A branch that almost no thread takes.
  void whenRarely(Scalar condition, function_ref<void()> then);
  /// `then()` where `condition` holds, and zero elsewhere.
  Value valueWhen(const Dim &condition, Type type, function_ref<Value()> then);
  /// `values`, as `update` changes them where `condition` holds.
  Values updateWhen(const Dim &condition, Values values,
                    function_ref<void(Values &)> update);
  /// Runs `body` for each index in `[0, count)`, and passes `state` along.
  Values loop(const Dim &count, ValueRange state,
              function_ref<Values(const Dim &, ValueRange)> body);
  void loop(const Dim &count, function_ref<void(const Dim &)> body);
  /// A loop of at least one iteration that tests at its end.
  Values doWhile(const Dim &count, ValueRange state,
                 function_ref<Values(const Dim &, ValueRange)> body);
  /// Runs `body` once for each index in `[0, count)`, spread over the grid, and
  /// finishes the kernel, whose registers leave room for `residentThreads` on
  /// an SM.
  void forEachInGrid(const Dim &count, function_ref<void(const Dim &)> body,
                     int64_t residentThreads = 0);

  //===--- Memory and other threads ---------------------------------------===//

  /// The parameter that holds `description`, one of a launch's arguments.
  Value getArgument(Attribute description, bool isConstant = false);
  /// The address of one of the kernel's inputs.
  Value getPointer(Value input);
  /// Reserves shared memory, and returns its address.
  Value allocateShared(int64_t bytes, int64_t alignment);
  /// `pointer + offset`, in elements of `type`, or in bytes.
  Value offset(Value pointer, const Dim &offset, Type type = {});

  /// Where `condition` holds, puts the code of the launch's `fault` into the
  /// error word, unless that has one already. This happens at the end of the
  /// current block, since a branch here would keep later loads from starting.
  void reportFault(Scalar condition, int64_t fault);

  /// Lets the next kernel start, and waits for the last one: before that wait,
  /// a thread may touch nothing in global memory but weights.
  void releaseNextKernel();
  void awaitLastKernel();
  /// Waits for all threads of the block.
  void synchronize() { gpu::BarrierOp::create(*this); }
  /// Keeps LLVM from sinking the computation of `value` to its first use.
  void pin(Value value);
  /// A word that is the same in all lanes, read so that ptxas knows that, and
  /// keeps what depends on it in uniform registers.
  Value makeUniform(Value word) { return readLane(word, 0); }
  /// `word` in another lane.
  Value readLane(Value word, const Dim &lane);
  /// `value` in the lane whose number differs from this one's by `bits`.
  Value exchange(Value value, int64_t bits);

  //===--- Sharing values -------------------------------------------------===//

  struct Key {
    SmallVector<const void *, 4> pointers;
    Dims dims;
    bool operator==(const Key &) const = default;
  };

  /// Builds a value unless one with this key is in scope.
  Value memoize(const Key &key, function_ref<Value()> build);

private:
  struct KeyHash {
    size_t operator()(const Key &key) const {
      return llvm::hash_combine(llvm::hash_combine_range(key.pointers),
                                llvm::hash_combine_range(key.dims));
    }
  };

  /// What belongs to one block of the function.
  struct Scope {
    std::unordered_map<Key, Value, KeyHash> values;
    /// The condition of each fault that is yet to be written.
    llvm::MapVector<int64_t, Value> faults;
  };

  void writeFaults();
  void inScope(Block *block, function_ref<void()> build);
  Scalar compute(const Atom &atom);
  Scalar divide(const Dim &a, const Dim &b);

  Operation *module;
  bool onGPU;
  Type indexType;
  std::unique_ptr<Block> entry;
  SmallVector<Scope, 0> scopes;
  kernel::ValueSymbols symbols{"$v"};
  llvm::MapVector<Attribute, Value> arguments;
  SmallVector<DictionaryAttr> argumentAttributes;
  int64_t sharedBytes = 0;
};

} // namespace mlir::trt

#endif // TRT_LIB_CONVERSION_SCHEDULES_THREADBUILDER_H
