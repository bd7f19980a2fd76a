// The threads that make blocking calls of the models, and the queue before them.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace isotone::server {

class WorkerPool {
 public:
  // Threads start as they are needed.
  WorkerPool(int workers, int queue) : most_workers_(workers), most_queued_(queue) {}
  // Finishes every task first.
  ~WorkerPool();

  // False if the queue is full. `task` does not throw.
  bool submit(const void* owner, std::function<void()> task);
  // Destroys the owner's task, unless it has begun.
  void withdraw(const void* owner);

  // Runs body(0) to body(count - 1), begun in that order, on the calling thread and on up to half of the
  // free workers. `body` does not throw.
  void share(int count, const std::function<void(int index)>& body);

  struct Load {
    int running = 0;
    int queued = 0;
  };
  Load load() const;

 private:
  struct Task {
    const void* owner = nullptr;
    std::function<void()> run;
  };

  int tasks() const { return busy_ + static_cast<int>(queue_.size()); }
  bool enqueue(Task task);
  void work();

  int most_workers_;
  int most_queued_;
  mutable std::mutex mutex_;
  std::condition_variable queued_;
  std::deque<Task> queue_;
  int busy_ = 0;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace isotone::server
