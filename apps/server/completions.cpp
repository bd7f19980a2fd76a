// POST /v1/completions
#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "server/choices_writer.h"
#include "server/logprobs.h"
#include "server/request_limits.h"
#include "server/routes.h"

namespace isotone::server {
namespace {

size_t count_characters(std::string_view text) {
  return std::count_if(text.begin(), text.end(), [](char byte) { return (byte & 0xc0) != 0x80; });
}

class CompletionWriter : public ChoicesWriter {
 public:
  // `texts` has each prompt's, where that is needed and known.
  CompletionWriter(Call& call, const Generation& generation, std::vector<std::string> texts, bool echo)
      : ChoicesWriter(call, generation, "cmpl-", "text_completion"), texts_(std::move(texts)), echo_(echo) {
    for (const std::string& text : texts_)
      offsets_.insert(offsets_.end(), generation.choices, count_characters(text));
  }

  void start(int) override {
    if (!in_pieces()) return;
    for (int index = 0; index < std::ssize(offsets_); ++index) {
      send_chunk(index, choice(index, echoed(index), {}, {}), {});
    }
  }

  void piece(int index, const Delta& delta, std::span<const ScoredToken> tokens) override {
    if (in_pieces()) return send_chunk(index, choice(index, delta.text, {}, tokens), tokens);
    gather(index, tokens);
  }

  void done(int index, const Reply& reply, std::span<const ScoredToken> tokens) override {
    const std::vector<ScoredToken> rest = std::move(gather(index, tokens));
    const std::string text = in_pieces() ? "" : std::string(echoed(index)) + reply.text;
    end_choice(index, choice(index, text, reply.prompt, rest), rest, reply);
  }

 private:
  // A prompt's scores must come first, but are known only with the reply, so then a choice is one chunk.
  bool in_pieces() const { return generation().stream && !generation().options.score_prompt; }

  std::string_view echoed(int index) const {
    return echo_ ? texts_[index / generation().choices] : std::string_view();
  }

  JsonText choice(int index, std::string_view text, std::span<const ScoredToken> prompt,
                  std::span<const ScoredToken> tokens) {
    if (!generation().options.logprobs) return object({{"text", text}, {"logprobs", nullptr}});
    LogprobColumns columns;
    add_prompt(columns, prompt, echoed(index));
    for (const ScoredToken& token : tokens) {
      columns.add(model(), token, offsets_[index], /*scored=*/true);
      offsets_[index] += count_characters(bytes_of(model(), token.id));
    }
    return object({{"text", text}, {"logprobs", columns.json()}});
  }

  void add_prompt(LogprobColumns& columns, std::span<const ScoredToken> prompt, std::string_view text) const {
    size_t offset = 0;
    for (const ScoredToken& token : prompt) {
      columns.add(model(), token, offset, /*scored=*/&token != prompt.data());
      // The text has neither a BOS nor a space that the tokenizer added.
      std::string bytes = bytes_of(model(), token.id);
      if (!text.starts_with(bytes) && bytes.starts_with(' ')) bytes.erase(0, 1);
      if (!text.starts_with(bytes)) continue;
      text.remove_prefix(bytes.size());
      offset += count_characters(bytes);
    }
  }

  std::vector<std::string> texts_;
  bool echo_;
  std::vector<size_t> offsets_;  // of each reply's next token, in characters from the start of its prompt
};

}  // namespace

void completions(Call& call) {
  const Field body = call.body();
  const Model& model = call.generator().model;
  Generation generation = read_choices(call);
  GenerateOptions& options = generation.options;
  const bool echo = body["echo"].flag().value_or(false);
  const Field logprobs = body["logprobs"];
  options.top = logprobs.is_flag() ? 0 : logprobs.integer(0, kMaxTopLogprobs).value_or(0);
  options.logprobs = logprobs.is_flag() ? *logprobs.flag() : static_cast<bool>(logprobs);
  options.score_prompt = echo && options.logprobs;
  body["suffix"].refuse("write the model's own tokens for filling in the middle into the prompt");
  if (body["best_of"].capped(1, kMaxChoices + 1).value_or(1) > generation.choices) {
    body["best_of"].refuse("use n with logprobs, and choose among the replies");
  }

  const std::vector<Field> prompts = body["prompt"].inputs(kMaxReplies);
  if (std::ssize(prompts) * generation.choices > kMaxReplies) {
    body["n"].reject(fmt::format("times the number of prompts must be at most {}", kMaxReplies));
  }
  std::vector<std::string> texts;
  for (const Field& prompt : prompts) {
    if (prompt.is_text()) model.check_length(prompt.text());
    generation.prompts.push_back(prompt.is_text() ? model.tokenize_prompt(prompt.text()) : prompt.ids());
    const bool decode = !prompt.is_text() && (echo || options.logprobs) && model.info().has_tokenizer;
    texts.push_back(decode             ? model.detokenize(generation.prompts.back())
                    : prompt.is_text() ? prompt.text()
                                       : "");
  }
  CompletionWriter writer(call, generation, std::move(texts), echo);
  generate(call, generation, writer);
}

}  // namespace isotone::server
