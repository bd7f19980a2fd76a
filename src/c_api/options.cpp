#include "c_api/options.h"

#include <charconv>
#include <limits>
#include <nlohmann/json.hpp>

#include "engine/reply/chat_json.h"
#include "isotone/json.h"

namespace isotone::c_api {
namespace {

constexpr int64_t kLargestInt = std::numeric_limits<int32_t>::max();

int read_int(const JsonMember& member) { return static_cast<int>(member.integer(-kLargestInt, kLargestInt)); }

// A value, or a list of them.
std::vector<JsonMember> one_or_many(const JsonMember& member) {
  return member.is_list() ? member.items() : std::vector{member};
}

void read_sampling(const JsonMember& given, GenerateOptions& options) {
  const auto number = [&](const char* key, std::optional<double>& field) {
    if (given[key]) field = given[key].number();
  };
  number("temperature", options.temperature);
  number("top_p", options.top_p);
  number("min_p", options.min_p);
  number("repetition_penalty", options.repetition_penalty);
  number("presence_penalty", options.presence_penalty);
  number("frequency_penalty", options.frequency_penalty);
  if (given["top_k"]) options.top_k = read_int(given["top_k"]);
  if (given["seed"]) options.seed = given["seed"].integer(0, std::numeric_limits<uint32_t>::max());
  for (const auto& [key, bias] : given["logit_bias"].members()) {
    int32_t id = -1;
    const char* end = key.data() + key.size();
    if (std::from_chars(key.data(), end, id).ptr != end || id < 0)
      fail_usage("logit_bias: \"{}\" is not a token id", key);
    options.logit_bias.emplace_back(id, bias.number());
  }
}

void read_endings(const JsonMember& given, GenerateOptions& options) {
  if (given["max_tokens"]) options.max_tokens = read_int(given["max_tokens"]);
  if (given["ignore_eos"]) options.ignore_eos = given["ignore_eos"].boolean();
  if (given["stop"]) {
    auto& texts = options.stop.emplace();
    for (const JsonMember& text : one_or_many(given["stop"])) texts.push_back(text.text());
  }
  if (given["stop_ids"]) {
    auto& ids = options.stop_ids.emplace();
    for (const JsonMember& id : given["stop_ids"].items()) ids.push_back(read_int(id));
  }
}

ToolChoice read_tool_choice(const JsonMember& choice) {
  if (!choice) return {};
  if (choice.is_object())
    return {.mode = ToolChoice::Mode::required, .name = choice["function"]["name"].text()};
  const std::string mode = choice.text();
  if (mode == "auto") return {};
  if (mode != "none" && mode != "required")
    fail_usage(R"(tool_choice must be "auto", "none", "required" or {{"function": {{"name": ...}}}})");
  return {.mode = mode == "none" ? ToolChoice::Mode::none : ToolChoice::Mode::required};
}

void read_chat_options(const JsonMember& given, GenerateOptions& options) {
  for (const JsonMember& tool : given["tools"].items()) options.tools.push_back(read_tool(tool));
  options.tool_choice = read_tool_choice(given["tool_choice"]);
  if (given["parallel_tool_calls"]) options.tool_choice.parallel = given["parallel_tool_calls"].boolean();
  if (given["reasoning"]) options.reasoning = given["reasoning"].boolean();
  options.template_variables = given["template_variables"].dump();
  options.continue_last = given["continue_last"] && given["continue_last"].boolean();
}

void tell_delta(Call& call, const Delta& delta) {
  if (delta.kind != Delta::Kind::tool_call) {
    const isotone_event event =
        delta.kind == Delta::Kind::text ? ISOTONE_EVENT_TEXT : ISOTONE_EVENT_REASONING;
    return call.tell(event, std::string(delta.text));
  }
  Json piece = {{"index", delta.call}, {"arguments", delta.text}};
  if (!delta.name.empty()) piece.update({{"id", delta.id}, {"name", delta.name}});
  call.tell(ISOTONE_EVENT_TOOL_CALL, dump_json(piece));
}

void tell_warning(std::string_view message) {
  if (Call* call = Call::current()) call->tell(ISOTONE_EVENT_WARNING, std::string(message));
}

void tell_download(std::string_view file, int64_t done, int64_t total) {
  Call* call = Call::current();
  if (call == nullptr) return;
  call->tell(ISOTONE_EVENT_PROGRESS, dump_json({{"file", file}, {"done", done}, {"total", total}}));
  call->leave_if_cancelled();
}

}  // namespace

Argument::Argument(const char* json, const char* name) : JsonMember{.path = name, .is_root = true} {
  const std::string text = need_text(json, name);
  try {
    parsed_ = std::make_shared<const Json>(parse_json(text, name));
  } catch (const Error& error) {
    fail_usage("{}", error.what());
  }
  value = parsed_.get();
}

std::vector<Setting> read_settings(const JsonMember& settings) {
  std::vector<Setting> list;
  for (const auto& [key, value] : settings.members())
    list.push_back({key, dump_json(*value.value), "settings"});
  return list;
}

LoadOptions read_load_options(const JsonMember& options) {
  return {.config_file = options["config_file"].text_or_empty(),
          .settings = read_settings(options["settings"]),
          .weights = !options["weights"] || options["weights"].boolean(),
          .on_warning = tell_warning,
          .on_download = tell_download};
}

std::optional<std::vector<AdapterUse>> read_adapter_uses(const JsonMember& adapters,
                                                         const isotone_model& model) {
  if (!adapters) return std::nullopt;
  std::vector<AdapterUse> uses;
  if (adapters.is_object()) {
    for (const auto& [name, weight] : adapters.members())
      uses.push_back({model.adapters->get(name), static_cast<float>(weight.number())});
  } else {
    for (const JsonMember& name : one_or_many(adapters)) uses.push_back({model.adapters->get(name.text())});
  }
  return uses;
}

GenerateOptions read_generate_options(const char* json, const isotone_model& model, Call& call) {
  const Argument given = Argument::options(json);
  given.allow_only({"max_tokens",
                    "temperature",
                    "top_k",
                    "top_p",
                    "min_p",
                    "repetition_penalty",
                    "presence_penalty",
                    "frequency_penalty",
                    "logit_bias",
                    "seed",
                    "stop",
                    "stop_ids",
                    "ignore_eos",
                    "adapters",
                    "schema",
                    "tools",
                    "tool_choice",
                    "parallel_tool_calls",
                    "reasoning",
                    "template_variables",
                    "continue_last",
                    "logprobs",
                    "top",
                    "score_prompt"});
  GenerateOptions options{.adapters = read_adapter_uses(given["adapters"], model),
                          .schema = given["schema"].dump(),
                          .logprobs = given["logprobs"] && given["logprobs"].boolean(),
                          .top = given["top"] ? static_cast<int>(given["top"].integer(0, kLargestInt)) : 0,
                          .score_prompt = given["score_prompt"] && given["score_prompt"].boolean()};
  read_sampling(given, options);
  read_endings(given, options);
  read_chat_options(given, options);
  if (!call.is_heard()) return options;
  options.cancelled = [&call] { return call.cancelled(); };
  options.on_delta = [&call](const Delta& delta) { tell_delta(call, delta); };
  if (options.logprobs || options.top > 0)
    options.on_token = [&call](const ScoredToken& token) { call.tell(ISOTONE_EVENT_TOKEN, to_json(token)); };
  return options;
}

std::vector<Message> read_messages(const char* json) {
  const Argument given(json, "messages");
  std::vector<Message> messages;
  for (const JsonMember& message : given.items()) messages.push_back(read_message(message));
  return messages;
}

void give_reply(const Reply& result, char** text, char** reply) {
  Result<char> copy(text, result.text);
  if (reply != nullptr) give(reply, to_json(result));
  copy.hand_over();
}

}  // namespace isotone::c_api
