#include "text/tokenizer/vocabulary.h"

#include <bit>

namespace isotone {
namespace {

constexpr uint32_t kIdMask = 2 * kMaxVocabularySize - 1;

uint64_t hash_of(std::string_view spelling) { return std::hash<std::string_view>()(spelling); }
uint32_t tag_of(uint64_t hash) { return static_cast<uint32_t>(hash >> 32) & ~kIdMask; }
int32_t id_in(uint32_t slot) { return static_cast<int32_t>(slot & kIdMask) - 1; }

}  // namespace

Vocabulary::Vocabulary(std::span<const std::string_view> spellings, const Decoder& decoder)
    : special_(spellings.size()), slots_(std::bit_ceil(2 * spellings.size() + 1)) {
  size_t total = 0;
  for (const std::string_view spelling : spellings) total += spelling.size();
  for (Strings* strings : {&spellings_, &bytes_}) {
    strings->text.reserve(total);
    strings->offsets.reserve(spellings.size() + 1);
  }
  for (int32_t id = 0; id < size(); ++id) {
    spellings_.text += spellings[id];
    spellings_.offsets.push_back(spellings_.text.size());
    if (!spellings[id].empty()) {
      decoder(bytes_.text, id);
      const uint64_t hash = hash_of(spellings[id]);
      uint32_t& slot = slots_[slot_of(spellings[id], hash)];
      if (slot == 0) slot = tag_of(hash) | (id + 1);
    }
    bytes_.offsets.push_back(bytes_.text.size());
  }
}

int32_t Vocabulary::find(std::string_view spelling) const {
  return id_in(slots_[slot_of(spelling, hash_of(spelling))]);
}

size_t Vocabulary::slot_of(std::string_view spelling, uint64_t hash) const {
  const size_t mask = slots_.size() - 1;
  for (size_t at = hash & mask;; at = (at + 1) & mask) {
    const uint32_t slot = slots_[at];
    if (slot == 0 || ((slot & ~kIdMask) == tag_of(hash) && spellings_[id_in(slot)] == spelling)) return at;
  }
}

}  // namespace isotone
