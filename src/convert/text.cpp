// The tokenizer, the chat templates and the model's own sampling settings, as GGUF's keys.
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "convert/parts.h"

namespace isotone::convert {
namespace {

std::string tokenizer_key(std::string_view name) { return "tokenizer.ggml." + std::string(name); }

void write_vocabulary(WrittenVocabulary vocabulary, Output& output) {
  output.set(tokenizer_key("model"), vocabulary.model);
  output.set(tokenizer_key("pre"), vocabulary.pre);
  output.set(tokenizer_key("tokens"), std::move(vocabulary.tokens));
  output.set(tokenizer_key("token_type"), std::move(vocabulary.token_types));
  if (vocabulary.unknown_id) output.set(tokenizer_key("unknown_token_id"), *vocabulary.unknown_id);
  if (vocabulary.nfc) output.set(tokenizer_key("normalizer.nfc"), true);
  if (vocabulary.model == "bert") {
    output.set(tokenizer_key("normalizer.lowercase"), vocabulary.lowercase);
    output.set(tokenizer_key("normalizer.strip_accents"), vocabulary.strip_accents);
    return;
  }
  output.set(tokenizer_key("add_space_prefix"), vocabulary.add_space_prefix);
  if (vocabulary.model == "llama") return output.set(tokenizer_key("scores"), std::move(vocabulary.scores));
  output.set(tokenizer_key("merges"), std::move(vocabulary.merges));
}

void write_special_ids(const LoadedText& text, int vocabulary, bool is_word_piece, Output& output) {
  const auto set_id = [&](std::string_view name, std::optional<int32_t> id) {
    if (id && *id < vocabulary) output.set(tokenizer_key(fmt::format("{}_token_id", name)), *id);
  };
  set_id("bos", text.bos_id);
  set_id("eos", text.eos_id);
  set_id("padding", text.pad_id);
  if (is_word_piece) set_id("seperator", text.eos_id);
  std::vector<int32_t> others = text.stop_ids;
  std::erase(others, text.eos_id.value_or(-1));
  if (!others.empty()) set_id("eot", others.back());
  if (others.size() > 1) set_id("eom", others[others.size() - 2]);
  output.set(tokenizer_key("add_bos_token"), text.add_bos);
  output.set(tokenizer_key("add_eos_token"), text.add_eos);
  if (!text.suppressed_ids.empty()) output.set(tokenizer_key("suppress_tokens"), text.suppressed_ids);
}

void write_sampling(const std::map<std::string, double>& sampling, Output& output) {
  constexpr auto kKeys = std::to_array<std::pair<const char*, std::string_view>>(
      {{"temperature", "temp"},
       {"topK", "top_k"},
       {"topP", "top_p"},
       {"minP", "min_p"},
       {"repetitionPenalty", "penalty_repeat"},
       {"repetitionPenaltyWindow", "penalty_last_n"}});
  for (const auto& [ours, theirs] : kKeys) {
    const auto found = sampling.find(ours);
    if (found == sampling.end()) continue;
    const bool whole = theirs == "top_k" || theirs == "penalty_last_n";
    output.set(
        fmt::format("general.sampling.{}", theirs),
        whole ? GgufValue(static_cast<int>(found->second)) : GgufValue(static_cast<float>(found->second)));
  }
}

}  // namespace

void write_text(const LoadedText& text, int vocabulary, const GgufFamily& family, const Warn& warn,
                Output& output) {
  bool is_word_piece = false;
  if (text.tokenizer) {
    WrittenVocabulary written = text.tokenizer->to_gguf(vocabulary, family.writes("merges"));
    if (!written.exact)
      warn("a GGUF cannot record all of this tokenizer's rules, so some texts will get other tokens");
    is_word_piece = written.model == "bert";
    write_vocabulary(std::move(written), output);
  } else {
    warn(fmt::format("the file will have no vocabulary: {}", text.why_no_tokenizer));
    output.set(tokenizer_key("model"), std::string("none"));
  }
  write_special_ids(text, vocabulary, is_word_piece, output);
  std::vector<std::string> named;
  for (const auto& [name, source] : text.chat_templates) {
    output.set(name == "default" ? "tokenizer.chat_template" : "tokenizer.chat_template." + name, source);
    if (name != "default") named.push_back(name);
  }
  if (!named.empty()) output.set("tokenizer.chat_templates", named);
  write_sampling(text.sampling, output);
}

}  // namespace isotone::convert
