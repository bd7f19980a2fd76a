#include "isotone/session.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "engine/model_state.h"

namespace isotone {

Session::Session(Model model, std::optional<std::vector<AdapterUse>> adapters)
    : model_(std::move(model)),
      adapters_(std::move(adapters).value_or(ModelAccess::state(model_)->adapters)) {
  ModelAccess::state(model_)->binder().bind(adapters_);
}

std::vector<float> Session::append(std::span<const int32_t> ids, const std::function<bool()>& cancelled) {
  const ModelAccess::State& state = *ModelAccess::state(model_);
  std::vector<int32_t> longer = tokens_;
  longer.insert(longer.end(), ids.begin(), ids.end());
  std::vector<float> logits = state.engine().logits(
      longer, longer.size() - 1, {.adapters = state.binder().bind(adapters_), .cancelled = cancelled});
  if (!logits.empty()) tokens_ = std::move(longer);
  return logits;
}

Reply Session::generate(GenerateOptions options) {
  if (options.adapters) fail_usage("a session keeps the adapters that it was made with");
  options.adapters = adapters_;
  Reply reply = model_.complete(std::vector(tokens_), options);
  tokens_.insert(tokens_.end(), reply.ids.begin(), reply.ids.end());
  return reply;
}

void Session::roll_back(size_t length) {
  if (length > tokens_.size())
    fail_usage("a session of {} tokens cannot go back to {}", tokens_.size(), length);
  tokens_.resize(length);
}

int Session::cache_layers() const {
  return static_cast<int>(ModelAccess::state(model_)->program.cache_layers.size());
}

KeysAndValues Session::keys_and_values(int layer) const {
  const ModelAccess::State& state = *ModelAccess::state(model_);
  if (layer < 0 || layer >= cache_layers())
    fail_usage("there is no cache layer {}; the model has {}", layer, cache_layers());
  if (state.engine().kv_store().kind != KvStore::Kind::floats)
    fail_usage("keys and values can be read only from the KV stores f16 and f32");
  const auto& shape = state.program.cache_layers[layer];
  const int length = static_cast<int>(tokens_.size());
  const int positions = shape.window > 0 ? std::min(length, shape.window) : length;
  const size_t size = static_cast<size_t>(positions) * shape.kv_heads * shape.head_dim;
  KeysAndValues result{.first_position = length - positions,
                       .positions = positions,
                       .heads = shape.kv_heads,
                       .head_size = shape.head_dim,
                       .keys = std::vector<float>(size),
                       .values = std::vector<float>(size)};
  if (length == 0) return result;
  const auto read = [&](Executor& executor, StepSequence range) {
    range.first_position = result.first_position;
    range.rows = positions;
    executor.read_cache(layer, range, result.keys, result.values);
  };
  state.engine().logits(tokens_, length - 1,
                        {.adapters = state.binder().bind(adapters_), .read_cache = read});
  return result;
}

}  // namespace isotone
