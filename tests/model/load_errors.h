// The message with which a changed fixture fails to load.
#pragma once

#include <string>

#include "fixtures/scratch_model.h"
#include "model/load.h"

namespace isotone {

inline std::string load_error(const Checkpoint& checkpoint) {
  return error_of([&] { load_model(checkpoint, {}); });
}

// `members` replace those of the fixture's config.json.
inline std::string error_with(const std::string& fixture, const std::string& members) {
  const ScratchModel model(fixture);
  model.set(members);
  return error_of([&] { load_model(*open_model(model.path()), {}); });
}

}  // namespace isotone
