// Builds a tokenizer from tokenizer.json.
#include <algorithm>
#include <map>

#include "base/fail.h"
#include "base/saved_text.h"
#include "text/tokenizer/json_scanner.h"
#include "text/tokenizer/json_stages.h"
#include "text/tokenizer/state.h"

namespace isotone {
namespace {

std::string_view type_of(const JsonField& model) {
  // The oldest files name no type, and only WordPiece has this limit among them.
  return model["type"].string_or(model["max_input_chars_per_word"].is_null() ? "BPE" : "WordPiece");
}

void check_model(const JsonField& model) {
  const std::string_view type = type_of(model);
  if (type != "BPE" && type != "WordPiece") {
    fail("{} is {:?}, and only BPE and WordPiece are supported", model["type"].name(), type);
  }
  if (!model["vocab"].is_null()) model["vocab"].must_be("an object of tokens and ids");
  if (type == "WordPiece") return;
  if (!model["merges"].is_null()) model["merges"].must_be("an array");
  if (model["dropout"].number_or(0) != 0) model["dropout"].unsupported();
  for (const std::string_view affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!model[affix].string_or("").empty()) model[affix].unsupported();
  }
}

BpeModel read_model(const JsonField& field, const ScannedTokenizer& scanned, const Vocabulary& vocabulary) {
  BpeModel model{.merges = MergeTable(vocabulary),
                 .ignore_merges = field["ignore_merges"].boolean_or(false),
                 .byte_fallback = field["byte_fallback"].boolean_or(false),
                 .unknown_id = vocabulary.find(field["unk_token"].string_or("")),
                 .fuse_unknown = field["fuse_unk"].boolean_or(false)};
  for (const auto& [left, right] : scanned.merges) {
    if (model.merges.add(vocabulary, left, right)) continue;
    fail("{} joins {:?} and {:?}, but model.vocab lacks the result; download the file again",
         field["merges"].name(), left.substr(0, 80), right.substr(0, 80));
  }
  return model;
}

WordPieceOptions read_word_piece(const JsonField& field, const Vocabulary& vocabulary) {
  return {.continuation = std::string(field["continuing_subword_prefix"].string_or("##")),
          .unknown_id = vocabulary.find(field["unk_token"].string_or("[UNK]")),
          .longest_word = field["max_input_chars_per_word"].number_or(100)};
}

bool is_normalized(const JsonField& added_token) {
  return added_token["normalized"].boolean_or(!added_token["special"].boolean_or(false));
}

Vocabulary read_vocabulary(ScannedTokenizer& scanned, std::span<const JsonField> added,
                           const Normalizer& normalizer, const TokenDecoder& decoder) {
  std::vector<std::string_view> tokens = std::move(scanned.tokens);
  // Such a token decodes to the text that it matches, a prepended space included.
  std::map<int32_t, std::string> normalized;
  for (const JsonField& token : added) {
    const int32_t id = token["id"].id_under(scanned.id_limit);
    if (id >= std::ssize(tokens)) tokens.resize(id + 1);
    tokens[id] = token["content"].string();
    if (is_normalized(token)) normalized[id] = normalizer.apply(tokens[id]);
  }
  return {tokens, [&](std::string& bytes, int32_t id) {
            const auto found = normalized.find(id);
            decoder.append(bytes, found == normalized.end() ? tokens[id] : found->second);
          }};
}

void read_added_tokens(std::span<const JsonField> added, std::string_view source, Tokenizer::State& state) {
  std::vector<AddedToken> raw;
  std::vector<AddedToken> normalized;
  for (const JsonField& field : added) {
    AddedToken token{.text = std::string(field["content"].string()),
                     .id = field["id"].id_under(kMaxVocabularySize),
                     .special = field["special"].boolean_or(false),
                     .single_word = field["single_word"].boolean_or(false),
                     .strip_left = field["lstrip"].boolean_or(false),
                     .strip_right = field["rstrip"].boolean_or(false)};
    if (token.special) state.vocabulary.mark_special(token.id);
    if (is_normalized(field)) token.text = state.normalizer.apply(token.text);
    (is_normalized(field) ? normalized : raw).push_back(std::move(token));
  }
  state.raw_tokens = AddedTokens(std::move(raw), source);
  state.normalized_tokens = AddedTokens(std::move(normalized), source);
}

void read_template(const JsonField& step, Tokenizer::State& state) {
  std::vector<int32_t> before;
  std::vector<int32_t>* side = &before;
  for (const JsonField& item : step["single"].items()) {
    if (item["SpecialToken"].is_null()) {
      side = &state.suffix_ids;
      continue;
    }
    for (const JsonField& id : step["special_tokens"][item["SpecialToken"]["id"].string()]["ids"].items()) {
      side->push_back(id.id_under(state.vocabulary.size()));
    }
    if (side->size() > kMaxTokenizerSteps)
      step["single"].must_be(fmt::format("at most {} parts", kMaxTokenizerSteps));
  }
  state.prefix_ids.insert(state.prefix_ids.begin(), before.begin(), before.end());
}

std::vector<PairPart> read_pair_template(const JsonField& step, int32_t vocabulary) {
  using Kind = PairPart::Kind;
  constexpr int32_t kMostSegments = 1 << 16;
  std::vector<PairPart> parts;
  for (const JsonField& item : step["pair"].items()) {
    const bool is_text = item["SpecialToken"].is_null();
    const JsonField part = item[is_text ? "Sequence" : "SpecialToken"];
    const int32_t segment = part["type_id"].is_null() ? 0 : part["type_id"].id_under(kMostSegments);
    if (is_text) {
      parts.push_back({part["id"].string() == "A" ? Kind::first_text : Kind::second_text, 0, segment});
    } else {
      for (const JsonField& id : step["special_tokens"][part["id"].string()]["ids"].items()) {
        parts.push_back({Kind::token, id.id_under(vocabulary), segment});
      }
    }
    if (parts.size() > kMaxTokenizerSteps) {
      step["pair"].must_be(fmt::format("at most {} parts", kMaxTokenizerSteps));
    }
  }
  return parts;
}

// With `segmented` the second text has a token type of its own, and otherwise a second separator.
std::vector<PairPart> separated_pair(int32_t start, int32_t separator, bool segmented) {
  using Kind = PairPart::Kind;
  const int32_t second = segmented ? 1 : 0;
  std::vector<PairPart> parts{{Kind::token, start}, {Kind::first_text}, {Kind::token, separator}};
  if (!segmented) parts.push_back({Kind::token, separator});
  parts.push_back({Kind::second_text, 0, second});
  parts.push_back({Kind::token, separator, second});
  return parts;
}

void read_post_processor(const JsonField& field, Tokenizer::State& state) {
  const auto id_of = [&](const JsonField& pair) {
    const std::vector<JsonField> items = pair.items();
    if (items.size() != 2) pair.must_be("a token and its id");
    return items[1].id_under(state.vocabulary.size());
  };
  for (const JsonField& step : field.steps("processors")) {
    const std::string_view type = step["type"].string();
    if (type == "TemplateProcessing") {
      read_template(step, state);
      state.pair = read_pair_template(step, state.vocabulary.size());
    } else if (type == "RobertaProcessing" || type == "BertProcessing") {
      state.prefix_ids.insert(state.prefix_ids.begin(), id_of(step["cls"]));
      state.suffix_ids.push_back(id_of(step["sep"]));
      state.pair = separated_pair(id_of(step["cls"]), id_of(step["sep"]), type == "BertProcessing");
    } else if (type != "ByteLevel") {  // which moves only offsets
      step["type"].unsupported();
    }
  }
}

void force_space_prefix(bool wanted, Tokenizer::State& state) {
  const auto is_prepend = [](const auto& step) { return std::holds_alternative<Normalizer::Prepend>(step); };
  const auto is_prefix = [](const auto& step) { return std::holds_alternative<PreTokenizer::Prefix>(step); };
  auto& normalizing = state.normalizer.steps;
  auto& splitting = state.pre_tokenizer.steps;
  if (!wanted) {
    std::erase_if(normalizing, is_prepend);
    std::erase_if(splitting, is_prefix);
  } else if (std::none_of(normalizing.begin(), normalizing.end(), is_prepend) &&
             std::none_of(splitting.begin(), splitting.end(), is_prefix)) {
    const std::string space = state.normalizer.apply(" ", {.start = false, .end = false});
    splitting.insert(splitting.begin(), PreTokenizer::Prefix{space, /*only_at_start=*/true});
  }
  state.drops_leading_space = wanted;
}

}  // namespace

Tokenizer Tokenizer::from_json(std::string_view text, std::string_view source,
                               const TokenizerOptions& options) {
  // A file that starts with its brace has no byte-order mark, and need not be copied.
  const bool plain = text.starts_with('{') && is_eight_bit_text(text);
  const std::string decoded = plain ? "" : decode_saved_text(text, source);
  ScannedTokenizer scanned = scan_tokenizer_json(plain ? text : decoded, source);
  const JsonField file(scanned.rest, source);
  check_model(file["model"]);
  if (scanned.tokens.empty()) file["model"]["vocab"].must_be("an object of tokens and ids");

  const std::vector<JsonField> added = file["added_tokens"].items();
  const TokenDecoder decoder = read_decoder(file["decoder"]);

  auto state = std::make_shared<State>();
  state->drops_leading_space = decoder.drops_leading_space;
  state->normalizer = read_normalizer(file["normalizer"]);
  state->pre_tokenizer = read_pre_tokenizer(file["pre_tokenizer"]);
  if (options.add_space_prefix) force_space_prefix(*options.add_space_prefix, *state);
  state->vocabulary = read_vocabulary(scanned, added, state->normalizer, decoder);
  if (type_of(file["model"]) == "WordPiece") {
    state->word_piece.emplace(read_word_piece(file["model"], state->vocabulary), state->vocabulary, source);
  } else {
    state->model = read_model(file["model"], scanned, state->vocabulary);
  }
  if (state->model.byte_fallback && !state->model.ignore_merges) {
    state->pre_tokenizer.cut_at_space_marks(state->vocabulary, source);
  }
  read_added_tokens(added, source, *state);
  read_post_processor(file["post_processor"], *state);
  return Tokenizer(std::move(state));
}

}  // namespace isotone
