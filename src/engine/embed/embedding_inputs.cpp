#include "engine/embed/embedding_inputs.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "engine/reply/prompts.h"
#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/utf8.h"

namespace isotone {
namespace {

Tokenizer tokenizer_of(const LoadedText& text) {
  if (!text.tokenizer) fail("{}", text.why_no_tokenizer.substr(0, text.why_no_tokenizer.find("; give it")));
  return *text.tokenizer;
}

// The tokenizer's own frame if it has one, and otherwise the model's one token.
std::vector<int32_t> frame(bool wanted, std::span<const int32_t> own, std::optional<int32_t> id) {
  if (!wanted || !id) return {};
  return own.empty() ? std::vector{*id} : std::vector(own.begin(), own.end());
}

std::string describe(std::string_view kind, size_t index, std::string_view text) {
  constexpr size_t kShown = 32;
  std::string start;
  append_repaired(start, text.substr(0, kShown));
  return fmt::format("{} {} (\"{}{}\")", kind, index + 1, printable(start),
                     text.size() > kShown ? "..." : "");
}

// The longer loses tokens until the two fit or are level, and then both do.
void cut_longest_first(std::vector<int32_t>& first, std::vector<int32_t>& second, size_t room) {
  std::vector<int32_t>& shorter = first.size() > second.size() ? second : first;
  std::vector<int32_t>& longer = first.size() > second.size() ? first : second;
  shorter.resize(std::min(shorter.size(), room / 2));
  longer.resize(room - shorter.size());
}

}  // namespace

EmbeddingInputs::EmbeddingInputs(const LoadedText& text, const EmbeddingSettings& model,
                                 const Settings& settings, InputLimits limits, Warn warn)
    : tokenizer_(tokenizer_of(text)),
      model_(model),
      limits_(limits),
      warn_(std::move(warn)),
      before_(frame(settings.add_bos.value_or(text.add_bos), tokenizer_.prefix_ids(), text.bos_id)),
      after_(frame(settings.add_eos.value_or(text.add_eos), tokenizer_.suffix_ids(), text.eos_id)) {}

std::vector<PooledText> EmbeddingInputs::texts(std::span<const std::string> texts,
                                               const EmbedOptions& options) const {
  const std::string prompt = choose_prompt(options);
  const size_t unpooled = model_.pools_prompt || prompt.empty() ? 0 : before_.size() + encode(prompt).size();
  const size_t added = before_.size() + after_.size();
  std::vector<PooledText> inputs;
  size_t cut = 0;
  for (const std::string& text : texts) {
    const std::string what = describe("text", inputs.size(), text);
    check_length(what, text, options);
    std::vector<int32_t> ids = encode(prompt + text);
    if (std::cmp_greater(ids.size() + added, limits_.context)) {
      check_cut(what, ids.size(), added, options);
      ids.resize(limits_.context - added);
      ids.shrink_to_fit();
      ++cut;
    }
    ids.insert(ids.begin(), before_.begin(), before_.end());
    ids.insert(ids.end(), after_.begin(), after_.end());
    if (ids.size() <= unpooled) fail("{} has no tokens to embed; leave it out", what);
    inputs.push_back({.tokens = {.ids = std::move(ids)}, .first_pooled = static_cast<int>(unpooled)});
    check_known(what, inputs.back().tokens);
  }
  report_cuts(cut, texts.size());
  return inputs;
}

std::vector<PooledText> EmbeddingInputs::tokens(std::span<const std::vector<int32_t>> texts,
                                                const EmbedOptions& options) const {
  if (!options.prompt_name.value_or("").empty()) fail_usage("a prompt cannot be put before token ids");
  std::vector<PooledText> inputs;
  size_t cut = 0;
  for (std::vector<int32_t> ids : texts) {
    const std::string what = fmt::format("text {}", inputs.size() + 1);
    if (ids.empty()) fail("{} has no tokens to embed; leave it out", what);
    for (const int32_t id : ids) {
      if (id < 0 || id >= limits_.vocabulary) {
        fail_usage("{} has token {}, but the model has only {}; give its own ids, or text", what, id,
                   limits_.vocabulary);
      }
    }
    if (std::cmp_greater(ids.size(), limits_.context)) {
      check_cut(what, ids.size(), 0, options);
      ids.resize(limits_.context);
      ++cut;
    }
    inputs.push_back({.tokens = {.ids = std::move(ids)}});
  }
  report_cuts(cut, texts.size());
  return inputs;
}

std::vector<PooledText> EmbeddingInputs::pairs(std::string_view query, std::span<const std::string> documents,
                                               const EmbedOptions& options) const {
  const std::vector<int32_t> query_ids = encode(choose_prompt(options).append(query));
  const size_t added = tokenizer_.join_pair({}, {}).ids.size();
  std::vector<PooledText> inputs;
  size_t cut = 0;
  for (const std::string& document : documents) {
    const std::string what = describe("the query with document", inputs.size(), document);
    check_length(what, document, options);
    std::vector<int32_t> first = query_ids;
    std::vector<int32_t> second = encode(document);
    if (std::cmp_greater(first.size() + second.size() + added, limits_.context)) {
      check_cut(what, first.size() + second.size(), added, options);
      cut_longest_first(first, second, limits_.context - added);
      ++cut;
    }
    inputs.push_back({.tokens = tokenizer_.join_pair(first, second)});
    if (inputs.back().tokens.ids.empty()) fail("{} has no tokens to score; leave it out", what);
    check_known(what, inputs.back().tokens);
  }
  report_cuts(cut, documents.size());
  return inputs;
}

std::string EmbeddingInputs::choose_prompt(const EmbedOptions& options) const {
  if (!options.prompt_name) return model_.default_prompt;
  if (options.prompt_name->empty()) return {};
  const auto found = model_.prompts.find(*options.prompt_name);
  if (found != model_.prompts.end()) return found->second;
  std::string names;
  for (const auto& prompt : model_.prompts) names += (names.empty() ? "" : ", ") + printable(prompt.first);
  fail_usage("the model has no prompt named \"{}\"; {}", printable(*options.prompt_name),
             names.empty() ? "it has none, so put the prompt in the text" : "it has " + names);
}

std::vector<int32_t> EmbeddingInputs::encode(std::string_view text) const {
  if (!model_.lowercase) return tokenizer_.encode(text);
  return tokenizer_.encode(Normalizer{{Normalizer::Lowercase{}}}.apply(text));
}

void EmbeddingInputs::check_length(const std::string& what, std::string_view text,
                                   const EmbedOptions& options) const {
  // Capitals that are yet to be lowered may take more tokens.
  if (options.truncate || model_.lowercase || !is_far_longer(tokenizer_, text, limits_.context)) return;
  throw Error(
      fmt::format("{} has far more tokens than the context of {}; split it, or cut it with --truncate", what,
                  limits_.context),
      Error::Kind::too_long);
}

void EmbeddingInputs::check_cut(const std::string& what, size_t tokens, size_t added,
                                const EmbedOptions& options) const {
  const bool has_room = std::cmp_less(added, limits_.context);
  if (options.truncate && has_room) return;
  throw Error(
      fmt::format("{} has {} tokens, but the context is {}; {}", what, tokens + added, limits_.context,
                  has_room ? "split it, or cut it with --truncate" : "raise --context"),
      Error::Kind::too_long);
}

void EmbeddingInputs::check_known(const std::string& what, const SegmentedIds& tokens) const {
  const auto check = [&](std::span<const int32_t> values, int limit, std::string_view kind) {
    const auto largest = std::max_element(values.begin(), values.end());
    if (largest == values.end() || *largest < limit) return;
    fail("{} has {} {}, but the model has only {}; check that the tokenizer belongs to the model", what, kind,
         *largest, limit);
  };
  check(tokens.ids, limits_.vocabulary, "token");
  if (limits_.segments > 0) check(tokens.segments, limits_.segments, "token type");
}

void EmbeddingInputs::report_cuts(size_t cut, size_t total) const {
  if (cut > 0) warn_(fmt::format("cut {} of {} texts to {} tokens", cut, total, limits_.context));
}

}  // namespace isotone
