#include "server/worker_pool.h"

#include <algorithm>
#include <atomic>
#include <latch>
#include <memory>
#include <system_error>
#include <utility>

namespace isotone::server {

WorkerPool::~WorkerPool() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  lock.unlock();
  queued_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

bool WorkerPool::submit(const void* owner, std::function<void()> task) {
  const std::lock_guard lock(mutex_);
  return tasks() - most_workers_ < most_queued_ && enqueue({owner, std::move(task)});
}

void WorkerPool::withdraw(const void* owner) {
  Task withdrawn;  // destroyed after the lock
  const std::lock_guard lock(mutex_);
  const auto found =
      std::find_if(queue_.begin(), queue_.end(), [&](Task& task) { return task.owner == owner; });
  if (found == queue_.end()) return;
  withdrawn = std::move(*found);
  queue_.erase(found);
}

void WorkerPool::share(int count, const std::function<void(int)>& body) {
  struct Progress {
    explicit Progress(int total) : unfinished(total) {}
    std::atomic<int> next = 0;
    std::latch unfinished;
  };
  // A worker that comes late finds no index left, and so never touches `body`.
  const auto take_part = [&body, count, progress = std::make_shared<Progress>(count)](bool wait) {
    for (int index = progress->next++; index < count; index = progress->next++) {
      body(index);
      progress->unfinished.count_down();
    }
    if (wait) progress->unfinished.wait();
  };
  std::unique_lock lock(mutex_);
  const int helpers = stopping_ ? 0 : std::min(count - 1, (most_workers_ - tasks() + 1) / 2);
  for (int i = 0; i < helpers; ++i) enqueue({.run = [take_part] { take_part(false); }});
  lock.unlock();
  take_part(true);
}

WorkerPool::Load WorkerPool::load() const {
  const std::lock_guard lock(mutex_);
  const int running = std::min(tasks(), most_workers_);
  return {.running = running, .queued = tasks() - running};
}

bool WorkerPool::enqueue(Task task) {
  if (std::ssize(threads_) < std::min(tasks() + 1, most_workers_)) {
    try {
      threads_.emplace_back([this] { work(); });
    } catch (const std::system_error&) {
      if (threads_.empty()) return false;
    }
  }
  queue_.push_back(std::move(task));
  queued_.notify_one();
  return true;
}

void WorkerPool::work() {
  std::unique_lock lock(mutex_);
  for (;;) {
    queued_.wait(lock, [this] { return stopping_ || !queue_.empty(); });
    if (queue_.empty()) return;
    std::function<void()> task = std::move(queue_.front().run);
    queue_.pop_front();
    ++busy_;
    lock.unlock();
    std::exchange(task, nullptr)();
    lock.lock();
    --busy_;
  }
}

}  // namespace isotone::server
