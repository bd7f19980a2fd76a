// Reads a text of a set byte by byte, as UTF-8 or as the inside of a JSON string, and counts its characters.
#pragma once

#include <array>
#include <cstdint>

#include "grammar/leaf.h"
#include "grammar/text/automaton.h"

namespace isotone::grammar {

struct Lengths {
  uint32_t least = 0;
  uint32_t most = kUnbounded;

  bool allows(size_t size) const { return size >= least && size <= most; }
};

enum class Spelling { plain, json };

// Progress: `state` is the automaton's, `count` the whole characters, and `value` the unfinished one.
class TextLeaf final : public Leaf {
 public:
  // Use text_leaf(), which sees to it that there is no dead end.
  TextLeaf(TextSet set, Spelling spelling, Lengths lengths);

  bool step(Progress& progress, uint8_t byte) const override;
  bool may_end(const Progress& progress) const override {
    return ends_text(progress) && progress.count >= lengths_.least;
  }
  bool add_next_bytes(const Progress& progress, ByteSet& bytes) const override;
  const TextLeaf* as_text() const override { return this; }
  size_t memory_bytes() const override { return sizeof *this + set_->memory_bytes(); }

  // These two know nothing of the lengths. read() returns the fewest characters that the text still needs,
  // or kUnbounded if it cannot go on so.
  uint32_t read(const Progress& before, uint8_t byte, Progress& after) const {
    if (before.value == 0 && stands_for_itself_[byte]) return take(before, byte, after);
    after.state = before.state;
    after.count = before.count;
    after.value = before.value;
    return read_part(after, byte);
  }
  bool ends_text(const Progress& progress) const {
    return progress.value == 0 && set_->distance(progress.state) == 0;
  }

  const TextSet& set() const { return set_; }
  Spelling spelling() const { return spelling_; }
  const Lengths& lengths() const { return lengths_; }

 private:
  uint32_t take(const Progress& before, char32_t character, Progress& after) const {
    const int32_t state = set_->next(before.state, character);
    after.state = state;
    after.count = before.count + 1;
    after.value = 0;
    return state == kDead ? kUnbounded : set_->distance(state);
  }
  uint32_t read_part(Progress& progress, uint8_t byte) const;
  uint32_t read_utf8(Progress& progress, uint8_t byte) const;
  uint32_t read_escape(Progress& progress, uint8_t byte) const;

  TextSet set_;
  Spelling spelling_;
  Lengths lengths_;
  std::array<bool, 256> stands_for_itself_{};  // by byte
};

// Null if no text of the set has such a length.
LeafPointer text_leaf(TextSet set, Spelling spelling, Lengths lengths, Budget& budget);

// What whitespace() matches.
const LeafPointer& whitespace_leaf();

}  // namespace isotone::grammar
