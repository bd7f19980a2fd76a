#include "convert/check.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/fail.h"
#include "base/overloaded.h"

namespace isotone::convert {
namespace {

struct Traits {
  std::vector<double> numbers;  // that must agree
  Activation activation = Activation::identity;
  int window = 0;
};

template <class... Values>
std::vector<double> numbers_of(Values... values) {
  return {static_cast<double>(values)...};
}

Traits traits_of(const Program& program, const Action& action) {
  Traits traits = std::visit(
      Overloaded{[](const Norm& norm) { return Traits{numbers_of(norm.kind, norm.epsilon)}; },
                 [](const Activate& activate) { return Traits{.activation = activate.activation}; },
                 [](const Scale& scale) { return Traits{numbers_of(scale.factor, scale.soft_cap)}; },
                 [&](const Rope& rope) {
                   const Rotary& rotary = program.rotaries[rope.rotary];
                   Traits found{numbers_of(rope.head_dim, rotary.magnitude)};
                   found.numbers.insert(found.numbers.end(), rotary.frequencies.begin(),
                                        rotary.frequencies.end());
                   return found;
                 },
                 [](const Attention& attention) {
                   return Traits{.numbers = numbers_of(attention.cache_layer, attention.scale,
                                                       attention.causal, attention.soft_cap),
                                 .window = attention.window};
                 },
                 [](const Convolve& convolve) { return Traits{.activation = convolve.activation}; },
                 [](const Experts& experts) {
                   const Routing& routing = experts.routing;
                   const ClampedGate gate = experts.clamped.value_or(ClampedGate());
                   return Traits{numbers_of(routing.active, routing.scoring, routing.normalise,
                                            routing.epsilon, routing.scale, gate.limit, gate.slope),
                                 experts.activation};
                 },
                 [](const auto&) { return Traits(); }},
      action);
  for (const ValueId input : inputs_of(action)) traits.numbers.push_back(input);
  traits.numbers.push_back(static_cast<double>(weights_of(action).size()));
  return traits;
}

// A pair that does not turn is written as one that turns very slowly.
bool are_close(double one, double other) { return std::abs(one - other) <= 1e-6 * std::abs(one) + 1e-20; }

bool is_gelu(Activation activation) {
  return activation == Activation::gelu_erf || activation == Activation::gelu_tanh;
}

[[noreturn]] void refuse(const std::string& id) {
  fail("a GGUF cannot describe this model's operation {}; use the model as it is, with --quantize", id);
}

}  // namespace

void check_same_program(const Program& original, const Program& written, const Warn& warn) {
  std::set<std::string> warnings;
  for (size_t index = 0; index < original.operations.size(); ++index) {
    const Operation& operation = original.operations[index];
    if (index >= written.operations.size() || written.operations[index].id != operation.id)
      refuse(operation.id);
    const Traits wanted = traits_of(original, operation.action);
    const Traits found = traits_of(written, written.operations[index].action);
    if (!std::ranges::equal(wanted.numbers, found.numbers, are_close)) refuse(operation.id);
    if (wanted.activation != found.activation) {
      if (!is_gelu(wanted.activation) || !is_gelu(found.activation)) refuse(operation.id);
      warnings.insert("the file will use the other form of GELU, which differs by up to 0.0005");
    }
    if (wanted.window != found.window) {
      warnings.insert(
          fmt::format("a GGUF cannot record which of this model's layers have a window, so results will "
                      "differ beyond {} tokens",
                      wanted.window > 0 ? wanted.window : found.window));
    }
  }
  if (written.operations.size() > original.operations.size()) refuse(original.operations.back().id);
  for (const std::string& warning : warnings) warn(warning);
}

}  // namespace isotone::convert
