#include "base/thread_pool.h"

#include <system_error>
#include <utility>

#include "base/fail.h"

namespace isotone {
namespace {

// Yielding hands a whole time slice to any other busy process, so a thread first spins for longer
// than the gaps in a decode step. With more threads than processors, spinning only holds others up.
constexpr int kPatientSpins = 1 << 15;
constexpr int kCrowdedSpins = 1 << 5;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

}  // namespace

ThreadPool::ThreadPool(int threads)
    : spins_(std::cmp_greater(threads, std::thread::hardware_concurrency()) ? kCrowdedSpins : kPatientSpins) {
  try {
    for (int worker = 1; worker < threads; ++worker) workers_.emplace_back([this, worker] { serve(worker); });
  } catch (const std::system_error& error) {
    stop();
    fail("cannot start {} threads: {}; lower --threads", threads, error.what());
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  stopping_ = true;
  ++job_;
  job_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::dispatch(int tasks, const void* context, Function function) {
  if (tasks <= 0) return;
  tasks_ = tasks;
  context_ = context;
  function_ = function;
  unfinished_.store(tasks, std::memory_order_relaxed);
  unclaimed_.store(tasks, std::memory_order_release);
  ++job_;
  if (sleepers_ > 0) job_.notify_all();
  take_tasks(0);
  for (int spins = 0; unfinished_.load(std::memory_order_acquire) > 0;) {
    if (spins == spins_) {
      std::this_thread::yield();
    } else {
      relax();
      ++spins;
    }
  }
  if (failed_.load(std::memory_order_relaxed)) {
    failed_ = false;
    std::rethrow_exception(std::exchange(error_, nullptr));
  }
}

void ThreadPool::take_tasks(int worker) {
  int done = 0;
  // The job's fields stay valid from a successful claim until `unfinished_` is lowered for it.
  for (int left = 0; (left = unclaimed_.fetch_sub(1, std::memory_order_acquire)) > 0; ++done) {
    try {
      function_(context_, tasks_ - left, worker);
    } catch (...) {
      if (!failed_.exchange(true)) error_ = std::current_exception();
    }
  }
  if (done > 0) unfinished_.fetch_sub(done, std::memory_order_release);
}

void ThreadPool::serve(int worker) {
  for (uint32_t seen = 0;;) {
    for (int spins = 0; job_.load(std::memory_order_acquire) == seen; ++spins) {
      if (spins < spins_) {
        relax();
        continue;
      }
      ++sleepers_;
      job_.wait(seen);
      --sleepers_;
    }
    seen = job_;
    if (stopping_) return;
    take_tasks(worker);
  }
}

}  // namespace isotone
