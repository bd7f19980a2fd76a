#include "model/embedding_settings.h"

#include <algorithm>

#include "base/fail.h"
#include "model/family.h"
#include "model/sentence_modules.h"
#include "model/tensor_finder.h"

namespace isotone {
namespace {

void add_part(TensorFinder& tensors, Part part, Activation activation, PooledHead& head) {
  const Matrix weight = tensors.matrix(part, TensorFinder::kAnyRows, head.width()).matrix;
  std::vector<float> bias;
  if (tensors.has(part, TensorKind::bias)) {
    bias = tensors.vector(part, TensorKind::bias, weight.rows()).matrix.read_floats(0, 1);
  }
  head.add_product(weight, std::move(bias), activation);
}

void read_classifier(const Checkpoint& checkpoint, TensorFinder& tensors, EmbeddingSettings& settings) {
  if (tensors.knows({"pooler"})) {
    add_part(tensors, {"pooler"}, Activation::tanh, settings.head);
    settings.pooling = Pooling::cls;
  } else {
    settings.pooling = Pooling::last;
  }
  add_part(tensors, {"classifier"}, read_score_activation(checkpoint), settings.head);
  if (settings.head.width() != 1) {
    fail("{}: this classifier has {} labels; use an embedding model, or a cross-encoder with one score",
         checkpoint.path, settings.head.width());
  }
  settings.scores = true;
}

void read_gguf_settings(const Checkpoint& checkpoint, TensorFinder& tensors, EmbeddingSettings& settings) {
  const Field& metadata = checkpoint.metadata;
  if (tensors.has({"classifier"}, TensorKind::weight)) {
    fail("{}: a cross-encoder cannot be run from GGUF; use its Hugging Face folder", checkpoint.path);
  }
  for (const std::string_view part : {"first_projection", "second_projection"}) {
    if (tensors.has({part}, TensorKind::weight))
      add_part(tensors, {part}, Activation::identity, settings.head);
  }
  const Field type = metadata[fmt::format("{}.pooling_type", metadata["general.architecture"].text())];
  const int64_t number = type ? type.integer(0, 1000) : 0;
  if (number == 0) return;
  if (number > 3) type.reject("only 1 (mean), 2 (cls) and 3 (last) are supported; use another model");
  settings.pooling = number == 1 ? Pooling::mean : number == 2 ? Pooling::cls : Pooling::last;
  // The file does not record whether the model does this, and nearly every one does.
  settings.head.add_unit_length();
}

}  // namespace

EmbeddingSettings read_embedding_settings(const Checkpoint& checkpoint, int width) {
  const Family family(checkpoint);
  TensorFinder tensors(checkpoint, family);
  EmbeddingSettings settings{.head = PooledHead(width)};
  if (checkpoint.format == Checkpoint::Format::gguf) {
    read_gguf_settings(checkpoint, tensors, settings);
  } else if (checkpoint.format == Checkpoint::Format::hugging_face) {
    read_sentence_inputs(checkpoint.path, settings);
    if (tensors.has({"classifier"}, TensorKind::weight)) {
      read_classifier(checkpoint, tensors, settings);
    } else {
      read_sentence_modules(checkpoint.path, settings);
    }
  }
  return settings;
}

bool is_causal(const Program& program) {
  return std::all_of(program.operations.begin(), program.operations.end(), [](const Operation& operation) {
    const auto* attention = std::get_if<Attention>(&operation.action);
    return attention == nullptr || attention->causal;
  });
}

}  // namespace isotone
