#include <nlohmann/json.hpp>

#include "engine/reply/chat_json.h"
#include "isotone/json.h"

namespace isotone {
namespace {

const char* finish_name(FinishReason reason) {
  if (reason == FinishReason::stop) return "stop";
  if (reason == FinishReason::length) return "length";
  return reason == FinishReason::tool_calls ? "tool_calls" : "cancelled";
}

Json json_of(const ExpertCacheStats& cache) {
  return {{"hits", cache.hits},
          {"misses", cache.misses},
          {"evictions", cache.evictions},
          {"hit_rate", cache.hit_rate()},
          {"used_bytes", cache.used_bytes},
          {"allowed_bytes", cache.allowed_bytes},
          {"resident", cache.resident},
          {"leased", cache.leased},
          {"pinned", cache.pinned},
          {"layer_bytes", cache.layer_bytes}};
}

Json json_of(const GpuStats& gpu) {
  return {{"batched_steps", gpu.batched_steps},
          {"batched_ms", gpu.batched_ms},
          {"single_steps", gpu.single_steps},
          {"single_ms", gpu.single_ms},
          {"recording_ms", gpu.recording_ms},
          {"submissions", gpu.submissions},
          {"waits", gpu.waits},
          {"waiting_ms", gpu.waiting_ms},
          {"rescaled_rows", gpu.rescaled_rows},
          {"memory_bytes", gpu.memory_bytes}};
}

Json json_of(const Stats& stats) {
  Json json = {{"prompt_tokens", stats.prompt_tokens},
               {"cached_tokens", stats.cached_tokens},
               {"generated_tokens", stats.generated_tokens},
               {"drafted_tokens", stats.drafted_tokens},
               {"accepted_tokens", stats.accepted_tokens},
               {"load_ms", stats.load_ms},
               {"first_token_ms", stats.first_token_ms},
               {"prefill_ms", stats.prefill_ms},
               {"decode_ms", stats.decode_ms},
               {"total_ms", stats.total_ms},
               {"memory_bytes", stats.memory_bytes}};
  if (stats.expert_cache) json["expert_cache"] = json_of(*stats.expert_cache);
  if (stats.gpu) json["gpu"] = json_of(*stats.gpu);
  return json;
}

Json json_of(const Diagnostics& diagnostics) {
  Json top = Json::array();
  for (const Diagnostics::Candidate& candidate : diagnostics.top) {
    top.push_back({{"id", candidate.id},
                   {"logit", candidate.logit},
                   {"probability", candidate.probability},
                   {"text", candidate.text}});
  }
  return {{"top", top},
          {"min_logit", diagnostics.min_logit},
          {"max_logit", diagnostics.max_logit},
          {"nans", diagnostics.nans},
          {"infinities", diagnostics.infinities}};
}

Json json_of(const ScoredToken& token) {
  Json json = {{"id", token.id}, {"logprob", token.logprob}};
  if (!token.diagnostics.top.empty()) json["diagnostics"] = json_of(token.diagnostics);
  return json;
}

}  // namespace

std::string to_json(const ExpertCacheStats& stats) { return dump_json(json_of(stats)); }
std::string to_json(const Stats& stats) { return dump_json(json_of(stats)); }
std::string to_json(const ScoredToken& token) { return dump_json(json_of(token)); }

std::string to_json(const Reply& reply) {
  Json json = {{"text", reply.text},         {"ids", reply.ids},
               {"logprobs", reply.logprobs}, {"finish_reason", finish_name(reply.finish_reason)},
               {"seed", reply.seed},         {"stats", json_of(reply.stats)}};
  if (!reply.reasoning.empty()) json["reasoning"] = reply.reasoning;
  if (!reply.stop_text.empty()) json["stop_text"] = reply.stop_text;
  for (const ToolCall& call : reply.tool_calls) json["tool_calls"].push_back(call_json(call));
  for (const Diagnostics& token : reply.diagnostics) json["diagnostics"].push_back(json_of(token));
  for (const ScoredToken& token : reply.prompt) json["prompt"].push_back(json_of(token));
  return dump_json(json);
}

std::string to_json(const TrainingReport& report) {
  const auto mean = [](const Loss& loss) { return loss.tokens > 0 ? Json(loss.mean()) : Json(); };
  return dump_json({{"examples", report.examples},
                    {"held_out", report.held_out},
                    {"steps", report.steps},
                    {"first_step", report.first_step},
                    {"step", report.step},
                    {"loss", report.loss},
                    {"gradient_norm", report.gradient_norm},
                    {"held_out_loss_before", mean(report.held_out_before)},
                    {"held_out_loss", mean(report.held_out_after)},
                    {"tokens", report.tokens},
                    {"computed_tokens", report.rows},
                    {"seconds", report.seconds},
                    {"seconds_left", report.seconds_left},
                    {"tokens_per_second", report.tokens_per_second()},
                    {"memory_bytes", report.memory_bytes}});
}

}  // namespace isotone
