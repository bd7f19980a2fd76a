// The sizes of what the backend keeps in GPU memory, from shapes alone. The executor allocates by these
// rules and footprint.cpp adds them up, so nothing here needs the CUDA runtime.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "backend/cuda/cuda.h"
#include "backend/cuda/kernels/expert_arguments.h"

namespace isotone::cuda {

constexpr int64_t kMebibyte = 1 << 20;
// The driver hands out memory in multiples of this.
constexpr int64_t kDriverUnit = 2 * kMebibyte;
constexpr int64_t kWeightAlignment = 256;
// Rows travel from a file in pieces of about this size.
constexpr int64_t kPieceBytes = 16 * kMebibyte;
// The most that an executor's graphs take together.
constexpr int64_t kGraphBytes = 64 * kMebibyte;
// Rows of an embedding that are gathered from its file together.
constexpr int kGatheredRows = 128;
// The most tiles of 32 rows whose segments can wait to be added.
constexpr int kPartialTiles = 1024;
constexpr int64_t kPartialSumBytes = int64_t{sizeof(float)} * kPartialTiles * kBandRows * 32;
// Beyond this there is work for every multiprocessor, and further sequences' attention is not split.
constexpr int kMostPartialRows = 2048;
constexpr int kLargestTile = 256;

// What the driver takes for a process: its context, the kernels' code and every thread's stack.
int64_t context_bytes(int multiprocessors);

// Whether the operation's product with this weight runs on tensor cores.
bool is_narrowed(const Weight& weight, const Operation& operation, const ExecutorOptions& options,
                 const GpuOptions& gpu_options);
// The same for a mixture of experts.
bool are_narrowed(const Program& program, const Operation& operation, const ExecutorOptions& options,
                  const GpuOptions& gpu_options);
// A tied embedding reads the packed head, and an f32 one is packed to halve it.
bool reads_packed(const Program& program, WeightId table, const ExecutorOptions& options,
                  const GpuOptions& gpu_options);

// Which part of a Footprint each weight counts in.
enum class WeightKind { fixed, matrix, embedding, head, expert };
std::vector<WeightKind> classify_weights(const Program& program);

// How a matrix lies in GPU memory: as layout.h describes, with a scale for each row, or as it is stored.
struct MatrixForm {
  DType type = DType::f32;  // as it is stored
  int64_t rows = 0;
  int64_t columns = 0;
  bool is_packed = false;

  // The rows of `ways` matrices like this one alternate.
  static MatrixForm of(const Matrix& matrix, bool is_packed, int ways = 1);

  // Without addresses.
  PackedMatrix packed() const;
  StoredMatrix stored() const;
  int64_t padded_rows() const;
  int64_t data_bytes() const;
  int64_t scale_bytes() const;
  // Both parts, each aligned.
  int64_t bytes() const;
  MatrixForm with_rows(int64_t count) const { return {type, count, columns, is_packed}; }
};

// How many rows travel from a file together: whole bands.
int64_t piece_rows(const Matrix& matrix);

// The bytes that travel from files together: enough for any piece.
int64_t loading_batch_bytes(const Program& program);

// The rows in each chunk of a head that is not resident: whole bands.
int64_t head_chunk_rows(const MatrixForm& head, const Placement& placement);

// The forms of one expert's matrices.
std::vector<MatrixForm> expert_forms(const Program& program, const Experts& op, bool is_packed);

// How many experts are copied together while those before them compute.
int wave_experts(int64_t expert_bytes, int active, int experts);

// The elements that the cache gives a head.
int padded_head_dim(int head_dim);
// How many of a pool's blocks share one allocation.
int64_t slab_blocks(int64_t block_bytes);

// Floats from one row of a value to the next.
int row_stride(int width);

// Rounds a number of rows up to one of few sizes, so that memory seldom moves.
int round_capacity(int count);

// Values share a place when their lives do not overlap.
struct ValuePlaces {
  std::vector<int64_t> offsets;         // by value, in floats for each row
  std::vector<ValueId> selected_from;   // by value: which it equals when every row is an output
  std::array<int64_t, 2> row_floats{};  // by Rows
};

// The operations of each stage run together.
ValuePlaces place_values(const Program& program, std::span<const std::span<const Operation>> stages);

}  // namespace isotone::cuda
