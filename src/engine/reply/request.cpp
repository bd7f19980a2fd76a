#include "engine/reply/request.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "base/fail.h"

namespace isotone {
namespace {

constexpr int kRawMaxTokens = 256;

bool contains(const std::vector<int32_t>& ids, int32_t id) {
  return std::find(ids.begin(), ids.end(), id) != ids.end();
}

TokenNumbers checked_bias(TokenNumbers bias) {
  for (const auto& [id, amount] : bias) {
    if (std::fabs(amount) <= sampling::kFullBias) continue;
    fail_usage("the request: the logit bias of token {} must be a number from -100 to 100, not {}", id,
               amount);
  }
  std::sort(bias.begin(), bias.end());
  const auto twice = std::adjacent_find(bias.begin(), bias.end(),
                                        [](auto one, auto next) { return one.first == next.first; });
  if (twice != bias.end()) fail_usage("the request: token {} has two logit biases", twice->first);
  return bias;
}

}  // namespace

Settings request_settings(Config config, const GenerateOptions& options) {
  constexpr std::string_view kSource = "the request";
  const auto set = [&](std::string_view key, const auto& value) {
    if (value) config.set(key, fmt::format("{}", *value), kSource);
  };
  set("batching.maxTokens", options.max_tokens);
  set("sampling.temperature", options.temperature);
  set("sampling.topK", options.top_k);
  set("sampling.topP", options.top_p);
  set("sampling.minP", options.min_p);
  set("sampling.repetitionPenalty", options.repetition_penalty);
  set("sampling.presencePenalty", options.presence_penalty);
  set("sampling.frequencyPenalty", options.frequency_penalty);
  set("sampling.seed", options.seed);
  set("sampling.ignoreEos", options.ignore_eos);
  if (options.stop_ids) {
    config.set("sampling.stopTokenIds", fmt::format("[{}]", fmt::join(*options.stop_ids, ",")), kSource);
  }
  Settings settings = config.values();
  if (options.stop) settings.stop = *options.stop;
  for (const std::string& stop : settings.stop) {
    if (stop.empty()) fail_usage("{}: a stop text must not be empty", kSource);
  }
  if (!options.logit_bias.empty()) settings.logit_bias = checked_bias(options.logit_bias);
  if (!settings.seed) settings.seed = std::random_device()();
  return settings;
}

TokenRequest make_request(const Settings& settings, const LoadedText& text, bool chat) {
  TokenRequest request{.max_tokens = settings.max_tokens.value_or(chat ? kMaxContext : kRawMaxTokens),
                       .stop_ids = settings.stop_token_ids,
                       .profile = settings.profile};
  if (!settings.ignore_eos) {
    request.stop_ids.insert(request.stop_ids.end(), text.stop_ids.begin(), text.stop_ids.end());
  }
  request.steering = {.presence_penalty = static_cast<float>(settings.presence_penalty),
                      .frequency_penalty = static_cast<float>(settings.frequency_penalty),
                      .bias = settings.logit_bias};
  for (const int32_t id : text.suppressed_ids) {
    const bool biased = std::any_of(settings.logit_bias.begin(), settings.logit_bias.end(),
                                    [id](auto bias) { return bias.first == id; });
    if (!biased) request.steering.bias.emplace_back(id, -sampling::kFullBias);
  }
  const int32_t pad = text.pad_id.value_or(-1);
  const bool wants_pad = contains(text.stop_ids, pad) || contains(request.stop_ids, pad) ||
                         std::any_of(settings.logit_bias.begin(), settings.logit_bias.end(),
                                     [pad](auto bias) { return bias.first == pad && bias.second > 0; });
  const auto temperature = static_cast<float>(settings.temperature);
  request.rule = {.greedy = settings.temperature < settings.greedy_threshold || temperature == 0,
                  .temperature = temperature,
                  .top_k = settings.top_k,
                  .top_p = static_cast<float>(settings.top_p),
                  .min_p = static_cast<float>(settings.min_p),
                  .penalty = static_cast<float>(settings.repetition_penalty),
                  .penalty_window = settings.repetition_penalty_window,
                  .masked_id = wants_pad ? -1 : pad,
                  .seed = settings.seed.value_or(0)};
  return request;
}

void check_token_ids(const Settings& settings, int vocabulary) {
  const auto check = [&](std::string_view role, int32_t id) {
    if (id < 0 || id >= vocabulary)
      fail_usage("{} {} is outside the model's vocabulary of {}", role, id, vocabulary);
  };
  for (const int32_t id : settings.stop_token_ids) check("stop token", id);
  for (const auto& bias : settings.logit_bias) check("the logit bias's token", bias.first);
}

std::shared_ptr<const grammar::Grammar> completion_grammar(const std::string& schema,
                                                           const std::optional<grammar::Compiler>& compiler) {
  if (schema.empty()) return nullptr;
  if (!compiler) fail_usage("a schema needs a model with a tokenizer");
  return compiler->compile(
      grammar::sequence({grammar::whitespace(), compiler->schema(schema, "the schema").json()}));
}

}  // namespace isotone
