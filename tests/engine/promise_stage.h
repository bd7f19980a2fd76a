// What the trials of the promise share: their models, their requests and the tally of what took effect.
#pragma once

#include <map>
#include <mutex>

#include "engine/promise_table.h"
#include "engine/wide_model.h"

namespace isotone::promise {

// How often each axis was seen to take effect.
class Effects {
 public:
  void note(const std::string& effect, bool happened = true) {
    const std::lock_guard lock(mutex_);
    counts_[effect] += happened ? 1 : 0;
  }
  // Once the trials have ended. An effect that was looked for and never seen has a count of 0.
  const std::map<std::string, int>& counts() const { return counts_; }

 private:
  std::mutex mutex_;
  std::map<std::string, int> counts_;
};

struct Request {
  Ids prompt;
  GenerateOptions options;
  std::string adapters;  // which ones, in words
  int cancel_after = 0;  // so many tokens, if above 0
  Reply expected;
};
using Round = std::vector<Request>;

// What the rows of a run share.
struct Stage {
  explicit Stage(std::string name) : device(std::move(name)) {
    write_wide_model(wide[0], /*experts=*/0);
    write_wide_model(wide[1], /*experts=*/4);
  }

  std::string device;
  std::array<ScratchFolder, 2> wide;
  Effects effects;
};

}  // namespace isotone::promise
