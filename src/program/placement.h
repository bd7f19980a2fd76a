// What a program needs of a device's memory, and what it is given. A backend states its Footprint from
// shapes alone, the engine's accountant divides the budget, and the backend keeps to the Placement.
// No placement changes a result's bits: what does not fit is streamed to the same kernels.
#pragma once

#include <cstdint>
#include <limits>

namespace isotone {

// Bytes on the device that runs the program, for one set of executor options.
struct Footprint {
  int64_t fixed = 0;      // vectors, activations and scratch: all that no placement can shrink
  int64_t matrices = 0;   // of products, apart from the tables and the experts
  int64_t embedding = 0;  // tables that are only looked up
  int64_t head = 0;       // with the embedding, if that is tied to it
  int64_t experts = 0;    // all of them
  int64_t largest_expert = 0;
  int64_t streaming = 0;  // buffers that exist only if some matrix, table or expert is not resident
  int64_t host = 0;       // what a GPU's executor takes of the host's memory, beside Placement::host_bytes
};

enum class ExpertPolicy { frequency, lru };

struct Placement {
  static constexpr int64_t kAll = std::numeric_limits<int64_t>::max();

  int64_t matrix_bytes = kAll;     // of Footprint::matrices, the most that stay on the device
  bool embedding_resident = true;  // or else its rows are gathered from the host or the file
  bool head_resident = true;       // or else it is streamed, `head_chunk_rows` at a time
  int head_chunk_rows = 0;         // 0 leaves it to the backend
  int64_t expert_bytes = kAll;     // the expert cache's size; with kAll there is no cache
  ExpertPolicy expert_policy = ExpertPolicy::frequency;
  int64_t host_bytes = kAll;  // for a GPU: host memory for what the card lacks; the rest stays on disk
  bool direct_reads = false;  // the page cache has no room for what stays on disk, so reads should bypass it
};

}  // namespace isotone
