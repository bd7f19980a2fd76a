// Embeddings of texts, and a cross-encoder's scores for pairs. Every failure throws isotone::Error.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "isotone/model.h"

#pragma GCC visibility push(default)
namespace isotone {

enum class ModelKind { generator, embedder, cross_encoder };

// What the model was made for, from its headers. An Embedder also takes a generator.
ModelKind kind_of_model(const std::string& name, const LoadOptions& options = {});

struct EmbedOptions {
  // Which of the model's prompts goes before each text: unset for its default, and empty for none.
  std::optional<std::string> prompt_name;
  // Cuts a text to the context, with a warning. Otherwise one that is too long is an error.
  bool truncate = false;
  // Takes each embedding in turn as it is ready, and then embed() returns none.
  std::function<void(std::span<const float> embedding)> on_embedding;
  // Called once the texts are known to be valid, with the tokens of them all.
  std::function<void(int64_t tokens)> on_start;
  // Asked between texts; true ends the call, with the results so far.
  std::function<bool()> cancelled;
};

// Copies share one model, and calls from many threads take turns. Texts share steps, and each gets
// the bits that it would get alone. All the texts of a call are checked before any is run.
class Embedder {
 public:
  // `name` is as for Model.
  explicit Embedder(const std::string& name, const LoadOptions& options = {});

  int context() const;     // the most tokens in a text or a pair
  int dimensions() const;  // of an embedding

  // One for each text. Throws if the model is a cross-encoder.
  std::vector<std::vector<float>> embed(std::span<const std::string> texts,
                                        const EmbedOptions& options = {}) const;
  // The same for exactly these tokens, to which nothing is added.
  std::vector<std::vector<float>> embed_tokens(std::span<const std::vector<int32_t>> texts,
                                               const EmbedOptions& options = {}) const;
  // One for each document; the higher, the better it answers. Throws unless the model is a cross-encoder.
  std::vector<float> score(std::string_view query, std::span<const std::string> documents,
                           const EmbedOptions& options = {}) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace isotone
#pragma GCC visibility pop
