#include "learn/gate.h"

#include <fmt/core.h>

#include "learn/control.h"

namespace isotone::learn {
namespace {

constexpr double kLeastGain = 0.02;  // as a share of the loss

}  // namespace

bool general_text_holds(const Evidence& evidence, const GateRules& rules) {
  return evidence.general_after <= evidence.general_base * (1 + rules.general_rise);
}

bool held_out_improves(const Evidence& evidence) {
  return evidence.held_out_after < evidence.held_out_before * (1 - kLeastGain);
}

void decide(Evidence& evidence, const GateRules& rules) {
  const std::optional<Control>& control = evidence.control;
  const std::string loss = fmt::format("Held-out loss went from {:.3f} to {:.3f}", evidence.held_out_before,
                                       evidence.held_out_after);
  evidence.claim = Evidence::Claim::nothing;
  if (!general_text_holds(evidence, rules)) {
    evidence.verdict =
        fmt::format("{}, but loss on general text rose from {:.3f} to {:.3f}, by over {:g}%.", loss,
                    evidence.general_base, evidence.general_after, 100 * rules.general_rise);
  } else if (!held_out_improves(evidence)) {
    evidence.verdict = fmt::format("{}, which is not {:g}% better.", loss, 100 * kLeastGain);
  } else if (control && control->chance <= allowed_chance(*control)) {
    evidence.claim = Evidence::Claim::answers;
    evidence.verdict = loss + ", and held-out answers fit their own questions better than others.";
  } else if (rules.style_only) {
    evidence.claim = Evidence::Claim::style;
    evidence.verdict = loss + ". That shows a style was learned, not that answers depend on their questions.";
  } else {
    evidence.verdict =
        loss +
        ", but held-out answers were not shown to fit their own questions better than others, so "
        "only their form may have been learned. If that is all you want, set style_only.";
  }
}

}  // namespace isotone::learn
