#include "engine/expert_tally.h"

#include <utility>

namespace isotone {

std::vector<std::string> list_routed(const Program& program) {
  std::vector<std::string> ids;
  for (const Operation& operation : program.operations) {
    if (std::holds_alternative<Experts>(operation.action)) ids.push_back(operation.id);
  }
  return ids;
}

void ExpertTally::start(const Executor& executor) {
  if (!std::exchange(started_, true)) before_ = executor.expert_counts();
}

std::vector<ExpertLoad> ExpertTally::stop(const Executor& executor,
                                          const std::vector<std::string>& routed) const {
  if (before_.empty()) return {};
  std::vector<std::vector<int64_t>> counts = executor.expert_counts();
  std::vector<ExpertLoad> loads;
  for (size_t layer = 0; layer < counts.size(); ++layer) {
    for (size_t expert = 0; expert < counts[layer].size(); ++expert)
      counts[layer][expert] -= before_[layer][expert];
    loads.push_back({.operation = routed.at(layer), .tokens = std::move(counts[layer])});
  }
  return loads;
}

}  // namespace isotone
