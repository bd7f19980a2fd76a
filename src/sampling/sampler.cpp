#include "sampling/sampler.h"

#include <algorithm>
#include <limits>

#include "base/fail.h"

namespace isotone::sampling {

Pick Sampler::pick(std::span<float> logits, const Rule& rule, std::span<const int32_t> history, uint32_t n) {
  penalise_and_mask(logits, rule, history);
  const size_t count = rule.greedy ? 1 : rule.top_k > 0 ? static_cast<size_t>(rule.top_k) : logits.size();
  Pick result{.saw_nan = select_best(logits, count, candidates_)};
  const bool found = !candidates_.empty();
  if (found) result.id = count == 1 ? id_of(candidates_[0].rank) : draw(logits, rule, n);
  for (const auto& [id, logit] : originals_) logits[id] = logit;
  if (!found) fail_no_candidate();
  return result;
}

void Sampler::penalise_and_mask(std::span<float> logits, const Rule& rule, std::span<const int32_t> history) {
  originals_.clear();
  const auto remember = [&](int32_t id) {
    const bool present = id >= 0 && std::cmp_less(id, logits.size());
    if (present) originals_.emplace_back(id, logits[id]);
    return present;
  };
  if (rule.penalty != 1) {
    for (const int32_t id : history.last(std::min<size_t>(history.size(), rule.penalty_window))) remember(id);
  }
  const bool masks = remember(rule.masked_id);
  // Each write starts from the original, so a repeated token is penalised once.
  for (const auto& [id, logit] : originals_) logits[id] = penalise(logit, rule.penalty);
  if (masks) logits[rule.masked_id] = -std::numeric_limits<float>::infinity();
}

int32_t Sampler::draw(std::span<const float> logits, const Rule& rule, uint32_t n) {
  const float best = logits[id_of(std::min_element(candidates_.begin(), candidates_.end(), is_better)->rank)];
  for (Candidate& candidate : candidates_) {
    candidate.weight = weight(logits[id_of(candidate.rank)], best, rule.temperature);
  }
  const auto drop_below = [&](uint64_t least) {
    std::erase_if(candidates_, [least](const Candidate& candidate) { return candidate.weight < least; });
  };
  if (rule.top_p < 1) {
    const uint64_t total = total_weight(candidates_);
    const uint64_t target = share(total, fraction(rule.top_p));
    // Together these weigh less than what top-p leaves out, so the crossing comes before them.
    drop_below((total - target) / candidates_.size());
    candidates_.resize(find_crossing(candidates_, target) + 1);
  }
  drop_below(std::max<uint64_t>(1, share(kFullWeight, fraction(rule.min_p))));
  const uint64_t target = share(total_weight(candidates_), mulberry32(rule.seed, n));
  return id_of(candidates_[find_crossing(candidates_, target)].rank);
}

void fail_no_candidate() {
  fail("the model produced NaN or infinity for every token; its weights may be damaged");
}

}  // namespace isotone::sampling
