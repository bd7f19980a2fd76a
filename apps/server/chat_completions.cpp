// POST /v1/chat/completions
#include <utility>

#include "server/choices_writer.h"
#include "server/conversation.h"
#include "server/logprobs.h"
#include "server/request_limits.h"
#include "server/routes.h"

namespace isotone::server {
namespace {

JsonText call_json(std::string_view id, std::string_view name, std::string_view arguments) {
  return object(
      {{"id", id}, {"type", "function"}, {"function", object({{"name", name}, {"arguments", arguments}})}});
}

JsonText delta_json(const Delta& delta) {
  if (delta.kind == Delta::Kind::text) return object({{"content", delta.text}});
  if (delta.kind == Delta::Kind::reasoning) return object({{"reasoning_content", delta.text}});
  JsonText call = delta.name.empty() ? object({{"function", object({{"arguments", delta.text}})}})
                                     : call_json(delta.id, delta.name, delta.text);
  return object({{"tool_calls", list({call.add("index", delta.call)})}});
}

JsonText message_json(const Reply& reply) {
  JsonText message =
      object({{"role", "assistant"},
              {"content", reply.tool_calls.empty() ? JsonText(reply.text) : text_or_null(reply.text)},
              {"refusal", nullptr}});
  if (!reply.reasoning.empty()) message.add("reasoning_content", reply.reasoning);
  if (reply.tool_calls.empty()) return message;
  JsonText calls = list();
  for (const ToolCall& call : reply.tool_calls) calls.push(call_json(call.id, call.name, call.arguments));
  return message.add("tool_calls", calls);
}

class ChatWriter : public ChoicesWriter {
 public:
  ChatWriter(Call& call, const Generation& generation)
      : ChoicesWriter(call, generation, "chatcmpl-",
                      generation.stream ? "chat.completion.chunk" : "chat.completion") {}

  void start(int) override {
    for (int index = 0; generation().stream && index < generation().choices; ++index) {
      send_chunk(index, choice("delta", object({{"role", "assistant"}, {"content", ""}}), {}), {});
    }
  }

  void piece(int index, const Delta& delta, std::span<const ScoredToken> tokens) override {
    if (generation().stream) return send_chunk(index, choice("delta", delta_json(delta), tokens), tokens);
    gather(index, tokens);
  }

  void done(int index, const Reply& reply, std::span<const ScoredToken> tokens) override {
    const std::vector<ScoredToken> rest = std::move(gather(index, tokens));
    end_choice(
        index,
        generation().stream ? choice("delta", object(), rest) : choice("message", message_json(reply), rest),
        rest, reply);
  }

 private:
  JsonText choice(std::string_view key, const JsonText& content, std::span<const ScoredToken> tokens) const {
    const bool scored = generation().options.logprobs && !(generation().stream && tokens.empty());
    return object({{key, content},
                   {"logprobs", scored ? object({{"content", logprob_entries(model(), tokens)}}) : nullptr}});
  }
};

}  // namespace

void chat_completions(Call& call) {
  const Field body = call.body();
  Generation generation = read_choices(call);
  GenerateOptions& options = generation.options;
  read_chat(body, call.generator().model, generation);
  options.top = body["top_logprobs"].integer(0, kMaxTopLogprobs).value_or(0);
  options.logprobs = body["logprobs"].flag().value_or(false) || options.top > 0;
  for (const Field& modality : body["modalities"].items()) modality.one_of({"text"});
  ChatWriter writer(call, generation);
  generate(call, generation, writer);
}

}  // namespace isotone::server
