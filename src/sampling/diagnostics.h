// What a row of logits says before any sampling setting has touched it.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace isotone::sampling {

// The logarithm of the sum of exp over the finite logits; a logit minus this is its log-probability.
double log_total(std::span<const float> logits);

struct LogitRange {
  float minimum = 0;  // of the finite logits
  float maximum = 0;
  int nans = 0;
  int infinities = 0;
};

LogitRange measure_range(std::span<const float> logits);

// The ids of the `count` highest finite logits, best first.
std::vector<int32_t> top_ids(std::span<const float> logits, int count);

}  // namespace isotone::sampling
