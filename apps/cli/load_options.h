// From the flags that commands share to what the library takes.
#pragma once

#include <cstdint>
#include <string>

#include "cli/arguments.h"
#include "isotone/model.h"

namespace isotone::cli {

// The settings that the flags stand for, with warnings and downloads shown on standard error.
LoadOptions load_options(const Arguments& arguments);
// Leaves so many bytes of the memory budget for the command itself, unless the user sets the reserve.
LoadOptions with_reserve(LoadOptions options, int64_t bytes);
// The text of the file that --schema names; empty without the flag.
std::string read_schema(const Arguments& arguments);

}  // namespace isotone::cli
