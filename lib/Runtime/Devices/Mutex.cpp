//===- Mutex.cpp - Locks that a fork waits for ----------------------------===//

#include "Mutex.h"

#include <pthread.h>

using namespace trt::runtime;

/// A thread reads this while it holds any Mutex, and a fork writes it. Readers
/// queue behind a fork, so that busy threads cannot put it off for ever.
static pthread_rwlock_t gate =
    PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static thread_local int heldCount = 0;

[[gnu::constructor]] static void watchForks() {
  pthread_atfork(
      [] { pthread_rwlock_wrlock(&gate); },
      [] { pthread_rwlock_unlock(&gate); },
      [] { gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP; });
}

void Mutex::lock() {
  if (heldCount++ == 0)
    pthread_rwlock_rdlock(&gate);
  mutex.lock();
}

void Mutex::unlock() {
  mutex.unlock();
  if (--heldCount == 0)
    pthread_rwlock_unlock(&gate);
}
