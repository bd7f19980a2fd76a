// From texts and pairs of texts to the tokens that an embedder or a cross-encoder reads.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/embed/pooler.h"
#include "isotone/embedder.h"
#include "model/load.h"

namespace isotone {

// What the model can take.
struct InputLimits {
  int context = 0;
  int vocabulary = 0;
  int segments = 0;  // token types; 0 if it reads none
};

// Immutable, and safe from many threads.
class EmbeddingInputs {
 public:
  // `model` must outlive it. Throws if there is no tokenizer.
  EmbeddingInputs(const LoadedText& text, const EmbeddingSettings& model, const Settings& settings,
                  InputLimits limits, Warn warn);

  std::vector<PooledText> texts(std::span<const std::string> texts, const EmbedOptions& options) const;
  std::vector<PooledText> tokens(std::span<const std::vector<int32_t>> texts,
                                 const EmbedOptions& options) const;
  std::vector<PooledText> pairs(std::string_view query, std::span<const std::string> documents,
                                const EmbedOptions& options) const;

 private:
  std::string choose_prompt(const EmbedOptions& options) const;
  std::vector<int32_t> encode(std::string_view text) const;
  // Throws, naming `what`, unless a text of this size can be cut to the context.
  void check_length(const std::string& what, std::string_view text, const EmbedOptions& options) const;
  void check_cut(const std::string& what, size_t tokens, size_t added, const EmbedOptions& options) const;
  void check_known(const std::string& what, const SegmentedIds& tokens) const;
  void report_cuts(size_t cut, size_t total) const;

  Tokenizer tokenizer_;
  const EmbeddingSettings& model_;
  InputLimits limits_;
  Warn warn_;
  std::vector<int32_t> before_;
  std::vector<int32_t> after_;
};

}  // namespace isotone
