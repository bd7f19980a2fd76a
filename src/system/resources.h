// What the process may use, and has used.
#pragma once

#include <cstdint>

namespace isotone {

// The physical cores in the affinity mask, or fewer if a control group's quota says so. At least 1.
int usable_physical_cores();

int64_t peak_resident_bytes();

}  // namespace isotone
