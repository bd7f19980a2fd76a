#include "text/tokenizer/bpe.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <limits>

#include "base/fail.h"
#include "text/tokenizer/byte_alphabet.h"
#include "text/tokenizer/utf8.h"

namespace isotone {
namespace {

constexpr int32_t kNoPiece = -1;

// A higher score gives a lower rank. Adding zero makes the two zeros one.
uint32_t rank_of(float score) {
  const auto bits = std::bit_cast<uint32_t>(score + 0.0F);
  return bits >> 31 != 0 ? bits : ~bits & 0x7FFFFFFF;
}

}  // namespace

void BpeEncoder::encode(std::string_view word, std::vector<int32_t>& ids) {
  if (word.size() > std::numeric_limits<int32_t>::max()) {
    fail("the text has a word of {} bytes, and the limit is 2 GiB; split it", word.size());
  }
  if (model_.ignore_merges) {
    const int32_t whole = vocabulary_.find(word);
    if (can_make(whole)) {
      ids.push_back(whole);
      return;
    }
  }
  split_into_characters(word);
  if (pieces_.empty()) return;
  merge_pieces();
  bool after_unknown = false;
  for (int32_t at = 0; at != kNoPiece; at = pieces_[at].next) {
    const Piece& piece = pieces_[at];
    if (piece.id == kNoToken) {
      append_fallback(std::string_view(word_).substr(piece.begin, piece.size), ids, after_unknown);
    } else {
      ids.push_back(piece.id);
    }
    after_unknown = piece.id == kNoToken && !ids.empty() && ids.back() == model_.unknown_id;
  }
}

void BpeEncoder::split_into_characters(std::string_view word) {
  // With no fallback a character is dropped before merging, so that its neighbours meet.
  const bool keep_unknown = model_.byte_fallback || model_.unknown_id != kNoToken;
  pieces_.clear();
  word_.clear();
  while (!word.empty()) {
    const std::string_view character = word.substr(0, first_character(word).size);
    word.remove_prefix(character.size());
    const int32_t id = vocabulary_.find(character);
    if (id == kNoToken && !keep_unknown) continue;
    const auto index = static_cast<int32_t>(pieces_.size());
    pieces_.push_back({id, static_cast<uint32_t>(word_.size()), static_cast<uint32_t>(character.size()),
                       index - 1, index + 1});
    word_ += character;
  }
  if (!pieces_.empty()) pieces_.back().next = kNoPiece;
}

void BpeEncoder::propose(int32_t left) {
  if (left == kNoPiece || pieces_[left].next == kNoPiece) return;
  const Piece& first = pieces_[left];
  const uint32_t size = first.size + pieces_[first.next].size;
  const int32_t id = vocabulary_.find(std::string_view(word_).substr(first.begin, size));
  if (!can_make(id)) return;
  const uint32_t rank =
      model_.scores.empty() ? model_.merges.rank(vocabulary_, id, first.size) : rank_of(model_.scores[id]);
  if (rank == kNoMerge) return;
  heap_.push_back({rank, left, size, id});
  std::push_heap(heap_.begin(), heap_.end(), std::greater());
}

void BpeEncoder::merge_pieces() {
  for (int32_t left = 0; left < std::ssize(pieces_); ++left) propose(left);
  for (uint32_t reached = 0; !heap_.empty();) {
    std::pop_heap(heap_.begin(), heap_.end(), std::greater());
    const Candidate best = heap_.back();
    heap_.pop_back();
    if (model_.merges_once && best.rank < reached) continue;
    reached = best.rank;
    Piece& first = pieces_[best.left];
    if (first.size == 0 || first.next == kNoPiece) continue;
    Piece& second = pieces_[first.next];
    if (first.size + second.size != best.size) continue;
    first.id = best.id;
    first.size = best.size;
    first.next = second.next;
    second.size = 0;
    if (first.next != kNoPiece) pieces_[first.next].previous = best.left;
    propose(first.previous);
    propose(best.left);
  }
}

void BpeEncoder::append_fallback(std::string_view character, std::vector<int32_t>& ids,
                                 bool after_unknown) const {
  if (model_.byte_fallback) {
    const auto start = std::ssize(ids);
    for (const char byte : character) ids.push_back(vocabulary_.find(byte_token(byte)));
    if (std::find(ids.begin() + start, ids.end(), kNoToken) == ids.end()) return;
    ids.resize(start);
  }
  if (model_.unknown_id != kNoToken && !(after_unknown && model_.fuse_unknown))
    ids.push_back(model_.unknown_id);
}

}  // namespace isotone
