#include "engine/draft/suffix_index.h"

#include <algorithm>
#include <bit>

namespace isotone {
namespace {

constexpr int kLeastBits = 10;
constexpr int kMostVisits = 32;

// How many tokens before `place` equal the text's last.
int match_length(std::span<const int32_t> text, int place) {
  const int most = std::min(place, SuffixIndex::kLongest);
  int length = 0;
  while (length < most && text[place - 1 - length] == text[text.size() - 1 - length]) ++length;
  return length;
}

Continuation vote(std::span<const int32_t> followers, int length) {
  Continuation best{.length = length};
  for (const int32_t id : followers) {
    const auto votes = static_cast<int>(std::count(followers.begin(), followers.end(), id));
    if (votes <= best.votes) continue;
    best.id = id;
    best.votes = votes;
  }
  best.rivals = static_cast<int>(followers.size()) - best.votes;
  return best;
}

}  // namespace

int SuffixIndex::hash_end(std::span<const int32_t> text, std::array<uint32_t, kTables>& hashes) const {
  constexpr uint64_t kOdd = 0x9E3779B97F4A7C15;
  uint64_t hash = 0;
  int table = 0;
  for (size_t length = 1; length <= text.size() && table < kTables; ++length) {
    hash = (std::rotl(hash, 23) + text[text.size() - length] + 1) * kOdd;
    if (std::has_single_bit(length)) hashes[table++] = static_cast<uint32_t>(hash >> (64 - bits_));
  }
  return table;
}

void SuffixIndex::extend(std::span<const int32_t> text) {
  if (text.size() >= size_t{1} << bits_) {
    bits_ = std::max(kLeastBits, static_cast<int>(std::bit_width(text.size() + text.size() / 4)));
    indexed_ = 0;
    for (Table& table : tables_) {
      table.latest.assign(size_t{1} << bits_, 0);
      table.earlier.resize(table.latest.size());
    }
  }
  // A place is the index of the token that follows an occurrence, so 0 can end a chain.
  std::array<uint32_t, kTables> hashes{};
  for (; indexed_ < text.size(); ++indexed_) {
    const int tables = hash_end(text.first(indexed_), hashes);
    for (int table = 0; table < tables; ++table) {
      int32_t& latest = tables_[table].latest[hashes[table]];
      tables_[table].earlier[indexed_] = latest;
      latest = static_cast<int32_t>(indexed_);
    }
  }
}

Continuation SuffixIndex::find(std::span<const int32_t> text) const {
  if (indexed_ == 0) return {};
  std::array<uint32_t, kTables> hashes{};
  for (int table = hash_end(text, hashes) - 1; table >= 0; --table) {
    std::array<int32_t, kMostVisits> followers{};
    size_t count = 0;
    int longest = 1 << table;
    int place = tables_[table].latest[hashes[table]];
    for (int visits = 0; place > 0 && visits < kMostVisits; ++visits, place = tables_[table].earlier[place]) {
      const int length = match_length(text, place);
      if (length < longest) continue;
      if (length > longest) count = 0;
      longest = length;
      followers[count++] = text[place];
    }
    if (count > 0) return vote(std::span(followers).first(count), longest);
  }
  return {};
}

}  // namespace isotone
