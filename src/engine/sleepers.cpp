#include "engine/sleepers.h"

#include <chrono>
#include <utility>

namespace isotone {
namespace {

// So often a caller is asked whether it still wants its reply, however long a step or the queue is.
constexpr std::chrono::milliseconds kLongestSleep(50);

}  // namespace

void Sleepers::sleep(std::unique_lock<std::mutex>& lock, std::function<bool()> has_news) {
  const auto self = std::make_shared<Sleeper>();
  self->has_news = std::move(has_news);
  asleep_.push_back(self);
  if (!self->bell.wait_for(lock, kLongestSleep, [&] { return self->due; })) std::erase(asleep_, self);
  const std::vector<std::shared_ptr<Sleeper>> others = std::exchange(due_, {});
  if (others.empty()) return;
  lock.unlock();
  for (const auto& other : others) other->bell.notify_one();
  lock.lock();
}

void Sleepers::wake() {
  const bool rung = !due_.empty();
  for (const auto& sleeper : asleep_) {
    sleeper->due = sleeper->has_news();
    if (sleeper->due) due_.push_back(sleeper);
  }
  std::erase_if(asleep_, [](const auto& sleeper) { return sleeper->due; });
  if (!rung && !due_.empty()) due_[0]->bell.notify_one();
}

}  // namespace isotone
