#include "text/tokenizer/merge_table.h"

#include <bit>

namespace isotone {

MergeTable::MergeTable(size_t capacity) : slots_(std::bit_ceil(2 * capacity + 1)) {
  entries_.reserve(capacity);
}

bool MergeTable::add(const Vocabulary& vocabulary, std::string_view left, std::string_view right) {
  joined_.assign(left).append(right);
  const Entry entry{vocabulary.find(left), vocabulary.find(right), vocabulary.find(joined_)};
  if (entry.left == kNoToken || entry.right == kNoToken || entry.merged == kNoToken) return false;
  entries_.push_back(entry);
  slots_[slot_of(entry.left, entry.right)] = entries_.size();
  return true;
}

Merge MergeTable::find(int32_t left, int32_t right) const {
  const uint32_t slot = slots_[slot_of(left, right)];
  return slot == 0 ? Merge{} : Merge{slot - 1, entries_[slot - 1].merged};
}

size_t MergeTable::slot_of(int32_t left, int32_t right) const {
  constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  const uint64_t pair = static_cast<uint64_t>(left) * kMaxVocabularySize + static_cast<uint64_t>(right);
  const size_t mask = slots_.size() - 1;
  for (size_t at = (pair * kGoldenRatio) >> 36 & mask;; at = (at + 1) & mask) {
    const uint32_t slot = slots_[at];
    if (slot == 0 || (entries_[slot - 1].left == left && entries_[slot - 1].right == right)) return at;
  }
}

}  // namespace isotone
