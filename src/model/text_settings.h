// The parts of load_text: one reader for each format, and what they share.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "formats/checkpoint.h"
#include "model/load.h"

namespace isotone {

LoadedText read_hugging_face_text(const Checkpoint& checkpoint, const TokenizerOptions& options);
LoadedText read_gguf_text(const Checkpoint& checkpoint, const TokenizerOptions& options);
LoadedText read_rdrr_text(const Checkpoint& checkpoint, const TokenizerOptions& options);
LoadedText read_s0_text(const Checkpoint& checkpoint, const TokenizerOptions& options);

// Keeps a failure for when text is needed, since a model can still run on token ids.
void try_tokenizer(const std::function<Tokenizer()>& read, LoadedText& text);

// Unset if the field is, or if it lies outside [0, vocabulary): files use -1 for none, and keep
// ids from the larger model that they were copied from.
std::optional<int32_t> read_token_id(const Field& field, int64_t vocabulary);
// Those of a list that lie inside, in order and each once.
std::vector<int32_t> read_token_ids(const Field& list, int64_t vocabulary);

// The number of ids that exist: the tokenizer's if there is one, or else what the model states.
int64_t count_token_ids(const LoadedText& text, const Field& stated);

// A model's own defaults for sampling; any may be unset.
struct SamplingFields {
  Field temperature;
  Field top_k;
  Field top_p;
  Field min_p;
  Field repetition_penalty;
  Field repetition_window;
};

std::map<std::string, double> read_sampling(const SamplingFields& fields);

}  // namespace isotone
