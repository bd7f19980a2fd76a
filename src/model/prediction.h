// A checkpoint's multi-token-prediction layer. From the hidden state that a token was picked from, and that
// token, it predicts the next.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "model/load.h"

namespace isotone {

// Makes the rows that the layer's program takes as Step::inputs.
struct PredictionInput {
  enum class From { model, layer };

  Matrix embedding;
  float epsilon = 0;
  // The scales of RMS norms.
  std::vector<float> embedding_norm;
  std::vector<float> hidden_norm;
  std::vector<float> model_final_norm;
  std::vector<float> layer_final_norm;

  int width() const { return static_cast<int>(hidden_norm.size()); }
  // Appends 2 * width() floats. `hidden` is a row of the hidden_value() of either program.
  void append(int32_t id, std::span<const float> hidden, From from, std::vector<float>& rows) const;
};

struct PredictionLayer {
  LoadedModel model;  // its result is logits
  PredictionInput input;
};

bool has_prediction_layer(const Checkpoint& checkpoint, int layers);
// Throws if the checkpoint has none. Of the options it reads `quantize` and `context`.
PredictionLayer load_prediction_layer(const Checkpoint& checkpoint, const ModelOptions& options);

}  // namespace isotone
