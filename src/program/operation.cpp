#include "program/operation.h"

#include <array>
#include <type_traits>
#include <utility>

#include "base/overloaded.h"

namespace isotone {
namespace {

using Ids = std::vector<int32_t>;

Ids present(Ids ids) {
  std::erase(ids, kNone);
  return ids;
}

// Calls `use` once, with every field that names a value to read.
template <class AnyAction, class Use>
void visit_inputs(AnyAction& action, const Use& use) {
  std::visit(
      [&]<class Op>(Op& op) {
        using Kind = std::remove_const_t<Op>;
        if constexpr (std::is_same_v<Kind, Matmul>) {
          use(op.input, op.residual);
        } else if constexpr (std::is_same_v<Kind, Activate>) {
          use(op.input, op.factor);
        } else if constexpr (std::is_same_v<Kind, Add>) {
          use(op.left, op.right);
        } else if constexpr (std::is_same_v<Kind, StoreKv>) {
          use(op.keys, op.values);
        } else if constexpr (std::is_same_v<Kind, Attention>) {
          use(op.queries);
        } else if constexpr (std::is_same_v<Kind, DeltaNet>) {
          use(op.input, op.decay_input, op.write_input);
        } else if constexpr (std::is_same_v<Kind, Experts>) {
          use(op.input, op.router_logits);
        } else if constexpr (!std::is_same_v<Kind, Embed>) {
          use(op.input);
        }
      },
      action);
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
  Ids ids;
  visit_inputs(action, [&](const auto&... inputs) { ids = {inputs...}; });
  return present(std::move(ids));
}

void replace_input(Action& action, ValueId from, ValueId to) {
  visit_inputs(action, [&](auto&... inputs) { ((inputs = inputs == from ? to : inputs), ...); });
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
