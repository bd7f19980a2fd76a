// The file that a checkpoint becomes.
#pragma once

#include <optional>

#include "convert/output.h"
#include "engine/warn.h"
#include "model/load.h"

namespace isotone::convert {

struct Conversion {
  Output output;
  std::optional<LoadedModel> expected;  // what the file must load as; unset if its keys are copied
};

// `type` is one of quantize_names().
Conversion plan_conversion(const Checkpoint& checkpoint, const std::string& type, const Warn& warn);

}  // namespace isotone::convert
