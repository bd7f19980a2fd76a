// What the host hands to the kernels for steps of a few rows.
#pragma once

#include "backend/cuda/kernels/arguments.h"

namespace isotone::cuda {

// Up to this width, the rows of a small product are narrowed together.
constexpr int kWidestRowsTogether = 8 * kRowThreads;
constexpr int kSplitRows = 8;

struct SplitArguments {
  MatvecArguments matvec;
  float* partial_sums = nullptr;  // four for each thread
  uint32_t* arrivals = nullptr;   // for each group of panels; zero between kernels
};

}  // namespace isotone::cuda
