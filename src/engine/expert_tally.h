// Which experts the tokens of some steps chose.
#pragma once

#include <string>
#include <vector>

#include "isotone/generation.h"
#include "program/executor.h"

namespace isotone {

// The ids of the program's Experts operations, in order.
std::vector<std::string> list_routed(const Program& program);

// Counts from start() to stop(), neither of which may be called while a step runs.
class ExpertTally {
 public:
  // Only the first call counts.
  void start(const Executor& executor);
  // Empty if it never started.
  std::vector<ExpertLoad> stop(const Executor& executor, const std::vector<std::string>& routed) const;

 private:
  bool started_ = false;
  std::vector<std::vector<int64_t>> before_;
};

}  // namespace isotone
