// Converting or transposing a streamed matrix again in every step would take far longer than reading it.
#pragma once

#include <span>
#include <vector>

#include "base/thread_pool.h"
#include "tensor/matrix.h"

namespace isotone::cpu {

// The same matrices as plain bytes of a temporary file, which goes when they do.
std::vector<Matrix> spill(std::span<const Matrix> matrices, ThreadPool& pool);

}  // namespace isotone::cpu
