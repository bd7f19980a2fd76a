// What a model is for: generating, embedding or scoring.
#pragma once

#include "config/settings.h"
#include "isotone/embedder.h"
#include "model/load.h"

namespace isotone {

ModelKind kind_of(const Checkpoint& checkpoint, const Settings& settings);

}  // namespace isotone
