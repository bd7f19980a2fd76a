// The files that sentence-transformers keeps beside a model. Any of them may be absent.
#pragma once

#include <string>

#include "model/embedding_settings.h"

namespace isotone {

// What comes before the model: its prompts, its longest text, and lower case.
void read_sentence_inputs(const std::string& folder, EmbeddingSettings& settings);

// What comes after it: the modules that modules.json lists.
void read_sentence_modules(const std::string& folder, EmbeddingSettings& settings);

// What a cross-encoder applies to its score.
Activation read_score_activation(const Checkpoint& checkpoint);

}  // namespace isotone
