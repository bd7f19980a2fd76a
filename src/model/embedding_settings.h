// How a model's hidden states become one vector for a text, or one score for a pair of texts.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "formats/checkpoint.h"
#include "model/pooled_head.h"
#include "program/program.h"

namespace isotone {

// The parts of a checkpoint that act after pooling, and so are in no program.
inline constexpr std::array<std::string_view, 4> kPooledHeadParts{"pooler", "classifier", "first_projection",
                                                                  "second_projection"};

enum class Pooling { last, mean, cls };

struct EmbeddingSettings {
  PooledHead head;
  std::optional<Pooling> pooling;  // unset where the model does not say
  bool pools_prompt = true;
  bool scores = false;                         // a cross-encoder: the head gives one number
  std::optional<int> max_tokens;               // the longest text that the model was tuned for
  bool lowercase = false;                      // of the text, before the tokenizer sees it
  std::map<std::string, std::string> prompts;  // by name
  std::string default_prompt;                  // its text
};

// `width` is that of the hidden states. Throws on a setting that is not supported.
EmbeddingSettings read_embedding_settings(const Checkpoint& checkpoint, int width);

// Whether no row sees a later one.
bool is_causal(const Program& program);

}  // namespace isotone
