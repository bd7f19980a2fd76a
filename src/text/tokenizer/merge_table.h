// The ranks of a BPE model's merges. A merge is a token and the place where its halves meet, so the
// table has one entry for each byte of each spelling, and filling it takes almost no look-ups.
#pragma once

#include <cstdint>
#include <limits>
#include <string_view>
#include <vector>

#include "text/tokenizer/vocabulary.h"

namespace isotone {

// The lowest rank merges first.
constexpr uint32_t kNoMerge = std::numeric_limits<uint32_t>::max();

// Every call takes the vocabulary that the table was made for.
class MergeTable {
 public:
  MergeTable() = default;
  explicit MergeTable(const Vocabulary& vocabulary)
      : ranks_(vocabulary.offset(vocabulary.size()), kNoMerge) {}

  // Ranks a merge after all those added so far. False when its halves spell no token.
  bool add(const Vocabulary& vocabulary, std::string_view left, std::string_view right);

  // The rank of the merge that makes `id` from its first `left_size` bytes and the rest.
  uint32_t rank(const Vocabulary& vocabulary, int32_t id, size_t left_size) const {
    return ranks_[vocabulary.offset(id) + left_size];
  }

 private:
  std::vector<uint32_t> ranks_;
  uint32_t count_ = 0;
  int32_t last_id_ = 0;
};

}  // namespace isotone
