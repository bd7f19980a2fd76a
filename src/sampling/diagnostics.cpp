#include "sampling/diagnostics.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "sampling/arithmetic.h"
#include "sampling/candidates.h"

namespace isotone::sampling {

double log_total(std::span<const float> logits) {
  const float best = measure_range(logits).maximum;
  uint64_t total = 0;
  for (const float logit : logits) total += logit <= best ? weight(logit, best, 1) : 0;
  return best + std::log(static_cast<double>(total) / kFullWeight);
}

LogitRange measure_range(std::span<const float> logits) {
  LogitRange range{.minimum = std::numeric_limits<float>::max(),
                   .maximum = std::numeric_limits<float>::lowest()};
  for (const float logit : logits) {
    if (std::isfinite(logit)) {
      range.minimum = std::min(range.minimum, logit);
      range.maximum = std::max(range.maximum, logit);
    } else {
      ++(std::isnan(logit) ? range.nans : range.infinities);
    }
  }
  return range;
}

std::vector<int32_t> top_ids(std::span<const float> logits, int count) {
  std::vector<Candidate> best;
  if (count > 0) select_best(logits, count, best);
  std::sort(best.begin(), best.end(), is_better);
  std::vector<int32_t> ids(best.size());
  std::transform(best.begin(), best.end(), ids.begin(), [](const Candidate& one) { return id_of(one.rank); });
  return ids;
}

}  // namespace isotone::sampling
