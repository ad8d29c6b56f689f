//===- Fixture.h - Small plans written by hand ------------------*- C++ -*-===//

#ifndef TRT_TEST_UNIT_FIXTURE_H
#define TRT_TEST_UNIT_FIXTURE_H

#include "FakeDriver.h"
#include "trt/Runtime.h"
#include "trt/Runtime/PlanFile.h"

#include <cuda.h>
#include <gtest/gtest.h>

namespace trt::test {

using Values = std::vector<int64_t>;

/// Writes and runs a plan with the input "x" and the output "y", both int64
/// vectors. It starts with x bound, and with at most `kMaxLength` elements.
class RuntimeTest : public testing::Test, public ILogger {
protected:
  using Body = std::vector<std::unique_ptr<plan::InstructionT>>;
  using Register = uint32_t;
  static constexpr int64_t kMaxLength = 1024;

  RuntimeTest();

  void log(Severity, const char *message) noexcept override {
    messages += std::string(message) + "\n";
  }
  testing::AssertionResult logged(const std::string &text) const;

  template <typename Op>
  void emit(Op op) {
    body->emplace_back(new plan::InstructionT)->operation.Set(std::move(op));
  }
  /// Returns what `write` emits, in place of adding it to the program.
  Body collect(const std::function<void()> &write);

  Register constant(int64_t value);
  Register compute(plan::ArithmeticKind kind, Register lhs, Register rhs);
  Register toBytes(Register count);
  Register allocate(Register count);
  Register bindOutput(Register count);
  Register bindWeight(Values values);
  Register alias(Register buffer, int64_t position);
  Register readBack(Register buffer);
  void add(Register target, Register source, int64_t addend, Register count);
  void copy(Register target, Register source, Register count);

  /// Makes y = x + `launches`, through a buffer between each two launches.
  void emitChain(int launches);
  void removeBounds();

  std::string serialize();
  bool load(const std::string &file, const char *target = nullptr);
  bool load() { return load(serialize()); }

  bool enqueue(int64_t count, const void *input, void *output,
               Stream stream = nullptr);
  /// Runs a plan whose output is as long as its input.
  Values run(const Values &input);
  /// Captures one run, as a caller would, and sets `isCaptured` if that works.
  CUgraphExec capture(const Values &input, Values &output);

  plan::PlanT plan;
  plan::ProgramT *program;
  Body *body;
  std::vector<Values> weights;
  Register x, length;

  DriverState &driver = getDriverState();
  bool allowsHostCode = false;
  std::string messages;
  bool isCaptured = false;
  std::unique_ptr<ICudaEngine> engine;
  std::unique_ptr<IExecutionContext> context;
};

/// Registers a host device on which every kernel is `addToEach`.
void registerFakeHost();

} // namespace trt::test

#endif // TRT_TEST_UNIT_FIXTURE_H
