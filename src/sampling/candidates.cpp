#include "sampling/candidates.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "sampling/arithmetic.h"

namespace isotone::sampling {
namespace {

constexpr size_t kRun = 32;
constexpr auto kBetter = [](const Candidate& left, const Candidate& right) { return is_better(left, right); };

// False if any is NaN. The fixed length and the lack of a branch let the compiler use vectors.
bool all_at_most(const float* run, float bar) {
  int count = 0;
  for (size_t i = 0; i < kRun; ++i) count += run[i] <= bar ? 1 : 0;
  return count == kRun;
}

// Afterwards the worst of those kept is last.
void keep_best(std::vector<Candidate>& candidates, size_t count) {
  std::nth_element(candidates.data(), &candidates[count - 1], candidates.data() + candidates.size(), kBetter);
  candidates.resize(count);
}

}  // namespace

bool select_best(std::span<const float> logits, size_t count, std::vector<Candidate>& best,
                 std::span<const uint64_t> mask) {
  if (!mask.empty()) logits = logits.first(std::min(logits.size(), 64 * mask.size()));
  best.clear();
  bool saw_nan = false;
  // Ids rise, so a logit that only equals the bar has already lost the tie.
  float bar = -std::numeric_limits<float>::infinity();
  for (size_t begin = 0; begin < logits.size(); begin += kRun) {
    const size_t end = std::min(begin + kRun, logits.size());
    const auto allowed = static_cast<uint32_t>(mask.empty() ? ~0U : mask[begin / 64] >> begin % 64);
    if (allowed == 0 || (end - begin == kRun && all_at_most(&logits[begin], bar))) continue;
    for (size_t id = begin; id < end; ++id) {
      const float logit = logits[id];
      if (logit <= bar || (allowed >> (id - begin) & 1) == 0) continue;
      if (std::isfinite(logit)) best.push_back({.rank = rank(logit, static_cast<int32_t>(id))});
      saw_nan = saw_nan || std::isnan(logit);
    }
    if (best.size() >= 2 * count) {
      keep_best(best, count);
      bar = logits[id_of(best.back().rank)];
    }
  }
  if (best.size() > count) keep_best(best, count);
  return saw_nan;
}

size_t find_crossing(std::span<Candidate> candidates, uint64_t target) {
  std::span<Candidate> rest = candidates;
  while (rest.size() > 1) {
    const size_t half = rest.size() / 2;
    std::nth_element(rest.data(), rest.data() + half, rest.data() + rest.size(), kBetter);
    const uint64_t better = total_weight(rest.first(half));
    if (better >= target) {
      rest = rest.first(half);
    } else {
      target -= better;
      rest = rest.subspan(half);
    }
  }
  return rest.data() - candidates.data();
}

uint64_t total_weight(std::span<const Candidate> candidates) {
  uint64_t total = 0;
  for (const Candidate& candidate : candidates) total += candidate.weight;
  return total;
}

}  // namespace isotone::sampling
