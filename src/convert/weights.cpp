// A program's weights as GGUF's tensors. An operation's id names the part that its weights are.
#include <algorithm>
#include <array>

#include "base/overloaded.h"
#include "convert/orders.h"
#include "convert/parts.h"
#include "program/operation_id.h"

namespace isotone::convert {
namespace {

// Parts that some families keep one above the other, in the order in which a program reads them.
constexpr auto kFusedParts = std::to_array<std::pair<std::string_view, std::array<std::string_view, 3>>>({
    {"query_key_value", {"query", "key", "value"}},
    {"gate_up", {"gate", "up"}},
    {"convolution_input", {"convolution_input_gate", "convolution_output_gate", "convolution_value"}},
});

class WeightWriter {
 public:
  WeightWriter(const ModelSpec& spec, const Program& stored, const Program& typed, const GgufFamily& family,
               Output& output)
      : spec_(spec), stored_(stored), typed_(typed), family_(family), output_(output) {}

  void write(const Operation& operation) {
    const OperationId id = split_operation_id(operation.id);
    const std::string_view part = id.part;
    layer_ = id.layer == kNone ? 0 : id.layer;
    // The prediction layer's input and head are the model's own.
    if (layer_ >= std::ssize(spec_.layers) - spec_.prediction_layers && (part == "input" || part == "head"))
      return;
    // A step that a plan repeats has no weights of its own.
    if (part.find('.') != std::string_view::npos) return;
    std::visit(Overloaded{[&](const Embed& embed) { add_matrix(part, embed.table); },
                          [&](const Norm& norm) { add_norm(part, norm); },
                          [&](const Matmul& matmul) { add_product(part, matmul); },
                          [&](const Attention& attention) {
                            add_vector("attention_sinks", ".weight", attention.sinks);
                          },
                          [&](const Convolve& convolve) { add_convolution(convolve); },
                          [&](const DeltaNet& net) {
                            add_vector("decay_rate", "", net.decay_rates);
                            add_vector("decay", ".bias", net.decay_bias);
                          },
                          [&](const Experts& experts) { add_experts(experts); }, [](const auto&) {}},
               operation.action);
  }

 private:
  std::string_view whole_of(std::string_view part) const {
    for (const auto& [whole, pieces] : kFusedParts) {
      const bool is_piece = std::find(pieces.begin(), pieces.end(), part) != pieces.end();
      if (is_piece && family_.has(whole) && (!family_.has(pieces[0]) || family_.writes(whole))) return whole;
    }
    return part;
  }

  // A further piece of a tensor makes its first dimension longer, and its type as wide as any piece needs.
  void add(std::string_view part, std::string_view suffix, std::vector<int64_t> shape, DType type,
           const Matrix& rows) {
    std::string name = family_.stem(whole_of(part), layer_);
    if (!name.ends_with(".scale")) name += suffix;
    const auto pairing = family_.pairs_are_adjacent() ? Rotary::Pairing::adjacent : Rotary::Pairing::halves;
    const Matrix piece = in_gguf_order(rows, part, spec_, layer_, pairing);
    std::vector<OutputTensor>& tensors = output_.tensors;
    const auto same = std::find_if(tensors.rbegin(), tensors.rend(),
                                   [&](const auto& one) { return one.entry.name == name; });
    if (same == tensors.rend())
      return tensors.push_back({{std::move(name), std::move(shape), type}, {piece}});
    same->entry.shape[0] += shape[0];
    same->entry.type = wider_type(same->entry.type, type);
    same->pieces.push_back(piece);
  }

  void add_matrix(std::string_view part, WeightId id, bool stacked = false) {
    const Weight& weight = stored_.weights[id];
    std::vector<int64_t> shape{weight.matrix.rows(), weight.matrix.columns()};
    if (stacked) shape.insert(shape.begin(), 1);
    add(part, ".weight", std::move(shape),
        weight.role == Role::position ? DType::f32 : typed_.weights[id].matrix.type(), weight.matrix);
  }

  void add_vector(std::string_view part, std::string_view suffix, WeightId id, bool stacked = false) {
    if (id == kNone) return;
    const std::vector<float> values = stored_.weights[id].matrix.read_floats(0, 1);
    std::vector<int64_t> shape{std::ssize(values)};
    if (stacked) shape.insert(shape.begin(), 1);
    add(part, suffix, std::move(shape), DType::f32, Matrix::from_floats(std::ssize(values), 1, values));
  }

  void add_norm(std::string_view part, const Norm& norm) {
    if (stored_.weights[norm.scale].name.ends_with(":ones")) return;
    add_vector(part, ".weight", norm.scale);
    add_vector(part, ".bias", norm.bias);
  }

  void add_product(std::string_view part, const Matmul& matmul) {
    if (stored_.weights[matmul.weight].role == Role::embedding) return;  // a tied head
    add_matrix(part, matmul.weight);
    add_vector(part, ".bias", matmul.bias);
  }

  void add_convolution(const Convolve& convolve) {
    const Matrix& taps = stored_.weights[convolve.taps].matrix;
    const Matrix by_channel =
        Matrix::from_floats(taps.rows(), taps.columns(), taps.read_floats(0, taps.rows())).transposed();
    add("convolution", ".weight", {taps.columns(), taps.rows()}, DType::f32, by_channel);
    add_vector("convolution", ".bias", convolve.bias);
  }

  void add_experts(const Experts& experts) {
    for (const Expert& expert : experts.experts) {
      add_matrix("stacked_gate", expert.gate, /*stacked=*/true);
      add_matrix("stacked_up", expert.up, /*stacked=*/true);
      add_matrix("stacked_down", expert.down, /*stacked=*/true);
      add_vector("stacked_gate", ".bias", expert.gate_bias, /*stacked=*/true);
      add_vector("stacked_up", ".bias", expert.up_bias, /*stacked=*/true);
      add_vector("stacked_down", ".bias", expert.down_bias, /*stacked=*/true);
    }
    add_vector("selection", ".bias", experts.routing.selection_bias);
    add_vector("expert_scales", ".weight", experts.routing.expert_scales);
  }

  const ModelSpec& spec_;
  const Program& stored_;
  const Program& typed_;
  const GgufFamily& family_;
  Output& output_;
  int layer_ = 0;
};

// A program has no operation for a scale of 1.
void write_layer_scales(const ModelSpec& spec, const Program& program, const GgufFamily& family,
                        Output& output) {
  for (int layer = 0; layer < std::ssize(spec.layers); ++layer) {
    const std::string id = "layer." + std::to_string(layer) + ".layer_scale";
    float factor = 1;
    for (const Operation& operation : program.operations) {
      if (operation.id == id) factor = std::get<Scale>(operation.action).factor;
    }
    output.add_floats(family.stem("layer_scale", layer) + ".weight", {1}, {&factor, 1});
  }
}

}  // namespace

void write_weights(const ModelSpec& spec, const Program& stored, const Program& typed,
                   const GgufFamily& family, Output& output) {
  WeightWriter writer(spec, stored, typed, family, output);
  for (const Operation& operation : stored.operations) writer.write(operation);
  if (spec.layer_scales) write_layer_scales(spec, stored, family, output);
}

}  // namespace isotone::convert
