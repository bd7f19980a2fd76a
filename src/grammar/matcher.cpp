#include "grammar/matcher.h"

#include <algorithm>
#include <utility>

#include "grammar/vocabulary.h"

namespace isotone::grammar {
namespace {

constexpr size_t kMostPasses = 32;

// The lengths that are left for a text of which so many characters have been written.
Lengths remaining(const Recognizer::Item& item) {
  const Lengths& lengths = item.edge->leaf->as_text()->lengths();
  const uint32_t count = item.progress.count;
  return {lengths.least - std::min(count, lengths.least),
          lengths.most == kUnbounded ? kUnbounded : lengths.most - count};
}

}  // namespace

Matcher::Matcher(std::shared_ptr<const Grammar> grammar, std::vector<int32_t> stop_ids)
    : grammar_(std::move(grammar)), stop_ids_(std::move(stop_ids)), recognizer_(grammar_->machine) {
  size_t words = grammar_->vocabulary->mask_words();
  for (const int32_t id : stop_ids_) words = std::max<size_t>(words, id / 64 + 1);
  mask_.resize(words);
}

const Mask& Matcher::mask() {
  const Vocabulary& vocabulary = *grammar_->vocabulary;
  std::fill(mask_.begin(), mask_.end(), 0);
  find_texts();
  for (const Text& text : texts_) text.tokens->allow_inside(remaining(text.item).most, mask_);
  for (const Text& text : texts_) {
    recognizer_.push_end_of(text.item);
    walk(text.tokens->leaving(), remaining(text.item));
    recognizer_.pop();
  }
  recognizer_.push_all_but_texts();
  walk(vocabulary.tree(), {});
  recognizer_.pop();

  for (const int32_t id : grammar_->markers) forbid(mask_, id);
  for (const int32_t id : stop_ids_) (accepts() ? allow : forbid)(mask_, id);
  for (const Recognizer::Item& item : recognizer_.items()) {
    if (item.edge->token >= 0) allow(mask_, item.edge->token);
  }
  return mask_;
}

// Each different text may need a pass over the vocabulary, while other requests wait. Beyond a bound the rest
// add no tokens, which narrows the choice but keeps it valid, and does not depend on what is cached.
void Matcher::find_texts() {
  const Vocabulary& vocabulary = *grammar_->vocabulary;
  texts_.clear();
  size_t work = 0;
  for (size_t index = 0; index < recognizer_.items().size(); ++index) {
    const Recognizer::Item item = recognizer_.items()[index];
    const TextLeaf* leaf = item.edge->leaf ? item.edge->leaf->as_text() : nullptr;
    if (leaf == nullptr) continue;
    const bool is_new = std::none_of(texts_.begin(), texts_.end(), [&](const Text& other) {
      return other.set == leaf->set().get() && other.item.progress.state == item.progress.state;
    });
    if (is_new && work > kMostPasses * vocabulary.tokenizer().size()) continue;
    recognizer_.push_end_of(item);
    const ByteSet following = recognizer_.next_bytes();
    recognizer_.pop();
    texts_.push_back({item, leaf->set().get(), vocabulary.text_tokens(*leaf, item.progress, following)});
    if (is_new) work += texts_.back().tokens->size();
  }
}

// Allows the tokens that the recognizer can read, and before which a fitting number of characters came.
void Matcher::walk(const TokenTree& tree, const Lengths& characters) {
  const auto is_settled = [&](const TokenTree::Token& token) {
    return is_allowed(mask_, token.id) || !characters.allows(token.characters);
  };
  uint32_t depth = 0;
  for (uint32_t index = 0; index < tree.size();) {
    const TokenTree::Node& node = tree[index];
    for (; depth > node.depth; --depth) recognizer_.pop();
    const auto has_news = [&] {
      const auto tokens = tree.tokens_under(index);
      return !std::all_of(tokens.begin(), tokens.end(), is_settled);
    };
    if (!recognizer_.next_bytes().has(node.byte) || !has_news() || !recognizer_.push_byte(node.byte)) {
      index = node.end;
      continue;
    }
    ++depth;
    for (const TokenTree::Token& token : tree.tokens_at(index++)) {
      if (characters.allows(token.characters)) allow(mask_, token.id);
    }
  }
  for (; depth > 0; --depth) recognizer_.pop();
}

bool Matcher::advance(int32_t id) {
  const bool stops = std::find(stop_ids_.begin(), stop_ids_.end(), id) != stop_ids_.end();
  if (id < 0) return false;
  if (!recognizer_.push_token(id)) {
    if (stops) return accepts();
    const Tokenizer& tokenizer = grammar_->vocabulary->tokenizer();
    const std::string_view bytes = tokenizer.bytes(id);
    if (bytes.empty() || tokenizer.is_special(id) ||
        std::binary_search(grammar_->markers.begin(), grammar_->markers.end(), id))
      return false;
    for (size_t taken = 0; taken < bytes.size(); ++taken) {
      if (recognizer_.push_byte(bytes[taken])) continue;
      for (; taken > 0; --taken) recognizer_.pop();
      return false;
    }
  }
  recognizer_.commit();
  return true;
}

bool Matcher::is_finished() { return accepts() && !waits_for_token() && probe().empty(); }

std::string Matcher::forced_bytes(size_t most) {
  std::string forced;
  while (forced.size() < most && !accepts() && !waits_for_token()) {
    const std::string bytes = probe();
    if (bytes.size() != 1) break;
    recognizer_.push_byte(bytes[0]);
    forced += bytes;
  }
  for (size_t level = 0; level < forced.size(); ++level) recognizer_.pop();
  return forced;
}

bool Matcher::waits_for_token() const {
  const auto items = recognizer_.items();
  return std::any_of(items.begin(), items.end(), [](const auto& item) { return item.edge->token >= 0; });
}

std::string Matcher::probe() {
  std::string bytes;
  for (int byte = 0; byte < 256 && bytes.size() < 2; ++byte) {
    if (!recognizer_.push_byte(static_cast<uint8_t>(byte))) continue;
    recognizer_.pop();
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

}  // namespace isotone::grammar
