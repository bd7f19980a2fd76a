// POST /v1/responses
#include <utility>

#include "isotone/json.h"
#include "server/block_writer.h"
#include "server/logprobs.h"
#include "server/responses_request.h"
#include "server/routes.h"

namespace isotone::server {
namespace {

using Kind = Delta::Kind;

// What a response says of its request.
JsonText response_head(Call& call) {
  const Field body = call.body();
  JsonText head = object({{"id", new_id("resp_")},
                          {"object", "response"},
                          {"created_at", unix_seconds()},
                          {"model", call.choice().name},
                          {"store", false},
                          {"tools", body["tools"] ? body["tools"].json() : list()},
                          {"tool_choice", body["tool_choice"] ? body["tool_choice"].json() : "auto"},
                          {"parallel_tool_calls", body["parallel_tool_calls"].flag().value_or(true)}});
  for (const std::string_view name :
       {"instructions", "max_output_tokens", "metadata", "reasoning", "temperature", "text", "top_p"}) {
    head.add(name, body[name].json());
  }
  return head;
}

JsonText response_usage(const Usage& usage) {
  return object(
      {{"input_tokens", usage.prompt},
       {"input_tokens_details", object({{"cached_tokens", usage.cached}, {"cache_write_tokens", 0}})},
       {"output_tokens", usage.generated},
       {"output_tokens_details", object({{"reasoning_tokens", usage.reasoning}})},
       {"total_tokens", usage.prompt + usage.generated}});
}

// The start of the names of the events that carry a block's text.
std::string text_events(Kind kind) {
  return kind == Kind::text        ? "output_text"
         : kind == Kind::reasoning ? "reasoning_text"
                                   : "function_call_arguments";
}

class ResponseWriter : public BlockWriter {
 public:
  ResponseWriter(Call& call, const ResponsesRequest& request)
      : BlockWriter(call), request_(request), head_(response_head(call)) {}

  void start(int) override {
    for (const char* name : {"created", "in_progress"})
      send(name, object({{"response", response("in_progress")}}));
  }

  void finish() override {
    const bool cut_off = reply().finish_reason == FinishReason::length;
    const std::string status = cut_off ? "incomplete" : "completed";
    const JsonText whole =
        response(status)
            .add("incomplete_details", cut_off ? object({{"reason", "max_output_tokens"}}) : nullptr)
            .add("usage", response_usage(call().usage))
            .add("stats", JsonText::verbatim(to_json(reply().stats)));
    if (!request_.generation.stream) return call().reply(whole);
    send(status, object({{"response", whole}}));
    call().end_stream();
  }

  void fail(const HttpError& error) override {
    if (call().streaming()) {
      const JsonText cause = object({{"code", "server_error"}, {"message", error.what()}});
      send("failed", object({{"response", response("failed", cause)}}));
    }
    call().fail(error);
  }

 private:
  void open(const Block& block) override {
    item_id_ = new_id(block.kind == Kind::text ? "msg_" : block.kind == Kind::reasoning ? "rs_" : "fc_");
    tokens_.clear();
    send("output_item.added",
         object({{"output_index", block.index}, {"item", item(block, "in_progress", list())}}));
    if (block.kind != Kind::tool_call) send("content_part.added", place(block).add("part", part(block)));
  }

  void extend(const Block& block, std::string_view text, std::span<const ScoredToken> tokens) override {
    if (!request_.generation.options.logprobs) tokens = {};
    tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
    JsonText event = place(block).add("delta", text);
    if (block.kind == Kind::text) event.add("logprobs", logprobs(tokens));
    send(text_events(block.kind) + ".delta", std::move(event));
  }

  void close(const Block& block, bool whole) override {
    const bool is_call = block.kind == Kind::tool_call;
    JsonText event = place(block).add(is_call ? "arguments" : "text", block.text);
    if (block.kind == Kind::text) event.add("logprobs", logprobs(tokens_));
    send(text_events(block.kind) + ".done", std::move(event));
    if (!is_call) send("content_part.done", place(block).add("part", part(block)));
    const JsonText finished = item(block, whole ? "completed" : "incomplete", list({part(block)}));
    output_.push(finished);
    send("output_item.done", object({{"output_index", block.index}, {"item", finished}}));
  }

  JsonText response(std::string_view status, const JsonText& error = nullptr) const {
    return JsonText(head_).add("status", status).add("output", output_).add("error", error);
  }

  JsonText item(const Block& block, std::string_view status, const JsonText& parts) const {
    JsonText json = object({{"id", item_id_}, {"status", status}});
    if (block.kind == Kind::text)
      return json.add("type", "message").add("role", "assistant").add("content", parts);
    if (block.kind == Kind::reasoning)
      return json.add("type", "reasoning").add("summary", list()).add("content", parts);
    json.add("type", "function_call").add("call_id", block.call_id).add("arguments", block.text);
    const auto grouped = request_.grouped.find(block.name);
    if (grouped == request_.grouped.end()) return json.add("name", block.name);
    return json.add("namespace", grouped->second.first).add("name", grouped->second.second);
  }

  JsonText part(const Block& block) const {
    JsonText json = object({{"type", text_events(block.kind)}, {"text", block.text}});
    return block.kind == Kind::text ? json.add("annotations", list()).add("logprobs", logprobs(tokens_))
                                    : json;
  }

  JsonText place(const Block& block) const {
    JsonText json = object({{"item_id", item_id_}, {"output_index", block.index}});
    return block.kind == Kind::tool_call ? json : json.add("content_index", 0);
  }

  JsonText logprobs(std::span<const ScoredToken> tokens) const {
    return logprob_entries(call().generator().model, tokens);
  }

  void send(const std::string& name, JsonText event) {
    if (!request_.generation.stream) return;
    const std::string type = "response." + name;
    call().event(type, event.add("type", type).add("sequence_number", events_++));
  }

  const ResponsesRequest& request_;
  JsonText head_;
  JsonText output_ = list();
  std::string item_id_;              // of the open block
  std::vector<ScoredToken> tokens_;  // likewise, if log-probabilities are wanted
  int64_t events_ = 0;
};

}  // namespace

void responses(Call& call) {
  const ResponsesRequest request = read_responses_request(call.body(), call.generator().model);
  ResponseWriter writer(call, request);
  generate(call, request.generation, writer);
}

}  // namespace isotone::server
