// What a request for text may say, and what comes back.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "isotone/adapter.h"
#include "isotone/chat.h"

#pragma GCC visibility push(default)
namespace isotone {

// The logits behind one new token, before any sampling setting touched them.
struct Diagnostics {
  struct Candidate {
    int32_t id = 0;
    float logit = 0;
    float probability = 0;
    std::string text;
  };
  std::vector<Candidate> top;  // best first
  float min_logit = 0;         // of the finite logits
  float max_logit = 0;
  int nans = 0;
  int infinities = 0;
};

// A token of the reply, or of the prompt, with what the model thought of it.
struct ScoredToken {
  int32_t id = 0;
  float logprob = 0;        // if asked for
  Diagnostics diagnostics;  // if asked for
};

// A piece of a reply. The pieces of each kind, joined, are the Reply's field of that kind.
struct Delta {
  enum class Kind { text, reasoning, tool_call };
  Kind kind = Kind::text;
  std::string_view text;  // valid UTF-8; of a call, the next part of its arguments
  int call = 0;           // index into Reply::tool_calls
  std::string_view id;    // in the first piece of a call alone
  std::string_view name;  // likewise
};

// An unset field takes the model's setting. The callbacks run on the calling thread, and an
// exception from one ends the request and reaches the caller.
struct GenerateOptions {
  std::optional<int> max_tokens;
  std::optional<double> temperature;
  std::optional<int> top_k;
  std::optional<double> top_p;
  std::optional<double> min_p;
  std::optional<double> repetition_penalty;
  std::optional<double> presence_penalty;   // taken from the logit of each token already in the reply
  std::optional<double> frequency_penalty;  // likewise, for each time it is there
  std::vector<std::pair<int32_t, float>> logit_bias;
  std::optional<uint32_t> seed;
  std::optional<std::vector<std::string>> stop;
  std::optional<std::vector<int32_t>> stop_ids;
  std::optional<bool> ignore_eos;
  std::optional<std::vector<AdapterUse>> adapters;  // added in this order

  std::string schema;  // a JSON Schema that Reply::text must satisfy; empty for free text

  // These are for chat alone.
  std::vector<Tool> tools;
  ToolChoice tool_choice;
  std::optional<bool> reasoning;   // whether a model that can reason first does
  std::string template_variables;  // a JSON object, such as {"reasoning_effort": "low"}
  bool continue_last = false;      // the reply goes on from the last message, an assistant's

  bool logprobs = false;      // fills Reply::logprobs
  int top = 0;                // fills Reply::diagnostics, with this many candidates each
  bool score_prompt = false;  // fills Reply::prompt, even when max_tokens is 0

  // Called once the request is known to be valid, before it waits or runs.
  std::function<void(int prompt_tokens)> on_start;
  // Gets Reply::text piece by piece, each valid UTF-8.
  std::function<void(std::string_view text)> on_text;
  // Gets the text, the reasoning and the tool calls, in order.
  std::function<void(const Delta& delta)> on_delta;
  // Gets each new token, before any piece that it completes.
  std::function<void(const ScoredToken& token)> on_token;
  // Asked after every step, also in prefill and while the request waits; true ends the reply.
  std::function<bool()> cancelled;
};

// What a GPU did in the steps of one request, which other requests may have shared.
struct GpuStats {
  int batched_steps = 0;  // queued ahead of the host
  int single_steps = 0;
  double batched_ms = 0;
  double single_ms = 0;
  double recording_ms = 0;  // describing steps and launching them
  double waiting_ms = 0;
  int64_t submissions = 0;  // of kernels or of whole graphs
  int64_t waits = 0;
  int64_t rescaled_rows = 0;  // that f16 could not hold as they were
  int64_t memory_bytes = 0;
};

// How many tokens chose each expert of one layer.
struct ExpertLoad {
  std::string operation;  // its id
  std::vector<int64_t> tokens;
};

// The expert cache, whose counts run from the model's loading.
struct ExpertCacheStats {
  int64_t hits = 0;
  int64_t misses = 0;
  int64_t evictions = 0;
  int64_t used_bytes = 0;
  int64_t allowed_bytes = 0;
  int resident = 0;  // experts
  int leased = 0;
  int pinned = 0;
  std::vector<int64_t> layer_bytes;

  double hit_rate() const {
    return hits == 0 ? 0 : static_cast<double>(hits) / static_cast<double>(hits + misses);
  }
};

struct Stats {
  int prompt_tokens = 0;
  int cached_tokens = 0;  // of the prompt, not computed again
  int generated_tokens = 0;
  int drafted_tokens = 0;
  int accepted_tokens = 0;  // of those
  double load_ms = 0;
  double first_token_ms = 0;  // from the call, so with the template and the tokenizer
  double prefill_ms = 0;      // from the first step to the first token
  double decode_ms = 0;       // from the first token to the last
  double total_ms = 0;        // of the call
  int64_t memory_bytes = 0;   // the most that the process has had resident
  std::optional<GpuStats> gpu;
  std::vector<ExpertLoad> experts;  // of all tokens computed meanwhile, other requests' included
  std::optional<ExpertCacheStats> expert_cache;
};

// A part of the compiled program.
struct Kernel {
  std::string operation;  // its id, or the ids of a fused group joined by '+'
  std::string kind;       // such as "matmul"
  std::string name;       // such as "avx2 q4_k"
};

// Empty unless the setting generation.profile is true.
struct Profile {
  struct Run {
    int kernel = 0;  // index into `kernels`
    bool decode = false;
    double start_ms = 0;
    double ms = 0;
    int64_t bytes = 0;       // of weights and cache read
    int64_t operations = 0;  // two for each multiply-add
  };
  std::vector<Kernel> kernels;
  std::vector<Run> runs;
  std::vector<ExpertLoad> experts;  // as in Stats; for a benchmark, over all its runs
};

enum class FinishReason { stop, length, cancelled, tool_calls };

struct Reply {
  std::string text;             // without the stop token or stop text
  std::vector<int32_t> ids;     // the new tokens, a final stop token included
  std::vector<float> logprobs;  // of each, under the model's own distribution
  std::vector<Diagnostics> diagnostics;
  std::vector<ScoredToken> prompt;  // nothing predicts the first, which has only its id
  std::string reasoning;
  std::vector<ToolCall> tool_calls;
  std::string stop_text;  // the one that ended the reply, if any did
  FinishReason finish_reason = FinishReason::length;
  uint32_t seed = 0;
  Stats stats;
  Profile profile;
};

}  // namespace isotone
#pragma GCC visibility pop
