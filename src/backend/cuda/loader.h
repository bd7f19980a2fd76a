// Brings matrices from their files into the forms that kernels read, through pinned memory. While the GPU
// packs one batch of rows, the host reads the next.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "backend/cuda/device.h"
#include "backend/cuda/sizes.h"
#include "base/thread_pool.h"
#include "tensor/matrix_reader.h"

namespace isotone::cuda {

// One matrix, or two whose rows alternate.
struct MatrixSource {
  Matrix even;
  std::optional<Matrix> odd;

  static MatrixSource of(const Program& program, WeightId even, WeightId odd = kNone);
  int ways() const { return odd ? 2 : 1; }
  MatrixForm form(bool is_packed) const { return MatrixForm::of(even, is_packed, ways()); }
  // Counted in alternating rows.
  MatrixSource slice_rows(int64_t first, int64_t count) const;
};

// A matrix in GPU memory or in pinned memory. Its addresses are null while only sizes are being added up.
struct PlacedMatrix {
  MatrixForm form;
  uint8_t* data = nullptr;
  uint8_t* scales = nullptr;

  // Takes form.bytes() from `base`.
  static PlacedMatrix at(const MatrixForm& form, uint8_t* base);
  // `first` starts a band if it is packed.
  PlacedMatrix slice_rows(int64_t first, int64_t count) const;
  PackedMatrix packed() const;
  StoredMatrix stored() const;
};

// Queues a copy between two places of one form.
void copy_matrix(const PlacedMatrix& from, const PlacedMatrix& to, cudaStream_t stream);

class Loader {
 public:
  enum class Target { device, pinned };

  // It starts by reading through the files' maps, on so many threads.
  Loader(Device& device, const Program& program, int threads);

  // Waits for the GPU and gives back its memory. From now on a failed read is an Error, after which
  // nothing is queued.
  void end_of_loading(bool direct_reads);

  // Queues a matrix. It is in place for work that the device's stream gets after flush().
  void add(const MatrixSource& source, const PlacedMatrix& to, Target target = Target::device);
  void flush();

  ThreadPool& pool() { return *pool_; }
  MatrixReader& reader();

 private:
  struct Piece {
    MatrixSource source;
    PlacedMatrix to;
    Target target = Target::device;
    int64_t offset = 0;  // in the batch

    int64_t bytes() const { return source.even.bytes() * source.ways(); }
  };

  void read_mapped(const std::vector<Piece>& pieces, std::byte* batch);
  void read_copied(const std::vector<Piece>& pieces, std::byte* batch);
  void pack(const Piece& piece);

  Device& device_;
  int64_t batch_bytes_;
  std::unique_ptr<ThreadPool> pool_;  // while loading
  std::unique_ptr<MatrixReader> reader_;
  bool direct_reads_ = false;
  std::vector<Piece> pieces_;
  int64_t queued_bytes_ = 0;
  Buffer rows_;
  Buffer packed_;  // on the way to pinned memory
  std::array<PinnedBuffer, 2> pinned_;
  std::array<Event, 2> copied_{make_event(), make_event()};
  int turn_ = 0;
};

}  // namespace isotone::cuda
