#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "model/text_settings.h"

namespace isotone {
namespace {

// For files too old to say whether they add a BOS token: those with one of these do.
bool is_always_added(std::string_view bos_token) {
  return bos_token == "<s>" || bos_token == "<bos>" || bos_token == "<|begin_of_text|>";
}

std::string_view text_or_empty(const Field& field) { return field ? field.text() : std::string_view(); }

GgufVocabulary read_vocabulary(const Field& metadata) {
  const Field tokens = metadata["tokenizer.ggml.tokens"];
  const Field scores = metadata["tokenizer.ggml.scores"];
  const Field types = metadata["tokenizer.ggml.token_type"];
  const auto merges = metadata["tokenizer.ggml.merges"].texts();
  GgufVocabulary vocabulary{
      .model = metadata["tokenizer.ggml.model"].text(),
      .pre = text_or_empty(metadata["tokenizer.ggml.pre"]),
      .tokens = {tokens.texts().begin(), tokens.texts().end()},
      .merges = {merges.begin(), merges.end()},
      .unknown_id = read_token_id(metadata["tokenizer.ggml.unknown_token_id"], std::ssize(tokens.texts()))};
  const auto normalizes = [&](std::string_view how, bool otherwise) {
    const Field field = metadata[fmt::format("tokenizer.ggml.normalizer.{}", how)];
    return field ? field.boolean() : otherwise;
  };
  vocabulary.nfc = normalizes("nfc", false);
  vocabulary.lowercase = normalizes("lowercase", true);
  vocabulary.strip_accents = normalizes("strip_accents", vocabulary.lowercase);
  for (const Field& list : {scores, types}) {
    if (list && list.numbers().size() != vocabulary.tokens.size()) {
      list.expected(fmt::format("one entry for each of the {} tokens", vocabulary.tokens.size()));
    }
  }
  for (const double score : scores.numbers()) {
    if (std::isnan(score)) scores.expected("a list without NaN");
    constexpr double kLargestScore = std::numeric_limits<float>::max();
    vocabulary.scores.push_back(static_cast<float>(std::clamp(score, -kLargestScore, kLargestScore)));
  }
  for (const double type : types.numbers()) {
    if (std::isnan(type) || std::abs(type) > 255) types.expected("a list of token types");
    vocabulary.token_types.push_back(static_cast<int32_t>(type));
  }
  return vocabulary;
}

void read_tokenizer(const Checkpoint& checkpoint, TokenizerOptions options, LoadedText& text) {
  const Field& metadata = checkpoint.metadata;
  const GgufVocabulary vocabulary = read_vocabulary(metadata);
  const Field space_prefix = metadata["tokenizer.ggml.add_space_prefix"];
  if (space_prefix && !options.add_space_prefix) options.add_space_prefix = space_prefix.boolean();
  try_tokenizer([&] { return Tokenizer::from_gguf(vocabulary, checkpoint.path, options); }, text);
  if (!text.tokenizer) return;
  if (vocabulary.model == "gpt2" && vocabulary.pre.empty()) {
    text.warnings.push_back(fmt::format(
        "{}: has no tokenizer.ggml.pre, so text may be split otherwise than in training; get a newer GGUF",
        checkpoint.path));
  }

  // SentencePiece has these unless the file names others.
  if (vocabulary.merges.empty()) {
    text.bos_id = text.tokenizer->find("<s>");
    text.eos_id = text.tokenizer->find("</s>");
  }
  if (vocabulary.unknown_id) text.special_tokens["unk_token"] = vocabulary.tokens[*vocabulary.unknown_id];
}

void read_chat_templates(const Field& metadata, LoadedText& text) {
  constexpr std::string_view kNamed = "tokenizer.chat_template.";
  for (const auto& [key, value] : metadata.members()) {
    if (key == "tokenizer.chat_template") text.chat_templates["default"] = value.text();
    if (key.starts_with(kNamed)) text.chat_templates[std::string(key.substr(kNamed.size()))] = value.text();
  }
}

}  // namespace

LoadedText read_gguf_text(const Checkpoint& checkpoint, const TokenizerOptions& options) {
  const Field& metadata = checkpoint.metadata;
  LoadedText text;
  if (metadata["tokenizer.ggml.tokens"].texts().empty()) {
    text.why_no_tokenizer =
        fmt::format("{}: has no vocabulary; give it token ids with --ids", checkpoint.path);
  } else {
    read_tokenizer(checkpoint, options, text);
  }
  read_chat_templates(metadata, text);

  const int64_t vocabulary = count_token_ids(
      text, metadata[fmt::format("{}.vocab_size", text_or_empty(metadata["general.architecture"]))]);
  const auto id = [&](std::string_view name) {
    return read_token_id(metadata[fmt::format("tokenizer.ggml.{}_token_id", name)], vocabulary);
  };
  if (const auto bos = id("bos")) text.bos_id = bos;
  if (const auto eos = id("eos")) text.eos_id = eos;
  text.pad_id = id("padding");
  for (const std::optional<int32_t> stop : {id("eot"), id("eom")}) {
    if (stop) text.stop_ids.push_back(*stop);
  }
  text.suppressed_ids = read_token_ids(metadata["tokenizer.ggml.suppress_tokens"], vocabulary);
  text.add_bos = text.tokenizer && text.bos_id && is_always_added(text.tokenizer->bytes(*text.bos_id));
  // WordPiece puts a text between two tokens that have other names.
  if (text.tokenizer && metadata["tokenizer.ggml.model"].text() == "bert") {
    if (!text.bos_id) text.bos_id = id("cls") ? id("cls") : text.tokenizer->find("[CLS]");
    text.eos_id = id("seperator") ? id("seperator") : text.tokenizer->find("[SEP]");
    text.add_bos = text.add_eos = true;
    return text;
  }
  if (const Field add = metadata["tokenizer.ggml.add_bos_token"]) text.add_bos = add.boolean();
  if (const Field add = metadata["tokenizer.ggml.add_eos_token"]) text.add_eos = add.boolean();
  // Early files of this vocabulary deny the BOS that its models need, and give <eos> a word's type.
  if (text.tokenizer && metadata["tokenizer.ggml.model"].text() == "gemma4") {
    text.add_bos = true;
    if (const auto eos = text.tokenizer->find("<eos>")) text.stop_ids.push_back(*eos);
  }

  text.sampling = read_sampling({.temperature = metadata["general.sampling.temp"],
                                 .top_k = metadata["general.sampling.top_k"],
                                 .top_p = metadata["general.sampling.top_p"],
                                 .min_p = metadata["general.sampling.min_p"],
                                 .repetition_penalty = metadata["general.sampling.penalty_repeat"],
                                 .repetition_window = metadata["general.sampling.penalty_last_n"]});
  return text;
}

}  // namespace isotone
