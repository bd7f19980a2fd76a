// The axes of the promise, and the seeded drawing of one combination. promise_test.cpp runs them.
#pragma once

#include <filesystem>
#include <set>

#include "backend/cpu/cpu.h"
#include "engine/replies.h"
#include "engine/tight_budget.h"
#include "isotone/embedder.h"

namespace isotone::promise {

class Dice {
 public:
  explicit Dice(std::seed_seq seed) : random_(seed) {}

  uint32_t any() { return random_(); }
  int below(size_t limit) { return static_cast<int>(any() % limit); }
  bool one_in(int chances) { return below(chances) == 0; }
  template <class T>
  T pick(const std::vector<T>& choices) {
    return choices[below(choices.size())];
  }

 private:
  std::mt19937 random_;
};

// Trials take these in turn: each fixture that generates, and a wide model in each format.
struct Row {
  std::string fixture;  // a path, or empty for the wide model
  std::string format;   // of the wide model
};

inline std::vector<Row> list_rows() {
  std::set<std::string> paths;
  for (const auto& entry : std::filesystem::directory_iterator("fixtures")) {
    const std::string path = entry.path();
    if (entry.is_directory() && !path.ends_with("__pycache__") && kind_of_model(path) == ModelKind::generator)
      paths.insert(path);
  }
  std::vector<Row> rows;
  for (const std::string& format : quantize_names()) rows.push_back({.format = format});
  for (const std::string& path : paths) rows.push_back({.fixture = path});
  return rows;
}

struct Axis {
  const char* key;
  std::vector<const char*> values;  // "" leaves it unset
};
using Axes = std::vector<Axis>;

// These may change a reply, so the plain run has them too.
inline const Axes kFixtureFormat{
    {"engine.quantize",
     {"", "", "", "f32", "f16", "bf16", "q8_0", "q4_0", "q5_1", "q4_k_m", "iq4_nl", "mxfp4"}}};
inline const Axes kStore{{"kvcache.kvDtype", {"f16", "f16", "f32", "q8", "q4", "tiered", "tiered", "basis"}},
                         {"kvcache.tiering.hotWindow", {"1", "64"}}};
inline const Axes kTieredStore{{"kvcache.tiering.mode", {"int8", "int4"}}};

// These may not.
inline const Axes kCircumstances{{"engine.threads", {"1", "1", "2", "3", "5"}},
                                 {"engine.chunk", {"", "", "1", "7", "16", "61", "128"}},
                                 {"engine.mixedChunk", {"", "5", "64"}},
                                 {"engine.maxSequences", {"", "", "", "1", "2"}},
                                 {"kvcache.pageSize", {"", "", "128", "192"}},
                                 {"kvcache.layout", {"", "", "", "", "", "contiguous"}},
                                 {"speculative.adaptive", {"true", "false", "false", "false"}},
                                 {"speculative.numDraftTokens", {"", "1", "5"}},
                                 {"largeWeights.safetyRatio", {"", "0"}},
                                 {"largeWeights.lmHeadChunkRows", {"", "32"}},

                                 {"moe.cache.policy", {"frequency", "lru"}}};
inline const Axes kGpuCircumstances{{"batching.batchSize", {"", "1", "7"}},
                                    {"batching.stopCheckMode", {"batch", "per-token"}},
                                    {"generation.disableCommandBatching", {"false", "false", "true"}},
                                    // Without streaming there are graphs and run-ahead.
                                    {"largeWeights.safetyRatio", {"", "0.9"}}};

inline void draw(Dice& dice, const Axes& axes, std::vector<Setting>& settings) {
  for (const Axis& axis : axes) {
    if (const std::string value = dice.pick(axis.values); !value.empty())
      settings.push_back({axis.key, value});
  }
}

// The last value given, or nothing.
inline std::string value_of(const std::vector<Setting>& settings, std::string_view key) {
  const auto found = std::find_if(settings.rbegin(), settings.rend(),
                                  [&](const Setting& setting) { return setting.key == key; });
  return found == settings.rend() ? "" : found->value;
}

// What the model has been through when the requests that matter arrive.
enum class CacheState { cold, memory, partial, next_turn, disk, evicted };
inline const std::vector<std::string> kCacheStateNames{"cold",      "memory", "partial",
                                                       "next turn", "disk",   "evicted"};

// How a round of requests arrives. Each nested one starts at the first token of the one before.
enum class Batch { in_turn, nested, threads };
inline const std::vector<std::string> kBatchNames{"in turn", "nested", "threads"};

// The CPU's kernel sets that give the same bits for any weights.
inline std::vector<std::string> alike_kernel_sets() {
  std::vector<std::string> sets = usable_cpu_kernel_sets();
  std::erase(sets, "avx512-bf16");
  std::erase(sets, "amx");
  return sets;
}

inline std::string flags_of(const std::vector<Setting>& settings) {
  std::string text;
  for (const Setting& setting : settings) text += fmt::format(" --set {}={}", setting.key, setting.value);
  return text;
}

}  // namespace isotone::promise
