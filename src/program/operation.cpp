#include "program/operation.h"

#include <array>

#include "base/overloaded.h"

namespace isotone {
namespace {

using Ids = std::vector<int32_t>;

Ids present(Ids ids) {
  std::erase(ids, kNone);
  return ids;
}

Ids expert_weights(const Experts& op) {
  Ids ids;
  for (const Expert& e : op.experts)
    ids.insert(ids.end(), {e.gate, e.up, e.down, e.gate_bias, e.up_bias, e.down_bias});
  ids.insert(ids.end(), {op.routing.selection_bias, op.routing.expert_scales});
  return ids;
}

}  // namespace

std::string_view kind_name(const Action& action) {
  static constexpr std::array<std::string_view, std::variant_size_v<Action>> kNames{
      "embed",     "norm",   "matmul", "activate", "gated_matmul", "add",      "rope",      "store_kv",
      "attention", "select", "scale",  "cast",     "slice",        "convolve", "delta_net", "experts"};
  return kNames[action.index()];
}

std::vector<ValueId> inputs_of(const Action& action) {
  return present(std::visit(Overloaded{
                                [](const Embed&) { return Ids{}; },
                                [](const Matmul& op) {
                                  return Ids{op.input, op.residual};
                                },
                                [](const Activate& op) {
                                  return Ids{op.input, op.factor};
                                },
                                [](const Add& op) {
                                  return Ids{op.left, op.right};
                                },
                                [](const StoreKv& op) {
                                  return Ids{op.keys, op.values};
                                },
                                [](const Attention& op) { return Ids{op.queries}; },
                                [](const DeltaNet& op) {
                                  return Ids{op.input, op.decay_input, op.write_input};
                                },
                                [](const Experts& op) {
                                  return Ids{op.input, op.router_logits};
                                },
                                [](const auto& op) { return Ids{op.input}; },
                            },
                            action));
}

std::vector<WeightId> weights_of(const Action& action) {
  return present(std::visit(Overloaded{
                                [](const Embed& op) { return Ids{op.table}; },
                                [](const Norm& op) {
                                  return Ids{op.scale, op.bias};
                                },
                                [](const Matmul& op) {
                                  return Ids{op.weight, op.bias};
                                },
                                [](const GatedMatmul& op) {
                                  return Ids{op.gate, op.up};
                                },
                                [](const Attention& op) { return Ids{op.sinks}; },
                                [](const Convolve& op) {
                                  return Ids{op.taps, op.bias};
                                },
                                [](const DeltaNet& op) {
                                  return Ids{op.decay_rates, op.decay_bias};
                                },
                                [](const Experts& op) { return expert_weights(op); },
                                [](const auto&) { return Ids{}; },
                            },
                            action));
}

ValueId output_of(const Action& action) {
  return std::visit(
      Overloaded{[](const StoreKv&) { return kNone; }, [](const auto& op) { return op.output; }}, action);
}

}  // namespace isotone
