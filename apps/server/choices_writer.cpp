#include "server/choices_writer.h"

#include <algorithm>

#include "isotone/json.h"
#include "server/request_limits.h"
#include "server/sampling_fields.h"

namespace isotone::server {
namespace {

std::string_view name_of(FinishReason reason) {
  return reason == FinishReason::stop ? "stop" : reason == FinishReason::tool_calls ? "tool_calls" : "length";
}

JsonText usage_json(const Usage& usage) {
  return object({{"prompt_tokens", usage.prompt},
                 {"completion_tokens", usage.generated},
                 {"total_tokens", usage.prompt + usage.generated},
                 {"prompt_tokens_details", object({{"cached_tokens", usage.cached}})},
                 {"completion_tokens_details", object({{"reasoning_tokens", usage.reasoning}})}});
}

}  // namespace

Generation read_choices(Call& call) {
  const Field body = call.body();
  Generation generation = read_sampling(body, call.generator().model.info());
  generation.choices = body["n"].integer(1, kMaxChoices).value_or(1);
  generation.options.schema = read_schema(body["response_format"]);
  if (const Field schema = body["json_schema"]) {
    if (!generation.options.schema.empty()) schema.reject("cannot be used with response_format");
    generation.options.schema = schema.object_json();
  }
  return generation;
}

ChoicesWriter::ChoicesWriter(Call& call, const Generation& generation, std::string_view id_prefix,
                             std::string_view kind)
    : ReplyWriter(call),
      generation_(generation),
      head_(object({{"id", new_id(id_prefix)},
                    {"object", kind},
                    {"created", unix_seconds()},
                    {"model", call.choice().name}})),
      streams_usage_(call.body()["stream_options"]["include_usage"].flag().value_or(false)),
      returns_ids_(call.body()["return_token_ids"].flag().value_or(false)),
      gathered_(std::max<size_t>(generation.prompts.size(), 1) * generation.choices),
      choices_(gathered_.size()) {}

void ChoicesWriter::finish() {
  const JsonText choices = generation_.stream ? list() : JsonText(choices_);
  const JsonText last = envelope(choices).add("usage", usage_json(call().usage)).add("stats", stats_);
  if (!generation_.stream) return call().reply(last);
  if (streams_usage_) call().event("", last);
  call().end_stream("data: [DONE]\n\n");
}

void ChoicesWriter::send_chunk(int index, JsonText choice, std::span<const ScoredToken> tokens) {
  add_ids(choice.add("index", index).add("finish_reason", nullptr), tokens);
  call().event("", envelope(list({choice})));
}

void ChoicesWriter::end_choice(int index, JsonText choice, std::span<const ScoredToken> tokens,
                               const Reply& reply) {
  choice.add("index", index).add("finish_reason", name_of(reply.finish_reason)).add("seed", reply.seed);
  add_ids(choice, tokens);
  const JsonText stats = JsonText::verbatim(to_json(reply.stats));
  if (index == 0) stats_ = stats;
  if (generation_.stream) return call().event("", envelope(list({choice})).add("stats", stats));
  choices_[index] = std::move(choice);
}

std::vector<ScoredToken>& ChoicesWriter::gather(int index, std::span<const ScoredToken> tokens) {
  std::vector<ScoredToken>& gathered = gathered_[index];
  if (generation_.options.logprobs || returns_ids_)
    gathered.insert(gathered.end(), tokens.begin(), tokens.end());
  return gathered;
}

JsonText ChoicesWriter::envelope(const JsonText& choices) const {
  return JsonText(head_).add("choices", choices);
}

void ChoicesWriter::add_ids(JsonText& choice, std::span<const ScoredToken> tokens) const {
  if (!returns_ids_) return;
  JsonText ids = list();
  for (const ScoredToken& token : tokens) ids.push(token.id);
  choice.add("token_ids", ids);
}

}  // namespace isotone::server
