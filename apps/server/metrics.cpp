#include "server/metrics.h"

#include <fmt/core.h>

#include "system/resources.h"

namespace isotone::server {
namespace {

std::string heading(std::string_view name, std::string_view type, std::string_view help) {
  return fmt::format("# HELP isotone_{0} {2}\n# TYPE isotone_{0} {1}\n", name, type, help);
}

std::string series(std::string_view name, int64_t value, std::string_view help) {
  return heading(name, name.ends_with("_total") ? "counter" : "gauge", help) +
         fmt::format("isotone_{} {}\n", name, value);
}

std::string expert_cache_text(const ExpertCacheStats& cache) {
  std::string lines =
      series("expert_cache_hits_total", cache.hits, "Times that a step found an expert resident.") +
      series("expert_cache_misses_total", cache.misses, "Times that a step had to load one.") +
      series("expert_cache_evictions_total", cache.evictions, "Experts that left to make room.") +
      heading("expert_cache_hit_rate", "gauge", "The share of hits since the model was loaded.") +
      fmt::format("isotone_expert_cache_hit_rate {}\n", cache.hit_rate()) +
      series("expert_cache_used_bytes", cache.used_bytes, "Memory that resident experts take.") +
      series("expert_cache_allowed_bytes", cache.allowed_bytes, "The most that they may take.") +
      series("expert_cache_resident", cache.resident, "Experts in the cache.") +
      series("expert_cache_leased", cache.leased, "Of those, the ones in use.") +
      series("expert_cache_pinned", cache.pinned, "Of those, the ones that never leave.") +
      heading("expert_cache_layer_bytes", "gauge", "Memory that each layer's resident experts take.");
  for (size_t layer = 0; layer < cache.layer_bytes.size(); ++layer)
    lines +=
        fmt::format("isotone_expert_cache_layer_bytes{{layer=\"{}\"}} {}\n", layer, cache.layer_bytes[layer]);
  return lines;
}

std::string engine_text(const ModelStatus& status) {
  return (status.expert_cache ? expert_cache_text(*status.expert_cache) : "") +
         series("sequences_running", status.running, "Sequences that take part in steps.") +
         series("sequences_waiting", status.waiting, "Sequences that wait for room in the cache or a step.") +
         series("cache_positions", status.cache_positions, "Positions that the cache has room for.") +
         series("cache_used_positions", status.used_positions, "Positions that requests use.") +
         series("cache_kept_positions", status.kept_positions, "Positions kept for later prompts.") +
         series("cache_disk_bytes", status.disk_bytes, "Size of the prefixes on disk.") +
         series("steps_total", status.steps, "Steps of the model.") +
         series("drafted_tokens_total", status.drafted_tokens, "Guessed tokens that a step verified.") +
         series("accepted_tokens_total", status.accepted_tokens, "Of those, the ones that were right.") +
         series("preemptions_total", status.preemptions, "Times that a sequence gave up its pages.");
}

}  // namespace

void Metrics::Histogram::add(double seconds) {
  for (size_t i = 0; i < kBounds.size(); ++i) within_[i] += seconds <= kBounds[i] ? 1 : 0;
  ++count_;
  sum_ += seconds;
}

std::string Metrics::Histogram::text(std::string_view name, std::string_view help) const {
  std::string lines = heading(name, "histogram", help);
  for (size_t i = 0; i < kBounds.size(); ++i) {
    lines += fmt::format("isotone_{}_bucket{{le=\"{}\"}} {}\n", name, kBounds[i], within_[i]);
  }
  return lines +
         fmt::format("isotone_{0}_bucket{{le=\"+Inf\"}} {1}\nisotone_{0}_sum {2}\nisotone_{0}_count {1}\n",
                     name, count_, sum_);
}

void Metrics::add_request(std::string_view route, int status, const Usage& usage, double seconds) {
  const std::lock_guard lock(mutex_);
  ++requests_[{route, status}];
  tokens_.prompt += usage.prompt;
  tokens_.cached += usage.cached;
  tokens_.generated += usage.generated;
  if (usage.prompt > 0) duration_.add(seconds);
}

void Metrics::add_first_token(double seconds) {
  const std::lock_guard lock(mutex_);
  first_token_.add(seconds);
}

std::string Metrics::text(WorkerPool::Load load, const Model* model) const {
  std::string lines = series("requests_running", load.running, "Workers in use, of --parallel.") +
                      series("requests_queued", load.queued, "Requests that wait for a worker.") +
                      series("peak_resident_bytes", peak_resident_bytes(), "The most memory held so far.");
  if (model != nullptr) lines += engine_text(model->status());
  const std::lock_guard lock(mutex_);
  lines += heading("requests_total", "counter", "Requests by route and status; 499 if the client left.");
  for (const auto& [labels, count] : requests_) {
    lines += fmt::format("isotone_requests_total{{route=\"{}\",status=\"{}\"}} {}\n", labels.first,
                         labels.second, count);
  }
  return lines +
         series("prompt_tokens_total", tokens_.prompt, "Tokens of prompts and of texts to embed or rerank.") +
         series("cached_tokens_total", tokens_.cached, "Of those, the tokens that were not computed again.") +
         series("generated_tokens_total", tokens_.generated, "New tokens.") +
         first_token_.text("first_token_seconds", "From a request's arrival to its first token.") +
         duration_.text("request_seconds", "From arrival to the end, of requests that ran a model.");
}

}  // namespace isotone::server
