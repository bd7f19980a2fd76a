#include "model/layer.h"

#include <map>

#include "model/attention.h"
#include "model/experts.h"
#include "model/feed_forward.h"
#include "model/recurrent.h"

namespace isotone {
namespace {

using Kind = PlanStep::Kind;

// Whether the slot's present value is read by `steps` or, being the state, by the next layer.
bool is_read(std::span<const PlanStep> steps, const std::string& slot) {
  for (const PlanStep& step : steps) {
    if (step.source == slot || step.addend == slot) return true;
    if (step.target == slot) return false;
  }
  return slot == "state";
}

class LayerLowering {
 public:
  LayerLowering(Builder& builder, const LayerSpec& layer) : builder_(builder), layer_(layer) {}

  ValueId run(ValueId state, bool has_last_mixer) {
    slots_["state"] = state;
    for (std::span<const PlanStep> steps = layer_.plan; !steps.empty(); steps = steps.subspan(1)) {
      const PlanStep& step = steps[0];
      const ValueId input = slots_.at(step.source);
      if (has_last_mixer && step.kind == Kind::mixer && !has_step(steps.subspan(1), Kind::mixer)) {
        reach_last_mixer(steps);
      }
      slots_[step.target] = lower_step(step, input);
    }
    return slots_.at("state");
  }

 private:
  void reach_last_mixer(std::span<const PlanStep> steps) {
    std::map<std::string, ValueId*> held;
    for (auto& [name, value] : slots_) {
      if (name != steps[0].target && is_read(steps.subspan(1), name)) held["select_" + name] = &value;
    }
    builder_.reach_last_mixer(std::move(held));
  }

  template <class Spec>
  ValueId branch(std::string_view name, const Spec& spec, ValueId input) {
    branch_ = name;
    ValueId output = std::visit([&](const auto& kind) { return lower_branch(builder_, kind, input); }, spec);
    output = builder_.drop_unwanted_rows("select_" + branch_, output);
    return builder_.scale(branch_ + "_scale", output, builder_.spec().residual_multiplier);
  }

  ValueId lower_step(const PlanStep& step, ValueId input) {
    if (!step.norm.empty()) input = builder_.norm(step.norm, input, builder_.spec().width);
    switch (step.kind) {
      case Kind::copy:
      case Kind::norm:
        break;
      case Kind::mixer:
        return branch("attention", layer_.mixer, input);
      case Kind::feed_forward:
        return branch("feed_forward", layer_.feed_forward, input);
      case Kind::add:
        return builder_.add(branch_ + "_residual", Add{.left = input, .right = slots_.at(step.addend)});
      case Kind::cast:
        return builder_.add("cast", Cast{.input = input, .type = step.type});
    }
    return input;
  }

  Builder& builder_;
  const LayerSpec& layer_;
  std::map<std::string, ValueId> slots_;
  std::string branch_ = "input";  // the latest, which names the next addition
};

}  // namespace

ValueId lower_layer(Builder& builder, const LayerSpec& layer, ValueId state, bool has_last_mixer) {
  return LayerLowering(builder, layer).run(state, has_last_mixer);
}

}  // namespace isotone
