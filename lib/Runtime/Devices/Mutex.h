//===- Mutex.h - Locks that a fork waits for --------------------*- C++ -*-===//
//
// The child of a fork has only the thread that forked. A lock that another one
// held would stay locked there for ever, over data that is half changed.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_LIB_RUNTIME_DEVICES_MUTEX_H
#define TRT_LIB_RUNTIME_DEVICES_MUTEX_H

#include <mutex>

namespace trt::runtime {

/// While one is locked, a fork waits. So its holder must not run the user's
/// code, which might need what the forking thread has, such as Python's GIL.
class Mutex {
public:
  void lock();
  void unlock();

private:
  std::mutex mutex;
};

} // namespace trt::runtime

#endif // TRT_LIB_RUNTIME_DEVICES_MUTEX_H
