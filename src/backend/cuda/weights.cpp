#include "backend/cuda/weights.h"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"

namespace isotone::cuda {
namespace {

constexpr int64_t kPieceBytes = 16 << 20;
constexpr int64_t kAlignment = 256;

// How many rows travel together: whole bands.
int64_t piece_rows(const Matrix& matrix) {
  return std::max<int64_t>(kPieceBytes / matrix.row_bytes() / kBandRows, 1) * kBandRows;
}

StoredMatrix describe(const Matrix& matrix, const uint8_t* data, int64_t rows) {
  return {.data = data,
          .type = matrix.type(),
          .block_values = info(matrix.type()).block_values,
          .block_bytes = info(matrix.type()).block_bytes,
          .rows = static_cast<int>(rows),
          .columns = static_cast<int>(matrix.columns())};
}

}  // namespace

WeightStore::WeightStore(Device& device, const Program& program, int threads)
    : device_(device), program_(program), threads_(threads), memory_(device, "the weights") {}

void WeightStore::allocate() {
  memory_.reserve(std::exchange(taken_, 0));
  staging_ = std::make_unique<Staging>(device_, threads_);
  stored_.clear();
  packed_.clear();
}

void WeightStore::finish() {
  check(cudaStreamSynchronize(device_.stream()));
  staging_.reset();
}

uint8_t* WeightStore::take(int64_t bytes) {
  const int64_t offset = std::exchange(taken_, taken_ + round_up(bytes, kAlignment));
  return staging_ ? memory_.data<uint8_t>() + offset : nullptr;
}

// Copies rows [first, first + count) of the matrix in which the sources' rows alternate.
void WeightStore::copy_rows(std::span<const Matrix> sources, int64_t first, int64_t count, void* to) {
  const int64_t ways = std::ssize(sources);
  const int64_t row_bytes = sources[0].row_bytes();
  const int turn = staging_->turn ^= 1;
  check(cudaEventSynchronize(staging_->copied[turn].get()));
  staging_->pinned[turn].reserve(std::max(count * row_bytes, std::min(kPieceBytes, taken_)));
  std::byte* pinned = staging_->pinned[turn].data();
  const int64_t task_rows = divide_up<int64_t>(count / ways, staging_->pool.size());
  staging_->pool.run(static_cast<int>(divide_up(count / ways, task_rows)), [&](int task, int /*worker*/) {
    const int64_t begin = task * task_rows;
    const int64_t rows = std::min(task_rows, count / ways - begin);
    std::vector<std::byte> scratch;
    for (int64_t way = 0; way < ways; ++way) {
      const std::byte* from = sources[way].read(first / ways + begin, rows, scratch).data();
      for (int64_t row = 0; row < rows; ++row) {
        std::memcpy(pinned + ((begin + row) * ways + way) * row_bytes, from + row * row_bytes, row_bytes);
      }
    }
  });
  for (const Matrix& source : sources) source.release(first / ways, count / ways);
  check(cudaMemcpyAsync(to, pinned, count * row_bytes, cudaMemcpyHostToDevice, device_.stream()));
  check(cudaEventRecord(staging_->copied[turn].get(), device_.stream()));
}

StoredMatrix WeightStore::stored(WeightId weight) {
  if (const auto found = stored_.find(weight); found != stored_.end()) return found->second;
  return stored_[weight] = stored_stack({&weight, 1});
}

PackedMatrix WeightStore::packed(WeightId weight, WeightId odd_rows) {
  if (const auto found = packed_.find({weight, odd_rows}); found != packed_.end()) return found->second;
  return packed_[{weight, odd_rows}] = packed_stack({&weight, 1}, {&odd_rows, odd_rows == kNone ? 0U : 1U});
}

StoredMatrix WeightStore::stored_stack(std::span<const WeightId> weights) {
  const Matrix& shape = program_.weights[weights[0]].matrix;
  uint8_t* data = take(shape.bytes() * std::ssize(weights));
  for (int64_t i = 0; staging_ && i < std::ssize(weights); ++i) {
    for (int64_t first = 0; first < shape.rows(); first += piece_rows(shape)) {
      copy_rows({&program_.weights[weights[i]].matrix, 1}, first,
                std::min(piece_rows(shape), shape.rows() - first),
                data + i * shape.bytes() + first * shape.row_bytes());
    }
  }
  return describe(shape, data, shape.rows() * std::ssize(weights));
}

PackedMatrix WeightStore::packed_stack(std::span<const WeightId> weights,
                                       std::span<const WeightId> odd_rows) {
  const Matrix& shape = program_.weights[weights[0]].matrix;
  const Layout layout = layout_of(shape.type());
  const int64_t rows = shape.rows() * (odd_rows.empty() ? 1 : 2);
  const int64_t padded_rows = round_up<int64_t>(rows, kBandRows);
  const int64_t all_rows = padded_rows * std::ssize(weights);
  PackedMatrix result{
      .type = is_quantised(shape.type()) ? shape.type() : DType::f16,
      .panels = divide_up(static_cast<int>(rows), kPanelRows),
      .tiles_per_panel = round_up(static_cast<int>(shape.columns()), kColumnMultiple) / layout.tile_columns(),
      .tile_bytes = layout.tile_bytes(),
      .tile_chunks = layout.chunks};
  result.tiles = take(all_rows / kPanelRows * result.tiles_per_panel * result.tile_bytes);
  result.row_scales = reinterpret_cast<float*>(take(all_rows * int64_t{sizeof(float)}));
  for (int64_t i = 0; staging_ && i < std::ssize(weights); ++i) {
    std::vector<Matrix> sources{program_.weights[weights[i]].matrix};
    if (!odd_rows.empty()) sources.push_back(program_.weights[odd_rows[i]].matrix);
    pack(sources, result, i * padded_rows);
  }
  return result;
}

void WeightStore::pack(std::span<const Matrix> sources, const PackedMatrix& to, int64_t first_row) {
  const Matrix& matrix = sources[0];
  const int64_t rows = matrix.rows() * std::ssize(sources);
  for (int64_t first = 0; first < rows; first += piece_rows(matrix)) {
    const int64_t count = std::min(piece_rows(matrix), rows - first);
    staging_->rows.reserve(count * matrix.row_bytes());
    copy_rows(sources, first, count, staging_->rows.data());
    const PackArguments arguments{.source = describe(matrix, staging_->rows.data<uint8_t>(), count),
                                  .packed = to,
                                  .first_row = static_cast<int>(first_row + first)};
    const int whole_bands = round_up(arguments.source.rows, kBandRows);
    device_.launch(device_.kernels().scale_rows, {.grid = dim3(whole_bands), .block = dim3(32)}, arguments);
    device_.launch(
        device_.kernels().pack,
        {.grid = dim3(whole_bands / kPanelRows, to.tiles_per_panel * to.tile_chunks), .block = dim3(32)},
        arguments);
  }
}

const float* WeightStore::vector(WeightId weight) {
  return weight == kNone ? nullptr : reinterpret_cast<const float*>(stored(weight).data);
}

const float* WeightStore::vector(std::span<const float> values) {
  uint8_t* data = take(static_cast<int64_t>(values.size_bytes()));
  if (staging_)
    check(
        cudaMemcpyAsync(data, values.data(), values.size_bytes(), cudaMemcpyHostToDevice, device_.stream()));
  return reinterpret_cast<const float*>(data);
}

}  // namespace isotone::cuda
