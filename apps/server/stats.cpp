#include "server/stats.h"

namespace isotone::server {

JsonText stats_json(const Stats& stats) {
  JsonText json = object({{"prompt_tokens", stats.prompt_tokens},
                          {"cached_tokens", stats.cached_tokens},
                          {"generated_tokens", stats.generated_tokens},
                          {"drafted_tokens", stats.drafted_tokens},
                          {"accepted_tokens", stats.accepted_tokens},
                          {"load_ms", stats.load_ms},
                          {"first_token_ms", stats.first_token_ms},
                          {"prefill_ms", stats.prefill_ms},
                          {"decode_ms", stats.decode_ms},
                          {"total_ms", stats.total_ms},
                          {"memory_bytes", stats.memory_bytes}});
  if (const auto& cache = stats.expert_cache) {
    json.add("expert_cache", object({{"hits", cache->hits},
                                     {"misses", cache->misses},
                                     {"evictions", cache->evictions},
                                     {"hit_rate", cache->hit_rate()},
                                     {"used_bytes", cache->used_bytes},
                                     {"allowed_bytes", cache->allowed_bytes},
                                     {"resident", cache->resident},
                                     {"leased", cache->leased},
                                     {"pinned", cache->pinned},
                                     {"layer_bytes", cache->layer_bytes}}));
  }
  if (!stats.gpu) return json;
  const GpuStats& gpu = *stats.gpu;
  return json.add("gpu", object({{"batched_steps", gpu.batched_steps},
                                 {"batched_ms", gpu.batched_ms},
                                 {"single_steps", gpu.single_steps},
                                 {"single_ms", gpu.single_ms},
                                 {"recording_ms", gpu.recording_ms},
                                 {"submissions", gpu.submissions},
                                 {"waits", gpu.waits},
                                 {"waiting_ms", gpu.waiting_ms},
                                 {"rescaled_rows", gpu.rescaled_rows},
                                 {"memory_bytes", gpu.memory_bytes}}));
}

}  // namespace isotone::server
