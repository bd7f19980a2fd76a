// Reads the three lists of the executionPatch section.
#pragma once

#include "config/settings.h"
#include "program/patch.h"

namespace isotone {

// Throws a usage error that names the first entry whose form is wrong.
ExecutionPatch read_execution_patch(const Settings& settings);

}  // namespace isotone
