// Finds where the end of a text has occurred before, at a cost that does not grow with the text.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace isotone {

// What followed the longest earlier occurrences of a text's end.
struct Continuation {
  int32_t id = -1;  // the commonest, or among equals the latest; -1 if the last token is new
  int length = 0;   // of the match, up to SuffixIndex::kLongest
  int votes = 0;    // occurrences that this token followed
  int rivals = 0;   // occurrences that another did
};

class SuffixIndex {
 public:
  static constexpr int kLongest = 64;

  // `text` starts with the text of the last call.
  void extend(std::span<const int32_t> text);
  // So does this one. Only the occurrences that extend() has seen are found, and of many the latest.
  Continuation find(std::span<const int32_t> text) const;

 private:
  // Table t chains the places where the same 2^t tokens end, latest first.
  static constexpr int kTables = 5;
  struct Table {
    std::vector<int32_t> latest;   // by hash
    std::vector<int32_t> earlier;  // by place
  };

  // For each table that the text is long enough for. Returns how many those are.
  int hash_end(std::span<const int32_t> text, std::array<uint32_t, kTables>& hashes) const;

  std::array<Table, kTables> tables_;
  int bits_ = 0;
  size_t indexed_ = 0;
};

}  // namespace isotone
