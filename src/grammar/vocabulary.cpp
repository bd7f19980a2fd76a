#include "grammar/vocabulary.h"

#include <algorithm>
#include <cstring>

namespace isotone::grammar {
namespace {

constexpr size_t kCacheBytes = 64 << 20;
constexpr uint8_t kNotInside = 127;

TokenTree tree_of(const Tokenizer& tokenizer) {
  std::vector<TokenTree::Entry> entries;
  for (int32_t id = 0; id < tokenizer.size(); ++id) {
    if (!tokenizer.is_special(id) && !tokenizer.bytes(id).empty())
      entries.push_back({tokenizer.bytes(id), {id}});
  }
  return TokenTree(std::move(entries));
}

// Bit i says whether costs[i] <= limit, for eight costs. All are below 128, so no byte borrows from another.
uint64_t at_most(const uint8_t* costs, uint64_t limit) {
  constexpr uint64_t kEachByte = 0x0101010101010101;
  uint64_t eight = 0;
  std::memcpy(&eight, costs, sizeof eight);
  return (((limit | 0x80) * kEachByte - eight) & 0x80 * kEachByte) * 0x0002040810204081 >> 56;
}

}  // namespace

TextTokens::TextTokens(std::span<const Cost> inside, size_t mask_words, bool limited, TokenTree leaving)
    : leaving_(std::move(leaving)), size_(inside.size() + leaving_.size()) {
  if (inside.size() <= mask_words / 2) {
    listed_.assign(inside.begin(), inside.end());
    return;
  }
  inside_.resize(mask_words);
  for (const Cost& one : inside) allow(inside_, one.id);
  if (!limited) return;
  for (const Cost& one : inside) {
    least_cost_ = std::min(least_cost_, one.characters);
    most_cost_ = std::max(most_cost_, one.characters);
  }
  extra_costs_.assign(64 * mask_words, kNotInside);
  for (const auto& [id, cost] : inside) {
    if (cost - least_cost_ < kNotInside) {
      extra_costs_[id] = static_cast<uint8_t>(cost - least_cost_);
    } else {
      listed_.push_back({id, cost});
    }
  }
}

void TextTokens::allow_inside(uint32_t room, Mask& mask) const {
  for (const auto& [id, cost] : listed_) {
    if (cost <= room) allow(mask, id);
  }
  if (room >= most_cost_) {
    for (size_t word = 0; word < inside_.size(); ++word) mask[word] |= inside_[word];
  } else if (room >= least_cost_) {
    const uint64_t limit = std::min<uint32_t>(room - least_cost_, kNotInside - 1);
    for (size_t word = 0; word < inside_.size(); ++word) {
      uint64_t bits = 0;
      for (size_t bit = 0; bit < 64; bit += 8) bits |= at_most(&extra_costs_[64 * word + bit], limit) << bit;
      mask[word] |= bits;
    }
  }
}

size_t TextTokens::memory_bytes() const {
  return sizeof *this + listed_.size() * sizeof(Cost) + inside_.size() * sizeof(uint64_t) +
         extra_costs_.size() + leaving_.memory_bytes();
}

// Sets are compared by content, because each request makes some afresh.
bool Vocabulary::Key::operator==(const Key& other) const {
  return spelling == other.spelling && limited == other.limited && progress == other.progress &&
         following == other.following && (set == other.set || set->states() == other.set->states());
}

size_t Vocabulary::KeyHash::operator()(const Key& key) const {
  size_t hash = (key.set->hash() * 31 + key.progress.value) * 1'000'003 + key.progress.state;
  for (const uint64_t word : key.following.words) hash = hash * 31 + word;
  return hash;
}

Vocabulary::Vocabulary(Tokenizer tokenizer)
    : tokenizer_(std::move(tokenizer)), tree_(tree_of(tokenizer_)), texts_(kCacheBytes) {}

std::shared_ptr<const TextTokens> Vocabulary::text_tokens(const TextLeaf& text, const Progress& progress,
                                                          const ByteSet& following) const {
  const Key key{text.set(),
                text.spelling(),
                text.lengths().most != kUnbounded,
                {.state = progress.state, .value = progress.value},
                following};
  return texts_.get(key, [&] {
    const std::shared_ptr<const TextTokens> tokens = walk(text, key);
    // The key may come to be the set's only owner.
    return std::pair(tokens, 2 * sizeof key + tokens->memory_bytes() + key.set->memory_bytes());
  });
}

std::shared_ptr<const TextTokens> Vocabulary::walk(const TextLeaf& text, const Key& key) const {
  const auto costs = std::make_unique_for_overwrite<TextTokens::Cost[]>(tokenizer_.size() + 1);
  size_t found = 0;
  std::vector<std::pair<uint32_t, uint32_t>> exits;  // the first node beyond the text, and its characters
  std::vector<Progress> path(tree_.longest() + 1);
  path[0] = key.progress;
  for (uint32_t index = 0, end = tree_.size(); index < end;) {
    const TokenTree::Node node = tree_[index];
    const Progress& before = path[node.depth];
    if (key.following.has(node.byte) && node.depth > 0 && text.ends_text(before))
      exits.emplace_back(index, before.count);
    Progress& after = path[node.depth + 1];
    const uint32_t needed = text.read(before, node.byte, after);
    if (needed == kUnbounded) {
      index = node.end;
      continue;
    }
    // Whether a token ends here is unpredictable, so the first that passes is written down in any case.
    const std::span<const TokenTree::Token> tokens = tree_.tokens_at(index);
    costs[found] = {tree_.tokens_under(index)[0].id, after.count + needed};
    for (size_t other = 1; other < tokens.size(); ++other)
      costs[found + other] = {tokens[other].id, after.count + needed};
    found += tokens.size();
    ++index;
  }
  const std::span<const TextTokens::Cost> inside(costs.get(), found);

  // Without a limit, a token that fits inside is allowed whatever else it could be.
  Mask settled(mask_words());
  if (!key.limited && !exits.empty()) {
    for (const TextTokens::Cost& cost : inside) allow(settled, cost.id);
  }
  std::vector<TokenTree::Entry> rests;
  for (const auto& [node, characters] : exits) {
    for (const TokenTree::Token& token : tree_.tokens_under(node)) {
      if (is_allowed(settled, token.id)) continue;
      rests.push_back({tokenizer_.bytes(token.id).substr(tree_[node].depth), {token.id, characters}});
    }
  }
  return std::make_shared<const TextTokens>(inside, mask_words(), key.limited, TokenTree(std::move(rests)));
}

}  // namespace isotone::grammar
