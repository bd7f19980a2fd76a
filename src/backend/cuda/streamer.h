// Matrices that do not stay on the card. They land in two slots in turn, so that one stage's are copied
// while the stage before it computes.
#pragma once

#include <array>
#include <functional>
#include <vector>

#include "backend/cuda/loader.h"

namespace isotone::cuda {

// Where a matrix waits: in pinned memory, already in the kernels' form, or else in its file.
struct Home {
  MatrixSource source;
  PlacedMatrix pinned;

  bool is_pinned() const { return pinned.data != nullptr; }
  Home slice_rows(int64_t first, int64_t count) const {
    return {source.slice_rows(first, count), pinned.slice_rows(first, count)};
  }
};

// What one slot must hold for some launches.
struct Transfer {
  struct Part {
    Home from;
    PlacedMatrix to;
  };
  int slot = 0;
  std::vector<Part> parts;
};

class Streamer {
 public:
  Streamer(Device& device, Loader& loader);

  void reserve(int64_t slot_bytes);
  // Null until then.
  uint8_t* slot(int index) const;

  // Calls `launch`, whose kernels find the transfer's parts in place.
  void run(const Transfer& transfer, const std::function<void()>& launch);

 private:
  Device& device_;
  Loader& loader_;
  Buffer slots_;
  int64_t slot_bytes_ = 0;
  Event arrived_ = make_event();
  std::array<Event, 2> vacated_{make_event(), make_event()};
};

// A head that is streamed some rows at a time. Each chunk keeps the whole product's segments, and so its
// bits.
struct ChunkedHead {
  Streamer* streamer = nullptr;
  std::vector<Transfer> chunks;

  // Calls `launch` for each chunk of a Product or of PlainMatmulArguments or, with no chunks, for the whole.
  template <class Arguments, class Launch>
  void multiply(const Arguments& whole, const Launch& launch) const {
    if (chunks.empty()) return launch(whole);
    int first_row = 0;
    for (const Transfer& chunk : chunks) {
      const PlacedMatrix& matrix = chunk.parts[0].to;
      streamer->run(chunk, [&] { launch(narrowed_to(whole, first_row, matrix)); });
      first_row += static_cast<int>(matrix.form.rows);
    }
  }

  static Product narrowed_to(Product whole, int first_row, const PlacedMatrix& chunk);
  static PlainMatmulArguments narrowed_to(PlainMatmulArguments whole, int first_row,
                                          const PlacedMatrix& chunk);
};

}  // namespace isotone::cuda
