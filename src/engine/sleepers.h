// The callers that wait while another thread steps. Each is woken only for news of its own, and by
// another caller, so that the next step waits for one wake-up and not for dozens.
#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

namespace isotone {

// Every method is called under one lock, the same as sleep() is given.
class Sleepers {
 public:
  // Returns once wake() has found `has_news` true, or after a twentieth of a second.
  void sleep(std::unique_lock<std::mutex>& lock, std::function<bool()> has_news);
  void wake();

 private:
  struct Sleeper {
    std::function<bool()> has_news;
    std::condition_variable bell;
    bool due = false;
  };

  std::vector<std::shared_ptr<Sleeper>> asleep_;
  std::vector<std::shared_ptr<Sleeper>> due_;  // only the first has been rung
};

}  // namespace isotone
