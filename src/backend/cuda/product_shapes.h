// How a product's columns are cut into segments, and how its kernels divide shared memory.
#pragma once

#include <optional>

#include "backend/cuda/device.h"

namespace isotone::cuda {

// As many segments as give every warp of a large GPU one, in a step of one row that reads `panels` panels.
// The bits depend on this, so it looks at the shape alone.
void cut_segments(Product& product, int columns, int panels);

// The dynamic shared memory of a kernel for few rows, if its weights' rings and its input fit.
//
// On Hopper two products share each multiprocessor, but two blocks of one product must not: the others would
// wait for them. So a product that leads takes just over half of the shared memory, and the next finds one
// place beside each of its blocks.
std::optional<int> matvec_shared_bytes(const Device& device, bool leads, int tile_bytes, int input_bytes);

// Sets the sizes of the rings for tiles of `tile_rows` rows, from the product and its weight_slot_bytes.
LaunchShape lay_out_rings(const Device& device, int tile_rows, int tasks, MatmulArguments& arguments);

}  // namespace isotone::cuda
