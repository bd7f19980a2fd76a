// POST /v1/messages and /v1/messages/count_tokens
#include "isotone/json.h"
#include "server/block_writer.h"
#include "server/messages_request.h"
#include "server/routes.h"

namespace isotone::server {
namespace {

using Kind = Delta::Kind;

// Clients send it back and may insist on one, but there is nothing here to prove.
constexpr std::string_view kSignature = "isotone";

// A call that was cut off has no input to show.
JsonText input_of(const std::string& arguments) {
  try {
    const JsonNode tree = parse_tree(arguments);
    return JsonText::verbatim(Field(tree).object_json());
  } catch (const HttpError&) {
    return object();
  }
}

// Anthropic counts cached tokens apart from the others.
JsonText message_usage(const Usage& usage) {
  return object({{"input_tokens", usage.prompt - usage.cached},
                 {"cache_creation_input_tokens", 0},
                 {"cache_read_input_tokens", usage.cached},
                 {"output_tokens", usage.generated}});
}

std::string_view stop_reason(const Reply& reply) {
  if (reply.finish_reason == FinishReason::length) return "max_tokens";
  if (reply.finish_reason == FinishReason::tool_calls) return "tool_use";
  return reply.stop_text.empty() ? "end_turn" : "stop_sequence";
}

class MessageWriter : public BlockWriter {
 public:
  MessageWriter(Call& call, const MessagesRequest& request) : BlockWriter(call), request_(request) {}

  void start(int prompt_tokens) override {
    send("message_start", object({{"message", message(nullptr, {.prompt = prompt_tokens})}}));
  }

  void piece(int index, const Delta& delta, std::span<const ScoredToken> tokens) override {
    if (delta.kind != Kind::reasoning || request_.shows_thinking) BlockWriter::piece(index, delta, tokens);
  }

  void finish() override {
    if (!request_.generation.stream) {
      return call().reply(message(stop_reason(reply()), call().usage)
                              .add("stats", JsonText::verbatim(to_json(reply().stats))));
    }
    const JsonText ending =
        object({{"stop_reason", stop_reason(reply())}, {"stop_sequence", text_or_null(reply().stop_text)}});
    send("message_delta", object({{"delta", ending}, {"usage", message_usage(call().usage)}}));
    send("message_stop", object());
    call().end_stream();
  }

 private:
  void open(const Block& block) override {
    send("content_block_start", object({{"index", block.index}, {"content_block", block_json(block)}}));
  }

  void extend(const Block& block, std::string_view text, std::span<const ScoredToken>) override {
    if (block.kind == Kind::text) send_delta(block, "text_delta", "text", text);
    if (block.kind == Kind::reasoning) send_delta(block, "thinking_delta", "thinking", text);
    if (block.kind == Kind::tool_call) send_delta(block, "input_json_delta", "partial_json", text);
  }

  void close(const Block& block, bool) override {
    if (block.kind == Kind::reasoning) send_delta(block, "signature_delta", "signature", kSignature);
    send("content_block_stop", object({{"index", block.index}}));
    content_.push(block_json(block));
  }

  static JsonText block_json(const Block& block) {
    if (block.kind == Kind::text) return object({{"type", "text"}, {"text", block.text}});
    if (block.kind == Kind::reasoning) {
      return object({{"type", "thinking"},
                     {"thinking", block.text},
                     {"signature", block.text.empty() ? "" : kSignature}});
    }
    return object(
        {{"type", "tool_use"}, {"id", block.call_id}, {"name", block.name}, {"input", input_of(block.text)}});
  }

  JsonText message(const JsonText& reason, const Usage& usage) const {
    return object({{"id", id_},
                   {"type", "message"},
                   {"role", "assistant"},
                   {"model", call().choice().name},
                   {"content", content_},
                   {"stop_reason", reason},
                   {"stop_sequence", text_or_null(reply().stop_text)},
                   {"usage", message_usage(usage)}});
  }

  void send_delta(const Block& block, std::string_view type, std::string_view key, std::string_view text) {
    send("content_block_delta",
         object({{"index", block.index}, {"delta", object({{"type", type}, {key, text}})}}));
  }

  void send(std::string_view type, JsonText event) {
    if (request_.generation.stream) call().event(type, event.add("type", type));
  }

  const MessagesRequest& request_;
  std::string id_ = new_id("msg_");
  JsonText content_ = list();
};

}  // namespace

void messages(Call& call) {
  const MessagesRequest request = read_messages_request(call.body(), call.generator().model);
  MessageWriter writer(call, request);
  generate(call, request.generation, writer);
}

void count_message_tokens(Call& call) {
  const Model& model = call.generator().model;
  const Generation generation = read_messages_request(call.body(), model).generation;
  call.check_fields();
  call.reply(object({{"input_tokens", model.tokenize_chat(generation.messages, generation.options).size()}}));
}

}  // namespace isotone::server
