// What the process may use, and has used.
#pragma once

#include <cstdint>

namespace isotone {

// The physical cores in the affinity mask, or fewer if a control group's quota says so. At least 1.
int usable_physical_cores();

// What the machine can give without swapping, or less if a control group's limit says so.
int64_t available_memory_bytes();

int64_t peak_resident_bytes();

}  // namespace isotone
