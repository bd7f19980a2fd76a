#include "text/chat/call_ids.h"

#include <random>
#include <utility>

#include "text/reply/pattern.h"

namespace isotone {
namespace {

constexpr int kUsualLength = 24;

// The standard defines the generator's output, so an id is the same everywhere.
template <class Items>
std::string letters_for(const Items& items, uint64_t salt, int length) {
  uint64_t hash = 0xCBF29CE484222325;  // FNV-1a
  for (const auto item : items) hash = (hash ^ static_cast<uint32_t>(item)) * 0x100000001B3;
  std::mt19937_64 generator(hash);
  generator.discard(salt * length);
  std::string letters;
  for (int i = 0; i < length; ++i) letters += kIdCharacters[generator() % kIdCharacters.size()];
  return letters;
}

}  // namespace

std::string new_call_id(const CallStyle& style, std::span<const int32_t> prompt, int index) {
  if (style.id_length > 0) return letters_for(prompt, index, style.id_length);
  return "call_" + letters_for(prompt, index, kUsualLength);
}

std::string fitted_call_id(const CallStyle& style, const std::string& id) {
  const bool fits =
      std::cmp_equal(id.size(), style.id_length) && id.find_first_not_of(kIdCharacters) == std::string::npos;
  if (style.id_length == 0 || fits) return id;
  return letters_for(std::span(reinterpret_cast<const unsigned char*>(id.data()), id.size()), 0,
                     style.id_length);
}

}  // namespace isotone
