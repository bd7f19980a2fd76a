#include "text/tokenizer.h"

#include "base/fail.h"
#include "text/stream_decoder.h"
#include "text/tokenizer/state.h"

namespace isotone {

Tokenizer::Tokenizer(std::shared_ptr<const State> state) : state_(std::move(state)) {}

std::string Tokenizer::decode(std::span<const int32_t> ids) const {
  StreamDecoder decoder(*this, /*starts_text=*/true);
  std::string text;
  for (const int32_t id : ids) {
    if (id < 0 || id >= size())
      fail("token {} is outside the vocabulary, whose ids are 0 to {}", id, size() - 1);
    text += decoder.push(id);
  }
  return text + decoder.finish();
}

int32_t Tokenizer::size() const { return state_->vocabulary.size(); }

std::optional<int32_t> Tokenizer::find(std::string_view token) const {
  const int32_t id = state_->vocabulary.find(token);
  return id == kNoToken ? std::nullopt : std::optional(id);
}

std::string_view Tokenizer::bytes(int32_t id) const {
  return id >= 0 && id < size() ? state_->vocabulary.bytes(id) : std::string_view();
}

bool Tokenizer::is_special(int32_t id) const {
  return id >= 0 && id < size() && state_->vocabulary.is_special(id);
}

bool Tokenizer::drops_leading_space() const { return state_->drops_leading_space; }

std::span<const int32_t> Tokenizer::prefix_ids() const { return state_->prefix_ids; }

std::span<const int32_t> Tokenizer::suffix_ids() const { return state_->suffix_ids; }

SegmentedIds Tokenizer::join_pair(std::span<const int32_t> first, std::span<const int32_t> second) const {
  SegmentedIds joined;
  const auto append = [&](std::span<const int32_t> ids, int32_t segment) {
    joined.ids.insert(joined.ids.end(), ids.begin(), ids.end());
    joined.segments.resize(joined.ids.size(), segment);
  };
  if (state_->pair.empty()) {
    append(first, 0);
    append(second, 1);
  }
  for (const PairPart& part : state_->pair) {
    const std::span<const int32_t> text = part.kind == PairPart::Kind::first_text ? first : second;
    append(part.kind == PairPart::Kind::token ? std::span(&part.id, 1) : text, part.segment);
  }
  return joined;
}

}  // namespace isotone
