// `pipeline`: layer plans that the user writes, which replace the family's usual block.
#pragma once

#include "formats/field.h"
#include "model/spec.h"

namespace isotone {

// `pipeline` is {steps, overrides: [{layers, steps}]}. Throws on an unknown operation, an unwritten
// slot, or a layer or norm that the model lacks.
void apply_pipeline(const Field& pipeline, ModelSpec& model);

}  // namespace isotone
