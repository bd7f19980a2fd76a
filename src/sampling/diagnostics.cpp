#include "sampling/diagnostics.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "sampling/arithmetic.h"
#include "sampling/candidates.h"

namespace isotone::sampling {
namespace {

// Four lanes, which every architecture has.
using Floats = float __attribute__((vector_size(16)));
using Ints = int32_t __attribute__((vector_size(16)));
using Doubles = double __attribute__((vector_size(32)));

constexpr size_t kLanes = 4;
constexpr float kLargest = std::numeric_limits<float>::max();

Floats load(const float* values) {
  Floats lanes;
  std::memcpy(&lanes, values, sizeof lanes);
  return lanes;
}

Floats truncated(Floats values) {
  return __builtin_convertvector(__builtin_convertvector(values, Ints), Floats);
}

// Exactly weight(logit, best, 1) in each lane, or 0 above `best`. A float holds that whole number, because it
// is the series with its last bits dropped.
Floats weights(Floats logits, float best) {
  const Floats difference = logits - best;
  const Ints counts = (difference > -28.0F) & (difference <= 0.0F);
  const Floats x = counts ? difference : 0.0F;
  const Ints n = __builtin_convertvector(x * 1.44269504F - 0.5F, Ints);
  const Floats series = exp_remainder(x, __builtin_convertvector(n, Floats));
  const Floats scaled = counts ? series * std::bit_cast<Floats>((n + (127 + kWeightBits)) << 23) : 0.0F;
  // From 2^23 on, a float has no fraction.
  const Ints small = scaled < 8388608.0F;
  return small ? truncated(small ? scaled : 0.0F) : scaled;
}

uint64_t total_of_weights(std::span<const float> logits, float best) {
  constexpr size_t kBlock = 4096;  // so many weights add up exactly in a double
  uint64_t total = 0;
  while (logits.size() >= kLanes) {
    const size_t size = std::min(kBlock, logits.size() / kLanes * kLanes);
    Doubles sums = {};
    for (size_t id = 0; id < size; id += kLanes)
      sums += __builtin_convertvector(weights(load(&logits[id]), best), Doubles);
    total += static_cast<uint64_t>(sums[0] + sums[1] + sums[2] + sums[3]);
    logits = logits.subspan(size);
  }
  for (const float logit : logits) total += logit <= best ? weight(logit, best, 1) : 0;
  return total;
}

void widen(LogitRange& range, float logit) {
  if (std::isfinite(logit)) {
    range.minimum = std::min(range.minimum, logit);
    range.maximum = std::max(range.maximum, logit);
  } else {
    ++(std::isnan(logit) ? range.nans : range.infinities);
  }
}

}  // namespace

double log_total(std::span<const float> logits) {
  const float best = measure_range(logits).maximum;
  return best + std::log(static_cast<double>(total_of_weights(logits, best)) / kFullWeight);
}

LogitRange measure_range(std::span<const float> logits) {
  constexpr size_t kRun = 64;
  LogitRange range{.minimum = kLargest, .maximum = -kLargest};
  for (size_t begin = 0; begin < logits.size(); begin += kRun) {
    const std::span<const float> run = logits.subspan(begin, std::min(kRun, logits.size() - begin));
    // Nearly every run lies within the range so far.
    Ints inside = Ints{} - (run.size() == kRun ? 1 : 0);
    for (size_t id = 0; id + kLanes <= run.size(); id += kLanes) {
      inside &= (load(&run[id]) >= range.minimum) & (load(&run[id]) <= range.maximum);
    }
    if ((inside[0] & inside[1] & inside[2] & inside[3]) != 0) continue;
    for (const float logit : run) widen(range, logit);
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
