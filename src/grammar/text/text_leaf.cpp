#include "grammar/text/text_leaf.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "grammar/text/regex.h"
#include "grammar/text/text_sets.h"

namespace isotone::grammar {
namespace {

// An unfinished character: the bits so far, how many bytes it has taken, and its length in UTF-8, which is
// 0 for an escape.
struct Part {
  uint32_t bits = 0;
  uint32_t taken = 0;
  uint32_t length = 0;

  static Part of(const Progress& progress) {
    return {static_cast<uint32_t>(progress.value), static_cast<uint32_t>(progress.value >> 32 & 0xFF),
            static_cast<uint32_t>(progress.value >> 40)};
  }
  uint64_t packed() const { return bits | uint64_t{taken} << 32 | uint64_t{length} << 40; }
};

constexpr uint32_t kEscapeBytes = 6;  // of \uXXXX; a surrogate pair has two
constexpr uint32_t kFirstHigh = 0xD800;
constexpr uint32_t kFirstLow = 0xDC00;
constexpr uint32_t kLastLow = 0xDFFF;

char32_t joined(uint32_t high, uint32_t low) {
  return 0x10000 + ((high - kFirstHigh) << 10) + (low - kFirstLow);
}

int hexadecimal_digit(uint8_t byte) {
  if (byte >= '0' && byte <= '9') return byte - '0';
  const int letter = (byte | 0x20) - 'a';
  return letter >= 0 && letter < 6 ? 10 + letter : -1;
}

}  // namespace

TextLeaf::TextLeaf(TextSet set, Spelling spelling, Lengths lengths)
    : set_(std::move(set)), spelling_(spelling), lengths_(lengths) {
  for (int byte = 0; byte < 0x80; ++byte) {
    stands_for_itself_[byte] = spelling == Spelling::plain || (byte >= ' ' && byte != '"' && byte != '\\');
  }
}

bool TextLeaf::step(Progress& progress, uint8_t byte) const {
  const uint32_t needed = read(progress, byte, progress);
  if (needed == kUnbounded) return false;
  if (lengths_.most != kUnbounded) return uint64_t{progress.count} + needed <= lengths_.most;
  // Readings that differ only in a count that no longer matters become one.
  progress.count = std::min(progress.count, lengths_.least);
  return true;
}

uint32_t TextLeaf::read_part(Progress& progress, uint8_t byte) const {
  const bool utf8 = progress.value == 0 ? byte >= 0x80 : Part::of(progress).length > 0;
  return utf8 ? read_utf8(progress, byte) : read_escape(progress, byte);
}

uint32_t TextLeaf::read_utf8(Progress& progress, uint8_t byte) const {
  constexpr char32_t kFirstOfLength[] = {0, 0, 0x80, 0x800, 0x10000};
  Part part = Part::of(progress);
  if (part.taken == 0) {
    if (byte < 0xC2 || byte > 0xF4) return kUnbounded;
    part.length = byte < 0xE0 ? 2 : byte < 0xF0 ? 3 : 4;
    part.bits = byte & 0x7FU >> part.length;
  } else {
    if (byte >> 6 != 2) return kUnbounded;
    part.bits = part.bits << 6 | (byte & 0x3FU);
  }
  // Overlong forms and surrogates were ruled out by the second byte.
  if (++part.taken == part.length) return take(progress, part.bits, progress);
  progress.value = part.packed();
  const uint32_t shift = 6 * (part.length - part.taken);
  return set_->distance_through(progress.state,
                                std::max<char32_t>(part.bits << shift, kFirstOfLength[part.length]),
                                std::min<char32_t>(((part.bits + 1) << shift) - 1, kLastCodePoint));
}

uint32_t TextLeaf::read_escape(Progress& progress, uint8_t byte) const {
  constexpr std::string_view kLetters = "\"\\/bfnrt";
  constexpr std::string_view kMeanings = "\"\\/\b\f\n\r\t";
  Part part = Part::of(progress);
  const uint32_t index = part.taken % kEscapeBytes;
  if (part.taken == 1 && byte != 'u') {
    const size_t letter = kLetters.find(static_cast<char>(byte));
    return letter == std::string_view::npos ? kUnbounded : take(progress, kMeanings[letter], progress);
  }
  if (index < 2) {
    if (byte != (index == 0 ? '\\' : 'u')) return kUnbounded;
  } else {
    const int digit = hexadecimal_digit(byte);
    if (digit < 0) return kUnbounded;
    part.bits = part.bits << 4 | static_cast<uint32_t>(digit);
  }
  const bool second = part.taken++ >= kEscapeBytes;
  progress.value = part.packed();

  // The range of the 16-bit unit that is being written.
  const uint32_t known = index < 2 ? 0 : 4 * (index - 1);
  const uint32_t first = (part.bits & ((1U << known) - 1)) << (16 - known);
  const uint32_t last = first + (1U << (16 - known)) - 1;
  if (second) {
    const uint32_t high = part.bits >> known;
    if (last < kFirstLow || first > kLastLow) return kUnbounded;
    if (first == last) return take(progress, joined(high, first), progress);
    return set_->distance_through(progress.state, joined(high, std::max(first, kFirstLow)),
                                  joined(high, std::min(last, kLastLow)));
  }
  if (first == last && (first < kFirstHigh || first > kLastLow)) return take(progress, first, progress);
  const uint32_t alone = set_->distance_through(progress.state, first, last);
  if (last < kFirstHigh || first >= kFirstLow) return alone;
  return std::min(alone,
                  set_->distance_through(progress.state, joined(std::max(first, kFirstHigh), kFirstLow),
                                         joined(std::min(last, kFirstLow - 1), kLastLow)));
}

bool TextLeaf::add_next_bytes(const Progress& progress, ByteSet& bytes) const {
  constexpr uint64_t kAll = ~uint64_t{0};
  if (progress.value != 0) {
    bytes.words.fill(kAll);
    return true;
  }
  const std::array<uint64_t, 2>& ascii = set_->ascii_bits(progress.state);
  const bool beyond = set_->goes_beyond_ascii(progress.state);
  if (progress.count == lengths_.most || ((ascii[0] | ascii[1]) == 0 && !beyond)) return false;
  bytes.words[0] |= ascii[0];
  bytes.words[1] |= ascii[1];
  if (beyond) bytes.words[3] = kAll;
  if (spelling_ == Spelling::json) bytes.add('\\');
  return true;
}

LeafPointer text_leaf(TextSet set, Spelling spelling, Lengths lengths, Budget& budget) {
  if (lengths.least > lengths.most) return nullptr;
  // Where a text could be finished while still too short, only more states can keep it from that path.
  if (lengths.least > 0 && !set->stretches())
    set = both(set, at_least(std::exchange(lengths.least, 0), budget), budget);
  if (set->empty() || set->distance(0) > lengths.most) return nullptr;
  return std::make_shared<TextLeaf>(std::move(set), spelling, lengths);
}

const LeafPointer& whitespace_leaf() {
  static const LeafPointer kLeaf =
      std::make_shared<TextLeaf>(built_in_texts(R"( ?|\n\n?[ \t]{0,64})"), Spelling::plain, Lengths());
  return kLeaf;
}

}  // namespace isotone::grammar
