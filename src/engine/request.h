// From settings and a caller's options to what the engine is asked.
#pragma once

#include "config/config.h"
#include "engine/job.h"
#include "model/load.h"

namespace isotone {

// The model's settings under the request's, which are checked like any others. The seed is always set.
Settings request_settings(Config config, const GenerateOptions& options);

TokenRequest make_request(const Settings& settings, const LoadedText& text, bool chat);

}  // namespace isotone
