#include "engine/disk/rates.h"

#include <algorithm>

namespace isotone {
namespace {

constexpr int64_t kLeastTimedBytes = 8 << 20;
constexpr int kLeastTimedTokens = 256;
constexpr int kMostRefusals = 16;

double middle(int begin, int end) { return (begin + static_cast<double>(end)) / 2; }

}  // namespace

void Rates::note_read(int64_t bytes, double ms) {
  if (bytes < kLeastTimedBytes) return;
  const std::lock_guard lock(mutex_);
  read_ms_per_byte_ = ms / static_cast<double>(bytes);
  refusals_ = 0;
}

void Rates::note_prefill(int begin, int end, double ms) {
  if (end - begin >= kLeastTimedTokens) set_prefill({ms / (end - begin), middle(begin, end)});
}

PrefillRate Rates::prefill() const {
  const std::lock_guard lock(mutex_);
  return prefill_;
}

void Rates::set_prefill(const PrefillRate& rate) {
  const std::lock_guard lock(mutex_);
  prefill_ = rate;
}

bool Rates::favours_reading(int64_t bytes, int begin, int end) {
  const std::lock_guard lock(mutex_);
  if (!(prefill_.ms_per_token > 0 && prefill_.position > 0)) return true;
  // A later token costs more, but at most in proportion to its position.
  const double later = std::max(1.0, middle(begin, end) / prefill_.position);
  if (read_ms_per_byte_ * static_cast<double>(bytes) <= prefill_.ms_per_token * later * (end - begin))
    return true;
  if (++refusals_ <= kMostRefusals) return false;
  refusals_ = 0;
  return true;
}

}  // namespace isotone
