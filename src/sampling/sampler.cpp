#include "sampling/sampler.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/fail.h"

namespace isotone::sampling {

void Steering::count(int32_t id) {
  if (!penalises()) return;
  auto place = std::lower_bound(tally.begin(), tally.end(), std::pair(id, 0));
  if (place == tally.end() || place->first != id) place = tally.emplace(place, id, 0);
  ++place->second;
  ++tallied;
}

Pick Sampler::pick(std::span<float> logits, const Rule& rule, std::span<const int32_t> history, uint32_t n,
                   const Steering& steering, std::span<const uint64_t> mask) {
  penalise_and_mask(logits, rule, history);
  steer(logits, steering, history.last(std::min<size_t>(n, history.size())));
  mask = narrow_to_forced(logits, steering, mask);
  const size_t count = rule.greedy ? 1 : rule.top_k > 0 ? static_cast<size_t>(rule.top_k) : logits.size();
  Pick result{.saw_nan = select_best(logits, count, candidates_, mask)};
  const bool found = !candidates_.empty();
  if (found) result.id = count == 1 ? id_of(candidates_[0].rank) : draw(logits, rule, n);
  for (auto saved = originals_.rbegin(); saved != originals_.rend(); ++saved)
    logits[saved->first] = saved->second;
  if (found) return result;
  const bool ruled_out = !mask.empty() || !steering.bias.empty();
  if (!ruled_out || result.saw_nan) fail_no_candidate();
  fail_usage(
      "no token can come next: each one that fits is banned, is a stop token, or is not in the vocabulary");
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

void Sampler::steer(std::span<float> logits, const Steering& steering, std::span<const int32_t> reply) {
  const auto add = [&](int32_t id, float amount) {
    originals_.emplace_back(id, logits[id]);
    logits[id] += amount;
  };
  if (steering.penalises()) {
    const auto charge = [&](int32_t id, int tallied) {
      const auto count = static_cast<float>(tallied + std::exchange(counts_[id], 0));
      if (count > 0) add(id, -(count * steering.frequency_penalty + steering.presence_penalty));
    };
    counts_.resize(logits.size());
    reply = reply.subspan(steering.tallied);
    for (const int32_t id : reply) ++counts_[id];
    for (const auto& [id, count] : steering.tally) charge(id, count);
    for (const int32_t id : reply) charge(id, 0);
  }
  for (const auto& [id, bias] : steering.bias) {
    if (std::cmp_less(id, logits.size()))
      add(id, bias > -kFullBias ? bias : -std::numeric_limits<float>::infinity());
  }
}

// Where any forced token is possible, no other is.
std::span<const uint64_t> Sampler::narrow_to_forced(std::span<const float> logits, const Steering& steering,
                                                    std::span<const uint64_t> mask) {
  forced_.clear();
  for (const auto& [id, bias] : steering.bias) {
    if (bias < kFullBias || std::cmp_greater_equal(id, logits.size()) || !std::isfinite(logits[id])) continue;
    const size_t word = id / 64;
    const uint64_t bit = uint64_t{1} << id % 64;
    if (!mask.empty() && (word >= mask.size() || (mask[word] & bit) == 0)) continue;
    forced_.resize(std::max(forced_.size(), word + 1));
    forced_[word] |= bit;
  }
  return forced_.empty() ? mask : forced_;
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
