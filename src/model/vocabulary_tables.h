// The embedding and the head, which may be one matrix and may be padded.
#pragma once

#include <optional>

#include "model/spec.h"
#include "model/tensor_finder.h"

namespace isotone {

// Both are [vocabulary, width].
struct VocabularyTables {
  FoundTensor embedding;
  std::optional<FoundTensor> head;  // unset when it is the embedding
};

VocabularyTables find_vocabulary_tables(const ModelSpec& spec, TensorFinder& tensors);

}  // namespace isotone
