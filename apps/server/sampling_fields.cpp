#include "server/sampling_fields.h"

#include <fmt/core.h>

#include <charconv>
#include <climits>

#include "server/request_limits.h"

namespace isotone::server {
namespace {

constexpr double kLargestBias = 100;

std::optional<uint32_t> read_seed(const Field& field) {
  const std::optional<uint64_t> bits = field.bits();
  // llama.cpp's clients ask for any seed with -1.
  if (!bits || *bits == UINT64_MAX) return std::nullopt;
  return static_cast<uint32_t>(*bits ^ (*bits >> 32));
}

std::optional<std::vector<std::string>> read_stops(const Field& field) {
  if (!field) return std::nullopt;
  std::vector<std::string> stops;
  for (const Field& stop : field.is_text() ? std::vector{field} : field.items(kMaxStops)) {
    if (stop.text().size() > kMaxStopBytes) stop.reject(fmt::format("has more than {} bytes", kMaxStopBytes));
    if (!stop.text().empty()) stops.push_back(stop.text());
  }
  return stops;
}

// OpenAI's {"id": bias}, or llama.cpp's [[id, bias]], in which false bans a token.
std::vector<std::pair<int32_t, float>> read_biases(const Field& field) {
  std::vector<std::pair<int32_t, float>> biases;
  const auto add = [&](int32_t id, const Field& bias) {
    const bool banned = bias.is_flag() && !*bias.flag();
    biases.emplace_back(id, banned ? -kLargestBias : *bias.required().number(-kLargestBias, kLargestBias));
  };
  if (field.is_list()) {
    for (const Field& item : field.items()) {
      const std::vector<Field> pair = item.items();
      if (pair.size() != 2) item.reject("must be a token id and its bias");
      add(pair[0].id(), pair[1]);
    }
    return biases;
  }
  for (const Field& bias : field.members()) {
    const std::string& key = bias.key();
    int32_t id = -1;
    const char* end = std::from_chars(key.data(), key.data() + key.size(), id).ptr;
    if (id < 0 || end != key.data() + key.size()) bias.reject("must have a token id for its key");
    add(id, bias);
  }
  return biases;
}

}  // namespace

Generation read_sampling(const Field& body, const ModelInfo& model) {
  Generation generation{.stream = body["stream"].flag().value_or(false)};
  GenerateOptions& options = generation.options;
  // For both of these, -1 is no limit.
  options.max_tokens = body.either({"max_completion_tokens", "max_output_tokens", "max_tokens", "n_predict"})
                           .capped(-1, model.context);
  if (options.max_tokens == -1) options.max_tokens = model.context;
  options.top_k = body["top_k"].capped(-1, model.vocabulary);
  if (options.top_k == -1) options.top_k = 0;
  options.temperature = body["temperature"].number(0, 1000);
  options.top_p = body["top_p"].number(0, 1);
  options.min_p = body["min_p"].number(0, 1);
  options.repetition_penalty = body.either({"repetition_penalty", "repeat_penalty"}).number(0.001, 1000);
  options.presence_penalty = body["presence_penalty"].number(-2, 2);
  options.frequency_penalty = body["frequency_penalty"].number(-2, 2);
  options.logit_bias = read_biases(body["logit_bias"]);
  options.seed = read_seed(body["seed"]);
  options.stop = read_stops(body.either({"stop", "stop_sequences"}));
  if (const Field ids = body["stop_token_ids"]; !ids.items(kMaxStops).empty()) options.stop_ids = ids.ids();
  options.ignore_eos = body["ignore_eos"].flag();
  return generation;
}

std::string read_schema(const Field& format) {
  if (!format) return "";
  const std::string& type = format["type"].one_of({"text", "json_object", "json_schema"});
  if (type == "text") return "";
  const Field schema = format["json_schema"] ? format["json_schema"]["schema"] : format["schema"];
  if (!schema && type == "json_object") return R"({"type":"object"})";
  return schema.is_flag() ? schema.json().text() : schema.object_json();
}

void read_reasoning(const Field& body, std::string_view effort, GenerateOptions& options) {
  const Field given = body["chat_template_kwargs"];
  JsonText variables = given ? JsonText::verbatim(given.object_json()) : object();
  if (!effort.empty()) options.reasoning = effort != "none";
  if (!effort.empty() && effort != "none" && !given["reasoning_effort"])
    variables.add("reasoning_effort", effort);
  if (const Field thinking = given["enable_thinking"]) options.reasoning = thinking.flag();
  if (variables.text() != "{}") options.template_variables = variables.text();
}

std::string_view read_effort(const Field& effort) {
  if (!effort) return "";
  const std::string& name = effort.one_of({"none", "minimal", "low", "medium", "high", "xhigh", "max"});
  // Templates know three levels.
  if (name == "minimal") return "low";
  if (name == "xhigh" || name == "max") return "high";
  return name;
}

}  // namespace isotone::server
