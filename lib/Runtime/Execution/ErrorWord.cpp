//===- ErrorWord.cpp - How kernels report a fault -------------------------===//

#include "ErrorWord.h"

#include "trt/Runtime/Support.h"

using namespace trt;
using namespace trt::runtime;

ErrorWord::ErrorWord(Device &device)
    : pinned(device.allocatePinned(sizeof(uint32_t))) {
  getCode() = 0;
}

ErrorWord ErrorWord::makeIgnored(std::shared_ptr<Device> device) {
  ErrorWord word;
  word.ignored = std::make_shared<Buffer>(std::move(device), sizeof(uint32_t));
  return word;
}

Address ErrorWord::getAddress() const {
  return ignored ? ignored->getAddress()
                 : reinterpret_cast<Address>(pinned.get());
}

void ErrorWord::check(const plan::Program &program,
                      std::string_view prefix) const {
  uint32_t code = isSet() ? getCode().exchange(0) : 0;
  if (!code)
    return;
  if (code > program.faults()->size())
    fail("the plan is invalid: a kernel reports fault ", code, " of ",
         program.faults()->size());
  throw Fault(concat(prefix, program.faults()->Get(code - 1)->str()));
}
