// The ranked merges of a BPE model, found by the ids of their two halves.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/vocabulary.h"

namespace isotone {

struct Merge {
  uint32_t rank = 0;  // the lowest merges first
  int32_t id = kNoToken;
};

class MergeTable {
 public:
  explicit MergeTable(size_t capacity = 0);

  // Ranks a merge after all those added so far. False when the vocabulary lacks a half or the whole.
  bool add(const Vocabulary& vocabulary, std::string_view left, std::string_view right);

  // Its id is kNoToken when the two do not merge.
  Merge find(int32_t left, int32_t right) const;

 private:
  struct Entry {
    int32_t left;
    int32_t right;
    int32_t merged;
  };

  size_t slot_of(int32_t left, int32_t right) const;

  std::vector<Entry> entries_;   // by rank
  std::vector<uint32_t> slots_;  // open addressing: zero, or rank + 1
  std::string joined_;
};

}  // namespace isotone
