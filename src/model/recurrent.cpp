#include "model/recurrent.h"

#include <fmt/format.h>

#include <array>
#include <cmath>

#include "model/setting_values.h"

namespace isotone {
namespace {

constexpr int kMaxTaps = 256;

int read_value_dim(const LayerSettings& layer, int value_heads) {
  const Field width = layer.setting("delta_value_width");
  if (!width) return count(layer.setting("delta_value_dim"), kMaxHeadDim);
  const int total = count(width, value_heads * kMaxHeadDim);
  if (total % value_heads != 0) width.expected(fmt::format("a multiple of the {} value heads", value_heads));
  return total / value_heads;
}

WeightId add_taps(Builder& builder, int64_t channels, int taps) {
  FoundTensor found =
      builder.tensors().take(builder.part("convolution"), TensorKind::weight, {channels, taps});
  found.matrix = found.matrix.converted(DType::f32).transposed();
  return builder.add_weight(Role::convolution, std::move(found));
}

WeightId add_decay_rates(Builder& builder, const DeltaNetSpec& net) {
  FoundTensor found =
      builder.tensors().vector(builder.part("decay_rate"), TensorKind::weight, net.value_heads);
  if (net.rates_are_logarithms) {
    std::vector<float> rates = found.matrix.read_floats(0, 1);
    // Rounding from double hides the last bit, in which libraries differ.
    for (float& rate : rates) rate = static_cast<float>(-std::exp(static_cast<double>(rate)));
    found.matrix = Matrix::from_floats(1, net.value_heads, rates);
  }
  return builder.add_weight(Role::convolution, std::move(found));
}

ValueId multiply(Builder& builder, std::string_view name, ValueId gate, ValueId value) {
  return builder.add(name, Activate{.activation = Activation::identity, .input = gate, .factor = value});
}

}  // namespace

DeltaNetSpec read_delta_net(const LayerSettings& layer) {
  const Field value_heads = layer.setting("delta_value_heads");
  DeltaNetSpec net{.taps = count(layer.setting("convolution_taps"), kMaxTaps),
                   .activation = activation_named(layer.setting("activation")),
                   .key_heads = count(layer.setting("delta_key_heads"), kMaxHeads),
                   .key_dim = count(layer.setting("delta_key_dim"), kMaxHeadDim),
                   .value_heads = count(value_heads, kMaxHeads),
                   .sharing = choose<DeltaNet::Sharing>(
                       layer.setting("delta_sharing"),
                       {{"grouped", DeltaNet::Sharing::grouped}, {"tiled", DeltaNet::Sharing::tiled}}),
                   .rates_are_logarithms = flag(layer.setting("decay_rates_are_logarithms"))};
  if (net.value_heads % net.key_heads != 0) {
    value_heads.expected(fmt::format("a multiple of the {} key heads", net.key_heads));
  }
  net.value_dim = read_value_dim(layer, net.value_heads);
  return net;
}

ConvolutionSpec read_convolution(const LayerSettings& layer) {
  return {.taps = count(layer.setting("convolution_taps"), kMaxTaps),
          .bias = presence(layer.setting("convolution_bias"))};
}

ValueId lower_branch(Builder& builder, const DeltaNetSpec& net, ValueId input) {
  const int64_t value_width = int64_t{net.value_heads} * net.value_dim;
  const int64_t channels = int64_t{2} * net.key_heads * net.key_dim + value_width;
  const std::array<Projection, 2> wide{{{"delta_input", channels}, {"delta_gate", value_width}}};
  const std::array<Projection, 2> narrow{
      {{"delta_write", net.value_heads}, {"delta_decay", net.value_heads}}};
  const std::vector<ValueId> input_and_gate = builder.project_each("delta_input_gate", wide, input);
  const std::vector<ValueId> write_and_decay = builder.project_each("delta_write_decay", narrow, input);

  const ValueId convolved = builder.add("convolution", Convolve{.input = input_and_gate[0],
                                                                .taps = add_taps(builder, channels, net.taps),
                                                                .activation = net.activation});
  ValueId mixed =
      builder.add("delta_net", DeltaNet{.input = convolved,
                                        .decay_input = write_and_decay[1],
                                        .write_input = write_and_decay[0],
                                        .decay_rates = add_decay_rates(builder, net),
                                        .decay_bias = builder.add_vector("decay", TensorKind::bias,
                                                                         Role::convolution, net.value_heads),
                                        .key_heads = net.key_heads,
                                        .key_dim = net.key_dim,
                                        .value_heads = net.value_heads,
                                        .value_dim = net.value_dim,
                                        .sharing = net.sharing});
  // Unlike the model's other norms, this one never has an offset.
  mixed = builder.add("delta_norm", Norm{.input = mixed,
                                         .scale = builder.add_vector("delta_norm", TensorKind::weight,
                                                                     Role::norm, net.value_dim),
                                         .epsilon = builder.spec().norm.epsilon});
  mixed = builder.add("delta_gated", Activate{.input = input_and_gate[1], .factor = mixed});
  return builder.project({"delta_output", builder.spec().width},
                         builder.drop_unwanted_rows("select_attention", mixed));
}

ValueId lower_branch(Builder& builder, const ConvolutionSpec& convolution, ValueId input) {
  const int width = builder.spec().width;
  const std::array<Projection, 3> thirds{
      {{"convolution_input_gate", width}, {"convolution_output_gate", width}, {"convolution_value", width}}};
  const std::vector<ValueId> projected =
      builder.project_each("convolution_input", thirds, input, convolution.bias);
  Convolve convolve{.input = multiply(builder, "convolution_gated_input", projected[0], projected[2]),
                    .taps = add_taps(builder, width, convolution.taps)};
  if (builder.has_bias("convolution", convolution.bias)) {
    convolve.bias = builder.add_vector("convolution", TensorKind::bias, Role::convolution, width);
  }
  const ValueId convolved = builder.add("convolution", convolve);
  const ValueId mixed = multiply(builder, "convolution_gated_output", projected[1], convolved);
  return builder.project({"convolution_output", width}, builder.drop_unwanted_rows("select_attention", mixed),
                         convolution.bias);
}

}  // namespace isotone
