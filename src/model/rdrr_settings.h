// The `inference` section of an RDRR manifest has the form of modelOverrides, with a few older ways
// of saying things.
#pragma once

#include "model/family.h"

namespace isotone {

void apply_rdrr_settings(const Checkpoint& checkpoint, Family& family);

}  // namespace isotone
