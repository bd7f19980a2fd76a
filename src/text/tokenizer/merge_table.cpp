#include "text/tokenizer/merge_table.h"

#include <string>

namespace isotone {

bool MergeTable::add(const Vocabulary& vocabulary, std::string_view left, std::string_view right) {
  if (left.empty() || right.empty()) return false;
  const auto spells = [&](int32_t id) {
    const std::string_view whole = id < vocabulary.size() ? vocabulary.spelling(id) : "";
    return whole.size() == left.size() + right.size() && whole.starts_with(left) && whole.ends_with(right);
  };
  // Tokens are numbered in the order of their merges, as a rule.
  const int32_t id = spells(last_id_)       ? last_id_
                     : spells(last_id_ + 1) ? last_id_ + 1
                                            : vocabulary.find(std::string(left).append(right));
  if (id == kNoToken) return false;
  ranks_[vocabulary.offset(id) + left.size()] = count_++;
  last_id_ = id;
  return true;
}

}  // namespace isotone
