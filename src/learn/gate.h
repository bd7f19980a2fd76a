// Decides from a round's measurements whether it is published, and what it may claim.
#pragma once

#include "isotone/adapter_store.h"

namespace isotone::learn {

struct GateRules {
  double general_rise = 0;
  bool style_only = false;  // as the user says, or because there is no answer to choose
};

bool general_text_holds(const Evidence& evidence, const GateRules& rules);
bool held_out_improves(const Evidence& evidence);
// Fills in the claim and the verdict.
void decide(Evidence& evidence, const GateRules& rules);

}  // namespace isotone::learn
