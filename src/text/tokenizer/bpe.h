// Byte-pair encoding of one word: start from its characters, and keep merging the best pair of
// neighbours, the leftmost of equals. A heap makes that n log n in the word's length.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/merge_table.h"
#include "text/tokenizer/vocabulary.h"

namespace isotone {

struct BpeModel {
  MergeTable merges;
  // When not empty it replaces `merges`: any two pieces that spell a token merge, by its score.
  std::vector<float> scores;
  bool merges_once = false;    // a merge is never returned to, even if a later one makes its pair
  bool ignore_merges = false;  // a word that is a token is not merged from its characters
  // A character that is no token becomes byte tokens, or else the unknown token, or else nothing.
  bool byte_fallback = false;
  int32_t unknown_id = kNoToken;
  bool fuse_unknown = false;  // one unknown token for a run of such characters
};

// Keeps its working memory from word to word, so each thread needs its own.
class BpeEncoder {
 public:
  // Without `makes_special`, text that was kept from matching a special token cannot merge into one.
  BpeEncoder(const Vocabulary& vocabulary, const BpeModel& model, bool makes_special)
      : vocabulary_(vocabulary), model_(model), makes_special_(makes_special) {}

  void encode(std::string_view word, std::vector<int32_t>& ids);

 private:
  // A node of a linked list. One that has merged into its left neighbour has no size.
  struct Piece {
    int32_t id;
    uint32_t begin;
    uint32_t size;
    int32_t previous;
    int32_t next;
  };
  // A merge of a piece with the next. It is stale once their sizes no longer add up to `size`.
  struct Candidate {
    uint32_t rank;
    int32_t left;
    uint32_t size;
    int32_t id;

    bool operator>(const Candidate& other) const {
      return rank != other.rank ? rank > other.rank : left > other.left;
    }
  };

  bool can_make(int32_t id) const {
    return id != kNoToken && (makes_special_ || !vocabulary_.is_special(id));
  }
  void split_into_characters(std::string_view word);
  void propose(int32_t left);
  void merge_pieces();
  void append_fallback(std::string_view character, std::vector<int32_t>& ids, bool after_unknown) const;

  const Vocabulary& vocabulary_;
  const BpeModel& model_;
  bool makes_special_;
  std::string word_;  // without the characters that become nothing
  std::vector<Piece> pieces_;
  std::vector<Candidate> heap_;
};

}  // namespace isotone
