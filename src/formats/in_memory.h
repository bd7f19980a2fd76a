// A checkpoint from tensors and files that a caller holds.
#pragma once

#include "formats/checkpoint.h"
#include "isotone/model_data.h"

namespace isotone {

// The tensors' bytes move into the checkpoint. A mistake is a usage error.
Checkpoint checkpoint_in_memory(ModelData data);

}  // namespace isotone
