// What the process may use, and has used.
#pragma once

#include <cstdint>
#include <string>

namespace isotone {

// The physical cores in the affinity mask, or fewer if a control group's quota says so. At least 1.
int usable_physical_cores();

// What the machine can still give without swapping, or less if a control group has less left. /proc and /sys
// are looked for under `root`.
int64_t available_memory_bytes(const std::string& root = "");

int64_t resident_bytes();
int64_t peak_resident_bytes();

// From now on the allocator gives freed memory back promptly, at some cost in speed.
void keep_heap_small();

}  // namespace isotone
