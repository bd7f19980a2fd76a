// Resident workers that share out numbered tasks. Workers spin briefly between jobs, so that the
// many short jobs of a decode step cost no system call, and then sleep.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <thread>
#include <vector>

namespace isotone {

class ThreadPool {
 public:
  // `threads` counts the caller, which works too.
  explicit ThreadPool(int threads);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  int size() const { return static_cast<int>(workers_.size()) + 1; }

  // Calls body(task, worker) for each task in [0, tasks), with worker in [0, size()), and returns
  // when all are done. Rethrows one exception if any task threw. One job runs at a time.
  template <class Body>
  void run(int tasks, const Body& body) {
    if (tasks == 1) return body(0, 0);
    dispatch(tasks, &body, [](const void* context, int task, int worker) {
      (*static_cast<const Body*>(context))(task, worker);
    });
  }

 private:
  using Function = void (*)(const void* context, int task, int worker);

  void dispatch(int tasks, const void* context, Function function);
  void take_tasks(int worker);
  void serve(int worker);
  void stop();

  int spins_;
  std::vector<std::thread> workers_;
  std::exception_ptr error_;
  std::atomic<bool> failed_ = false;
  std::atomic<bool> stopping_ = false;
  std::atomic<int> sleepers_ = 0;
  // A job ends when its tasks are done, not when every worker has seen it, so a worker that the
  // system has put aside delays nobody.
  alignas(64) std::atomic<int> unclaimed_ = 0;
  std::atomic<uint32_t> job_ = 0;
  int tasks_ = 0;
  const void* context_ = nullptr;
  Function function_ = nullptr;
  alignas(64) std::atomic<int> unfinished_ = 0;
};

}  // namespace isotone
