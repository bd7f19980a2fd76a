#include "text/tokenizer/json_stages.h"

#include "text/tokenizer/unicode_tables.h"
#include "text/tokenizer/word_piece_stages.h"

namespace isotone {
namespace {

using Behavior = PreTokenizer::Behavior;
using Split = PreTokenizer::Split;

Pattern read_pattern(const JsonField& field) {
  const JsonField literal = field["String"];
  return literal.is_null() ? Pattern(field["Regex"].string(), field.name())
                           : Pattern::literal(literal.string(), field.name());
}

Normalizer::Step read_normalizer_step(const JsonField& step) {
  const std::string_view type = step["type"].string();
  if (type == "NFC" || type == "NFKC" || type == "NFD" || type == "NFKD") {
    return Normalizer::UnicodeForm{.compatibility = type[2] == 'K', .composed = type.back() == 'C'};
  }
  if (type == "Lowercase") return Normalizer::Lowercase{};
  if (type == "Prepend") return Normalizer::Prepend{std::string(step["prepend"].string())};
  if (type == "Replace") {
    return Normalizer::Replace{read_pattern(step["pattern"]), std::string(step["content"].string())};
  }
  if (type == "Strip") {
    return Normalizer::Strip{step["strip_left"].boolean_or(true), step["strip_right"].boolean_or(true)};
  }
  step["type"].unsupported();
}

WordCleaning read_word_cleaning(const JsonField& step) {
  const bool lowercase = step["lowercase"].boolean_or(true);
  return {.clean = step["clean_text"].boolean_or(true),
          .separate_ideographs = step["handle_chinese_chars"].boolean_or(true),
          .strip_accents = step["strip_accents"].boolean_or(lowercase),
          .lowercase = lowercase};
}

Behavior read_behavior(const JsonField& field) {
  const std::string_view name = field.string_or("Isolated");
  if (name == "Isolated") return Behavior::isolated;
  if (name == "Removed") return Behavior::removed;
  if (name == "MergedWithPrevious") return Behavior::merged_with_previous;
  if (name == "MergedWithNext") return Behavior::merged_with_next;
  if (name == "Contiguous") return Behavior::contiguous;
  field.unsupported();
}

Split read_split(const JsonField& step) {
  const std::string_view type = step["type"].string();
  if (type == "Split") {
    return {read_pattern(step["pattern"]), read_behavior(step["behavior"]), step["invert"].boolean_or(false)};
  }
  if (type == "Digits") {
    return {Pattern(step["individual_digits"].boolean_or(false) ? R"(\p{N})" : R"(\p{N}+)", step.name())};
  }
  if (type == "Punctuation") {
    return {Pattern(kPunctuation, step.name()), read_behavior(step["behavior"])};
  }
  if (type == "Whitespace") {
    return {Pattern(R"([\w\u200C\u200D]+|[^\w\u200C\u200D\s]+)", step.name()), Behavior::removed, true};
  }
  if (type == "WhitespaceSplit") return {Pattern(R"(\s+)", step.name()), Behavior::removed};
  if (type == "CharDelimiterSplit") {
    return {Pattern::literal(step["delimiter"].string(), step.name()), Behavior::removed};
  }
  step["type"].unsupported();
}

// Older files say add_prefix_space where newer ones give a scheme.
std::string_view read_prepend_scheme(const JsonField& metaspace) {
  if (!metaspace["add_prefix_space"].boolean_or(true)) return "never";
  const JsonField field = metaspace["prepend_scheme"];
  const std::string_view scheme = field.string_or("always");
  if (scheme != "always" && scheme != "first" && scheme != "never") field.unsupported();
  return scheme;
}

void add_metaspace(const JsonField& step, std::vector<PreTokenizer::Step>& steps) {
  const std::string mark(step["replacement"].string());
  const std::string_view scheme = read_prepend_scheme(step);
  steps.emplace_back(PreTokenizer::MarkSpaces{mark});
  if (scheme != "never") steps.emplace_back(PreTokenizer::Prefix{mark, scheme == "first"});
  if (step["split"].boolean_or(true)) {
    steps.emplace_back(Split{Pattern::literal(mark, step.name()), Behavior::merged_with_next});
  }
}

void add_byte_level(const JsonField& step, std::vector<PreTokenizer::Step>& steps) {
  if (step["add_prefix_space"].boolean_or(true)) steps.emplace_back(PreTokenizer::Prefix{" "});
  if (step["use_regex"].boolean_or(true)) steps.emplace_back(Split{Pattern(kByteLevelWords, step.name())});
  steps.emplace_back(PreTokenizer::ToByteAlphabet{});
}

bool read_strip(const JsonField& step) {
  if (step["content"].string() != " ") step["content"].unsupported();
  if (step["stop"].number_or(0) != 0) step["stop"].unsupported();
  const double start = step["start"].number_or(0);
  if (start != 0 && start != 1) step["start"].unsupported();
  return start == 1;
}

}  // namespace

Normalizer read_normalizer(const JsonField& field) {
  Normalizer normalizer;
  for (const JsonField& step : field.steps("normalizers")) {
    if (step["type"].string() == "BertNormalizer") {
      add_word_cleaning(read_word_cleaning(step), step.name(), normalizer);
    } else {
      normalizer.steps.push_back(read_normalizer_step(step));
    }
  }
  return normalizer;
}

PreTokenizer read_pre_tokenizer(const JsonField& field) {
  PreTokenizer pre_tokenizer;
  for (const JsonField& step : field.steps("pretokenizers")) {
    const std::string_view type = step["type"].string();
    if (type == "ByteLevel") {
      add_byte_level(step, pre_tokenizer.steps);
    } else if (type == "Metaspace") {
      add_metaspace(step, pre_tokenizer.steps);
    } else if (type == "BertPreTokenizer") {
      add_word_splits(step.name(), pre_tokenizer);
    } else {
      pre_tokenizer.steps.emplace_back(read_split(step));
    }
  }
  return pre_tokenizer;
}

TokenDecoder read_decoder(const JsonField& field) {
  TokenDecoder decoder;
  decoder.separate_with_spaces = decoder.drops_leading_space = field.is_null();
  bool fused = false;  // later steps see one text instead of tokens
  for (const JsonField& step : field.steps("decoders")) {
    const std::string_view type = step["type"].string();
    if (type == "ByteLevel") {
      decoder.byte_alphabet = fused = true;
    } else if (type == "ByteFallback") {
      decoder.byte_fallback = true;
    } else if (type == "Fuse") {
      fused = true;
    } else if (type == "Replace") {
      decoder.replacements.push_back(
          {std::string(step["pattern"]["String"].string()), std::string(step["content"].string())});
    } else if (type == "Metaspace") {
      decoder.replacements.push_back({std::string(step["replacement"].string()), " "});
      decoder.drops_leading_space = read_prepend_scheme(step) != "never";
    } else if (type == "WordPiece") {
      add_word_joining(step["prefix"].string_or("##"), step["cleanup"].boolean_or(true), decoder);
    } else if (type == "Strip" && fused) {
      decoder.drops_leading_space = read_strip(step);
    } else {
      step["type"].unsupported();
    }
  }
  return decoder;
}

}  // namespace isotone
