// A sequence of tokens that the caller grows, branches and cuts back.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "isotone/model.h"

#pragma GCC visibility push(default)
namespace isotone {

// What one attention layer remembers. Keys are as attention reads them, so after any rotation.
struct KeysAndValues {
  int first_position = 0;  // 0, unless the layer has a window
  int positions = 0;
  int heads = 0;
  int head_size = 0;
  std::vector<float> keys;  // both [positions, heads, head_size]
  std::vector<float> values;
};

// Its keys and values lie in the model's prefix cache, where forks share them. If other requests push them
// out, they are computed again, to the same bits. One thread at a time may change a session; different
// sessions share steps. A call that throws leaves it as it was.
class Session {
 public:
  // By default with the model's own adapters.
  explicit Session(Model model, std::optional<std::vector<AdapterUse>> adapters = std::nullopt);

  const std::vector<int32_t>& tokens() const { return tokens_; }
  // Gives the logits after the last token, [vocabulary]. If `cancelled` says true, which it is asked between
  // steps, there are none and nothing is added.
  std::vector<float> append(std::span<const int32_t> ids, const std::function<bool()>& cancelled = {});
  // Continues the tokens, as Model::complete() would, and adds the reply's.
  Reply generate(GenerateOptions options = {});
  Session fork() const { return *this; }
  // Keeps the first so many tokens.
  void roll_back(size_t length);

  // The layers that have keys and values of their own.
  int cache_layers() const;
  // Throws unless the KV store is f16 or f32.
  KeysAndValues keys_and_values(int layer) const;

 private:
  Model model_;
  std::vector<AdapterUse> adapters_;
  std::vector<int32_t> tokens_;
};

}  // namespace isotone
#pragma GCC visibility pop
