// A loaded model. Every failure throws isotone::Error, and nothing is printed.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "isotone/error.h"
#include "isotone/generation.h"
#include "isotone/model_data.h"

#pragma GCC visibility push(default)
namespace isotone {

struct Setting {
  std::string key;                     // such as "sampling.topK"; docs/configuration.md lists them
  std::string value;                   // JSON, or a bare word
  std::string source = "LoadOptions";  // for error messages and listings
};

struct LoadOptions {
  std::string config_file;
  std::vector<Setting> settings;  // applied in order, after the file
  bool weights = true;            // false loads only the tokenizer and the chat template
  // Kept by the model, and called on the thread of the call that draws the warning.
  std::function<void(std::string_view message)> on_warning;
  std::function<void(std::string_view file, int64_t done, int64_t total)> on_download;
};

struct ModelInfo {
  std::string family;
  std::string device;
  std::string kernel_set;
  int threads = 0;
  int context = 0;     // the most tokens in a prompt and its reply
  int vocabulary = 0;  // logits in a row
  bool has_tokenizer = false;
  bool chat = false;  // whether a plain prompt is best sent as a user's message
};

// What the engine holds now, and has done since it was loaded.
struct ModelStatus {
  int running = 0;              // requests
  int waiting = 0;              // for room in the cache or in a step
  int64_t cache_positions = 0;  // that the cache has room for
  int64_t used_positions = 0;   // by requests
  int64_t kept_positions = 0;   // for later prompts
  int64_t disk_bytes = 0;       // of prefixes in kvcache.directory
  int64_t steps = 0;
  int64_t preemptions = 0;
  int64_t drafted_tokens = 0;
  int64_t accepted_tokens = 0;
  std::optional<ExpertCacheStats> expert_cache;
};

class Model;

struct PerplexityOptions {
  int context = 512;
  int chunks = 0;                  // 0 for all
  const Model* against = nullptr;  // a reference with the same tokenizer
  std::function<void(int done, int total, double perplexity)> on_chunk;
};

struct Perplexity {
  double perplexity = 0;
  double standard_error = 0;
  int chunks = 0;
  int64_t tokens = 0;  // that were scored
  // The rest compare with PerplexityOptions::against.
  double against_perplexity = 0;
  double kl_divergence = 0;   // mean, in nats, of this model from the reference
  double same_top_token = 0;  // the share of positions
};

// Copies share one model. Every method is safe from many threads, whose requests share steps and
// get the bits that they would get alone.
class Model {
 public:
  // `name` is a Hugging Face folder, a GGUF file, or a hub name: owner/name or owner/name:Q4_K_M.
  explicit Model(const std::string& name, const LoadOptions& options = {});
  static Model from_memory(ModelData data, const LoadOptions& options = {});

  const ModelInfo& info() const;
  ModelStatus status() const;

  // Replies through the chat template. The text of a special token in a message stays text.
  Reply chat(const std::vector<Message>& messages, const GenerateOptions& options = {}) const;
  // Continues a raw prompt, in which special tokens are read, after a BOS if the model wants one.
  Reply complete(std::string_view prompt, const GenerateOptions& options = {}) const;
  // Continues exactly these tokens.
  Reply complete(std::span<const int32_t> ids, const GenerateOptions& options = {}) const;

  // The logits after each token from `first` on: [ids.size() - first, info().vocabulary]. Earlier
  // tokens come from the cache where they can, so a long sequence may be read a slice at a time.
  // There are none if `cancelled`, which is asked between steps, says true.
  std::vector<float> logits(std::span<const int32_t> ids, size_t first = 0,
                            const std::function<bool()>& cancelled = {}) const;
  // The token that complete() would draw from these logits, [info().vocabulary], after `prompt` and the
  // `reply` so far. Only the sampling options and the schema count.
  int32_t sample(std::span<const float> logits, std::span<const int32_t> prompt,
                 std::span<const int32_t> reply, const GenerateOptions& options = {}) const;
  // Cuts the text into chunks of the context, and scores the second half of each, as llama.cpp does.
  Perplexity perplexity(std::string_view text, const PerplexityOptions& options = {}) const;

  // Throws, naming both, unless the adapter was made for this model.
  void check_adapter(const Adapter& adapter) const;
  // Throws for a text far beyond the context, without tokenizing all of it, as chat() and complete() do.
  void check_length(std::string_view prompt) const;

  // Adds no BOS or EOS.
  std::vector<int32_t> tokenize(std::string_view text) const;
  // The prompt that complete() would run.
  std::vector<int32_t> tokenize_prompt(std::string_view prompt) const;
  std::string detokenize(std::span<const int32_t> ids) const;
  // The bytes of one token, special or not, which need not be whole characters.
  std::string token_bytes(int32_t id) const;
  // The prompt that chat() would run.
  std::vector<int32_t> tokenize_chat(const std::vector<Message>& messages,
                                     const GenerateOptions& options = {}) const;
  // The prompt, ready for a reply, for the JSON {messages, tools}. Other keys are template variables.
  std::string render_chat(std::string_view conversation_json) const;

 private:
  friend struct ModelAccess;
  struct State;
  explicit Model(std::shared_ptr<State> state);

  std::shared_ptr<State> state_;
};

}  // namespace isotone
#pragma GCC visibility pop
