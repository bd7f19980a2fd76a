// The memory that the CPU backend will take, from shapes alone.
#pragma once

#include <cstdint>

#include "program/executor.h"

namespace isotone {

struct CpuFootprint {
  Footprint footprint;
  int64_t rarely_used = 0;  // of footprint.fixed, what one request seldom touches
  int64_t block_bytes = 0;
  int64_t window_block_bytes = 0;
  int64_t slot_bytes = 0;
};

// The limits of steps, beyond those in ExecutorOptions.
struct StepLimits {
  int context = 0;
  int outputs = 0;
};

// Reads no weight. Of the placement it reads only head_chunk_rows.
CpuFootprint cpu_footprint(const Program& program, const ExecutorOptions& options, const StepLimits& limits);

}  // namespace isotone
