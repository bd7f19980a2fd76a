#include "engine/gpu_support.h"

#include <fmt/core.h>

#include <vector>

namespace isotone {
namespace {

constexpr int kWidestHead = 256;

// What an action needs and the GPU lacks, or nothing. A kind that is not listed here is lacking.
class MissingFeature {
 public:
  explicit MissingFeature(const Program& program)
      : program_(program), attended_(program.cache_layers.size()) {}

  std::string operator()(const Embed& op) const {
    return op.index == Embed::Index::segment ? "segment embeddings" : "";
  }
  std::string operator()(const Norm& /*op*/) const { return ""; }
  std::string operator()(const Matmul& /*op*/) const { return ""; }
  std::string operator()(const Add& /*op*/) const { return ""; }
  std::string operator()(const Rope& /*op*/) const { return ""; }
  std::string operator()(const StoreKv& /*op*/) const { return ""; }
  std::string operator()(const SelectOutputs& /*op*/) const { return ""; }
  std::string operator()(const GatedMatmul& op) const { return missing(op.activation); }

  std::string operator()(const Activate& op) const {
    if (program_.values[op.input].width != program_.values[op.output].width)
      return "a gate narrower than its row";
    return missing(op.activation);
  }

  std::string operator()(const Attention& op) {
    if (!op.causal) return "attention that is not causal";
    if (op.soft_cap != 0) return "a soft cap on attention";
    if (op.sinks != kNone) return "attention sinks";
    if (attended_[op.cache_layer]) return "keys and values shared between layers";
    attended_[op.cache_layer] = true;
    const int head_dim = program_.cache_layers[op.cache_layer].head_dim;
    return head_dim > kWidestHead ? fmt::format("heads of {}", head_dim) : "";
  }

  template <class Op>
  std::string operator()(const Op& op) const {
    return fmt::format("the operation {}", kind_name(op));
  }

 private:
  static std::string missing(Activation activation) {
    const bool present = activation == Activation::silu || activation == Activation::gelu_tanh ||
                         activation == Activation::gelu_erf || activation == Activation::relu;
    return present ? "" : "this activation";
  }

  const Program& program_;
  std::vector<bool> attended_;
};

}  // namespace

std::string why_not_on_gpu(const Program& program) {
  MissingFeature missing_feature(program);
  for (const Operation& operation : program.operations) {
    std::string missing = std::visit(missing_feature, operation.action);
    if (operation.f32_activations || !operation.kernel_set.empty())
      missing = "a precision or kernel of its own";
    for (const WeightId weight : weights_of(operation.action)) {
      if (missing.empty() && program.weights[weight].matrix.type() == DType::mxfp4) missing = "mxfp4 weights";
    }
    if (!missing.empty())
      return fmt::format("{} needs {}, which the GPU backend lacks", operation.id, missing);
  }
  return "";
}

}  // namespace isotone
