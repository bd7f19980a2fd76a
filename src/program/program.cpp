#include "program/program.h"

#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "base/fail.h"
#include "base/overloaded.h"
#include "program/shapes.h"

namespace isotone {

std::string_view role_name(Role role) {
  static constexpr std::array<std::string_view, 8> kNames{"embedding", "position", "head",   "norm",
                                                          "matmul",    "router",   "expert", "convolution"};
  return kNames[static_cast<size_t>(role)];
}

void Rotary::factors(int position, float* cosines, float* sines) const {
  for (size_t i = 0; i < frequencies.size(); ++i) {
    // Rounding from double hides the last-bit differences between maths libraries.
    const double angle = static_cast<float>(position) * frequencies[i];
    cosines[i] = static_cast<float>(std::cos(angle)) * magnitude;
    sines[i] = static_cast<float>(std::sin(angle)) * magnitude;
  }
}

WeightId Program::add_weight(std::string name, Role role, Matrix matrix) {
  weights.push_back({.name = std::move(name), .role = role, .matrix = std::move(matrix)});
  return static_cast<WeightId>(weights.size() - 1);
}

ValueId Program::add(std::string id, Action action) {
  const int64_t width = output_width(*this, id, action);
  const std::vector<ValueId> inputs = inputs_of(action);
  Rows rows = inputs.empty() ? Rows::tokens : values[inputs[0]].rows;
  for (const ValueId input : inputs) {
    if (values[input].rows != rows) fail("{}: its inputs have different rows", id);
  }
  if (std::holds_alternative<SelectOutputs>(action)) rows = Rows::outputs;
  const auto next_state = static_cast<int>(state_layers.size());
  if (auto* convolve = std::get_if<Convolve>(&action)) {
    convolve->state_layer = next_state;
    state_layers.push_back({.floats = (weights[convolve->taps].matrix.rows() - 1) * width});
  } else if (auto* delta_net = std::get_if<DeltaNet>(&action)) {
    delta_net->state_layer = next_state;
    state_layers.push_back({.floats = delta_net->key_dim * width});
  }

  std::visit(Overloaded{[](StoreKv&) {},
                        [&](auto& op) {
                          if (width <= 0 || width > std::numeric_limits<int>::max() / 16) {
                            fail("{}: a width of {} is out of range", id, width);
                          }
                          op.output = static_cast<ValueId>(values.size());
                          values.push_back({.name = id, .width = static_cast<int>(width), .rows = rows});
                        }},
             action);
  operations.push_back({.id = std::move(id), .action = action});
  return output_of(action);
}

}  // namespace isotone
