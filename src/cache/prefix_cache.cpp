#include "cache/prefix_cache.h"

#include <algorithm>
#include <utility>

namespace isotone {
namespace {

int common_length(std::span<const int32_t> left, std::span<const int32_t> right) {
  return static_cast<int>(std::mismatch(left.begin(), left.end(), right.begin(), right.end()).first -
                          left.begin());
}

}  // namespace

void PrefixMatch::consider(const PageTable& candidate, const SequenceState& candidate_state,
                           std::span<const int32_t> held, std::span<const int32_t> wanted) {
  const int common = candidate_state.resumable(common_length(held, wanted));
  if (common > positions) *this = {.table = &candidate, .state = &candidate_state, .positions = common};
}

void PrefixCache::keep(std::span<const int32_t> tokens, PageTable table, SequenceState state) {
  if (tokens.empty()) return;
  std::erase_if(entries_, [&](const Entry& entry) {
    return std::cmp_equal(common_length(entry.tokens, tokens), entry.tokens.size());
  });
  entries_.push_back(
      {.tokens = {tokens.begin(), tokens.end()}, .table = std::move(table), .state = std::move(state)});
  if (std::cmp_greater(entries_.size(), capacity_)) drop_oldest();
}

PrefixMatch PrefixCache::find(std::span<const int32_t> tokens) const {
  PrefixMatch match;
  for (const Entry& entry : entries_) match.consider(entry.table, entry.state, entry.tokens, tokens);
  return match;
}

bool PrefixCache::drop_oldest() {
  if (entries_.empty()) return false;
  entries_.erase(entries_.begin());
  return true;
}

}  // namespace isotone
