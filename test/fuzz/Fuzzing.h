//===- Fuzzing.h - What the fuzzers share -----------------------*- C++ -*-===//

#ifndef TRT_TEST_FUZZ_FUZZING_H
#define TRT_TEST_FUZZ_FUZZING_H

#include "trt/Runtime/Support.h"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <unistd.h>

namespace trt::test {

inline void expect(bool condition, const char *claim) {
  if (condition)
    return;
  std::fprintf(stderr, "expected that %s\n", claim);
  std::abort();
}

/// Reads every message, and prints none.
struct QuietLogger final : ILogger {
  void log(Severity, const char *message) noexcept override {
    expect(std::strlen(message) > 0, "a failure has a reason");
  }
};

/// Runs `body`, which may refuse its input only as `runtime::fail` does.
inline void attempt(auto body) {
  try {
    body();
  } catch (const std::runtime_error &) {
  }
}

/// A folder in memory that lasts as long as this object.
struct Scratch {
  Scratch() { std::filesystem::create_directories(path / "trt"); }
  ~Scratch() { std::filesystem::remove_all(path); }

  std::string write(const char *name, std::string_view content) const {
    std::ofstream(path / name, std::ios::binary) << content;
    return path / name;
  }

  std::filesystem::path path = runtime::concat("/dev/shm/trt-fuzz-", getpid());
};

} // namespace trt::test

#endif // TRT_TEST_FUZZ_FUZZING_H
