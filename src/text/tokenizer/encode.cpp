// Takes a text through the stages of Tokenizer::State.
#include <algorithm>

#include "text/tokenizer/state.h"
#include "text/tokenizer/utf8.h"

namespace isotone {
namespace {

struct MarkedText {
  std::string text;
  std::vector<TextRange> literal;
};

std::string_view part_of(std::string_view text, TextRange range) {
  return text.substr(range.begin, range.end - range.begin);
}

// The pieces of the `literal` ranges that fall inside `part`, counted from its start.
std::vector<TextRange> clip(std::span<const TextRange> literal, TextRange part) {
  std::vector<TextRange> inside;
  auto range = std::partition_point(literal.begin(), literal.end(),
                                    [&](TextRange candidate) { return candidate.end <= part.begin; });
  for (size_t done = part.begin; range != literal.end() && range->begin < part.end; ++range) {
    const size_t begin = std::max(range->begin, done);
    const size_t end = std::min(range->end, part.end);
    if (begin >= end) continue;
    inside.push_back({begin - part.begin, end - part.begin});
    done = end;
  }
  return inside;
}

// Rewrites the literal parts and those between them one by one, to learn where they end up.
template <class Rewrite>
MarkedText rewrite_in_parts(std::string_view text, std::span<const TextRange> literal,
                            const Rewrite& rewrite) {
  MarkedText result;
  size_t done = 0;
  const auto advance_to = [&](size_t end) {
    if (end > done) result.text += rewrite(TextRange{done, end});
    done = end;
    return result.text.size();
  };
  for (const TextRange range : literal) {
    const size_t begin = advance_to(range.begin);
    result.literal.push_back({begin, advance_to(range.end)});
  }
  advance_to(text.size());
  return result;
}

std::string repair(std::string_view bytes) {
  std::string text;
  if (!append_repaired(text, bytes).empty()) text += kReplacementCharacter;
  return text;
}

class Encoder {
 public:
  Encoder(const Tokenizer::State& state, std::span<const TextRange> literal)
      : state_(state),
        literal_(literal),
        bpe_(state.vocabulary, state.model, /*makes_special=*/literal.empty()) {}

  std::vector<int32_t> run(std::string_view text) {
    around_tokens(state_.raw_tokens, text, literal_, [&](TextRange part) {
      encode_between_raw_tokens(part_of(text, part), clip(literal_, part), part.begin == 0);
    });
    return std::move(ids_);
  }

 private:
  template <class OnText>
  void around_tokens(const AddedTokens& tokens, std::string_view text, std::span<const TextRange> literal,
                     const OnText& on_text) {
    size_t done = 0;
    for (const AddedTokens::Match& match : tokens.find_all(text, literal)) {
      if (done < match.range.begin) on_text(TextRange{done, match.range.begin});
      ids_.push_back(match.id);
      done = match.range.end;
    }
    if (done < text.size()) on_text(TextRange{done, text.size()});
  }

  void encode_between_raw_tokens(std::string_view raw, std::span<const TextRange> literal, bool at_start) {
    const MarkedText normal = normalize(raw, literal);
    around_tokens(state_.normalized_tokens, normal.text, normal.literal, [&](TextRange part) {
      state_.pre_tokenizer.split(part_of(normal.text, part), at_start && part.begin == 0,
                                 [&](std::string_view word) { encode_word(word); });
    });
  }

  void encode_word(std::string_view word) {
    if (state_.word_piece) {
      state_.word_piece->encode(word, state_.vocabulary, /*makes_special=*/literal_.empty(), ids_);
    } else {
      bpe_.encode(word, ids_);
    }
  }

  MarkedText normalize(std::string_view raw, std::span<const TextRange> literal) const {
    std::string whole = state_.normalizer.apply(raw);
    if (literal.empty() || !state_.normalized_tokens.has_special()) return {std::move(whole), {}};
    MarkedText joined = rewrite_in_parts(raw, literal, [&](TextRange part) {
      const std::string_view text = part_of(raw, part);
      return is_valid_utf8(text) ? state_.normalizer.apply(text, {part.begin == 0, part.end == raw.size()})
                                 : std::string(text);
    });
    if (joined.text == whole) return joined;
    // Normalisation crossed the edge of a range, so nothing here is known not to be literal.
    const size_t size = whole.size();
    return {std::move(whole), {{0, size}}};
  }

  const Tokenizer::State& state_;
  std::span<const TextRange> literal_;
  BpeEncoder bpe_;
  std::vector<int32_t> ids_;
};

}  // namespace

std::vector<int32_t> Tokenizer::encode(std::string_view text, std::span<const TextRange> literal) const {
  if (is_valid_utf8(text)) return Encoder(*state_, literal).run(text);
  const MarkedText valid = rewrite_in_parts(text, clip(literal, {0, text.size()}),
                                            [&](TextRange part) { return repair(part_of(text, part)); });
  return Encoder(*state_, valid.literal).run(valid.text);
}

}  // namespace isotone
