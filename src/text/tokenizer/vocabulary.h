// The tokens' spellings and bytes, in flat arrays so that a large vocabulary loads in milliseconds.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace isotone {

constexpr int32_t kMaxVocabularySize = 1 << 22;
constexpr int32_t kNoToken = -1;

class Vocabulary {
 public:
  // Appends to `bytes` what the token `id` adds to a text.
  using Decoder = std::function<void(std::string& bytes, int32_t id)>;

  Vocabulary() = default;
  // An empty spelling is a gap in the ids. Of two tokens spelled alike, find() gives the first.
  Vocabulary(std::span<const std::string_view> spellings, const Decoder& decoder);

  int32_t size() const { return static_cast<int32_t>(special_.size()); }
  // kNoToken when there is none.
  int32_t find(std::string_view spelling) const;
  std::string_view spelling(int32_t id) const { return spellings_[id]; }
  // The bytes in all the spellings before that of `id`, which may be size().
  size_t offset(int32_t id) const { return spellings_.offsets[id]; }
  std::string_view bytes(int32_t id) const { return bytes_[id]; }

  bool is_special(int32_t id) const { return special_[id]; }
  void mark_special(int32_t id) { special_[id] = true; }

 private:
  struct Strings {
    std::string_view operator[](int32_t id) const {
      return {text.data() + offsets[id], offsets[id + 1] - offsets[id]};
    }

    std::string text;
    std::vector<size_t> offsets = {0};
  };

  // The slot that holds `spelling`, or the empty one where it belongs.
  size_t slot_of(std::string_view spelling, uint64_t hash) const;

  Strings spellings_;
  Strings bytes_;
  std::vector<bool> special_;
  // Open addressing. A slot is zero, or the top of the hash above id + 1.
  std::vector<uint32_t> slots_;
};

}  // namespace isotone
