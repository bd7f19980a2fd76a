#include "model/embedding_settings.h"

#include <algorithm>

#include "base/fail.h"
#include "formats/tensor_table.h"
#include "model/family.h"
#include "model/sentence_modules.h"
#include "model/setting_values.h"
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
  if (tensors.has({"classifier"}, TensorKind::weight)) return read_classifier(checkpoint, tensors, settings);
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

const Matrix& named_tensor(const Checkpoint& checkpoint, const Field& name,
                           const std::vector<int64_t>& shape) {
  const auto found = checkpoint.tensors.find(name.text());
  if (found == checkpoint.tensors.end() || !found->second.matrix || found->second.shape != shape) {
    name.reject(fmt::format("no such tensor has shape {}; convert the model again", describe_shape(shape)));
  }
  return *found->second.matrix;
}

void read_rdrr_settings(const Checkpoint& checkpoint, EmbeddingSettings& settings) {
  const Field steps = checkpoint.metadata["inference"]["output"]["embeddingPostprocessor"];
  if (!steps) return;
  settings.pooling = choose<Pooling>(
      steps["poolingMode"], {{"mean", Pooling::mean}, {"last", Pooling::last}, {"cls", Pooling::cls}});
  for (const Field& projection : steps["projections"].items()) {
    const int64_t outputs = count(projection["outputSize"], kMaxWidth);
    const Field bias = projection["biasTensor"];
    settings.head.add_product(
        named_tensor(checkpoint, projection["weightTensor"], {outputs, settings.head.width()}),
        bias ? named_tensor(checkpoint, bias, {outputs}).read_floats(0, 1) : std::vector<float>(),
        choose<Activation>(projection["activation"], {{"identity", Activation::identity}}));
  }
  if (steps["normalize"] && choose<bool>(steps["normalize"], {{"l2", true}})) settings.head.add_unit_length();
}

}  // namespace

EmbeddingSettings read_embedding_settings(const Checkpoint& checkpoint, int width) {
  const Family family(checkpoint);
  TensorFinder tensors(checkpoint, family);
  EmbeddingSettings settings{.head = PooledHead(width)};
  if (checkpoint.format == Checkpoint::Format::gguf) {
    read_gguf_settings(checkpoint, tensors, settings);
  } else if (checkpoint.format == Checkpoint::Format::rdrr) {
    read_rdrr_settings(checkpoint, settings);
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
