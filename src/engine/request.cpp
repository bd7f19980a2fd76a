#include "engine/request.h"

#include <fmt/format.h>

#include <algorithm>
#include <random>

#include "base/fail.h"

namespace isotone {
namespace {

constexpr int kRawMaxTokens = 256;

bool contains(const std::vector<int32_t>& ids, int32_t id) {
  return std::find(ids.begin(), ids.end(), id) != ids.end();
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
  const int32_t pad = text.pad_id.value_or(-1);
  const auto temperature = static_cast<float>(settings.temperature);
  request.rule = {.greedy = settings.temperature < settings.greedy_threshold || temperature == 0,
                  .temperature = temperature,
                  .top_k = settings.top_k,
                  .top_p = static_cast<float>(settings.top_p),
                  .min_p = static_cast<float>(settings.min_p),
                  .penalty = static_cast<float>(settings.repetition_penalty),
                  .penalty_window = settings.repetition_penalty_window,
                  .masked_id = contains(text.stop_ids, pad) || contains(request.stop_ids, pad) ? -1 : pad,
                  .seed = settings.seed.value_or(0)};
  return request;
}

}  // namespace isotone
