#include "convert/sources.h"

#include <algorithm>

#include "base/fail.h"
#include "convert/parts.h"
#include "model/prediction.h"
#include "model/setting_values.h"

namespace isotone::convert {
namespace {

using TensorTypes = std::map<std::string, DType>;

// A piece of a tensor is named after it: NAME[expert], NAME:part.
void note_types(const Program& program, TensorTypes& types) {
  for (const Weight& weight : program.weights) {
    if (weight.role == Role::position || weight.role == Role::convolution) continue;
    const DType type = weight.matrix.type();
    const auto place = types.emplace(weight.name.substr(0, weight.name.find_first_of("[:")), type).first;
    place->second = wider_type(place->second, type);
  }
}

Output copy_gguf(const Checkpoint& checkpoint, const std::string& type) {
  const LoadedModel model = load_model(checkpoint, {.quantize = type});
  TensorTypes types;
  note_types(model.program, types);
  if (has_prediction_layer(checkpoint, static_cast<int>(model.spec->layers.size())))
    note_types(load_prediction_layer(checkpoint, {.quantize = type}).model.program, types);

  Output output{.keys = read_encoded_gguf_keys(checkpoint.path)};
  std::erase_if(output.keys, [](const auto& entry) {
    return entry.first.starts_with("split.") || entry.first.starts_with("quantize.") ||
           entry.first == "general.alignment";
  });
  for (const auto& [name, tensor] : checkpoint.tensors) {
    if (!tensor.matrix)
      fail("{}: tensor {} has type {}, which is not supported", tensor.file, printable(name),
           tensor.type_name);
    const auto chosen = types.find(name);
    output.tensors.push_back(
        {{name, tensor.shape, chosen != types.end() ? chosen->second : tensor.matrix->type()},
         {*tensor.matrix}});
  }
  return output;
}

// It is built like the model's last layer of full attention.
void append_prediction_layer(ModelSpec& spec) {
  const auto like = std::find_if(spec.layers.rbegin(), spec.layers.rend(), [](const LayerSpec& layer) {
    return layer.type == LayerType::full_attention;
  });
  if (like == spec.layers.rend()) return;
  spec.layers.push_back(LayerSpec(*like));
  spec.prediction_layers = 1;
}

void write_prediction_layer(const Checkpoint& checkpoint, const std::string& type, const ModelSpec& spec,
                            const GgufFamily& family, Output& output) {
  const PredictionLayer stored = load_prediction_layer(checkpoint, {});
  write_weights(spec, stored.model.program,
                load_prediction_layer(checkpoint, {.quantize = type}).model.program, family, output);
  const int layer = static_cast<int>(spec.layers.size()) - 1;
  output.add_floats(family.stem("prediction_embedding_norm", layer) + ".weight", {spec.width},
                    stored.input.embedding_norm);
  output.add_floats(family.stem("prediction_hidden_norm", layer) + ".weight", {spec.width},
                    stored.input.hidden_norm);
}

Conversion translate(Checkpoint checkpoint, const std::string& type, const Warn& warn) {
  // The longest context chooses the long one of two lists of rotary factors.
  const LoadedModel headless = load_model(checkpoint, {.context = kMaxPositions, .head = false});
  checkpoint.check_data = nullptr;
  const EmbeddingSettings embedding = read_embedding_settings(checkpoint, headless.spec->width);
  const bool head = !embedding.pooling;
  LoadedModel stored = load_model(checkpoint, {.head = head});
  const LoadedModel typed = load_model(checkpoint, {.quantize = type, .context = 1, .head = head});
  for (const std::string& note : stored.notes) warn(note);

  ModelSpec spec = *stored.spec;
  spec.prediction_layers = 0;
  if (head && has_prediction_layer(checkpoint, static_cast<int>(spec.layers.size())))
    append_prediction_layer(spec);
  const GgufFamily family(stored.family, is_causal(stored.program));
  Output output;
  write_settings(spec, stored.vocabulary, family, output);
  write_rotary(*typed.spec, *headless.spec, family, output);
  write_text(load_text(checkpoint, {}), stored.vocabulary, family, warn, output);
  write_weights(spec, stored.program, typed.program, family, output);
  if (spec.prediction_layers > 0) write_prediction_layer(checkpoint, type, spec, family, output);
  write_pooling(embedding, spec.width, family, warn, output);
  return {std::move(output), std::move(stored)};
}

bool is_rounded_again(const OutputTensor& tensor) {
  const DType from = tensor.pieces[0].type();
  return is_quantised(from) && is_quantised(tensor.entry.type) && from != tensor.entry.type;
}

}  // namespace

Conversion plan_conversion(const Checkpoint& checkpoint, const std::string& type, const Warn& warn) {
  Conversion conversion = checkpoint.format == Checkpoint::Format::gguf
                              ? Conversion{copy_gguf(checkpoint, type)}
                              : translate(checkpoint, type, warn);
  if (std::ranges::any_of(conversion.output.tensors, is_rounded_again))
    warn("this model is quantised already, so the file will be worse than one made from the original");
  return conversion;
}

}  // namespace isotone::convert
