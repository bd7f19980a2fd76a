#include "train/frozen_matrix.h"

#include <cmath>
#include <utility>

#include "backend/cpu/bands.h"
#include "backend/cpu/packed_matrix.h"
#include "backend/cpu/panel_layout.h"

namespace isotone::training {
namespace {

using cpu::kChunk;
using cpu::kPairStretch;
using cpu::kPanelRows;
using Memory = Workers::Memory;

// A task's part of the output.
struct Tile {
  int first;
  int count;
  int first_token;
  int tokens;
  int next;  // where this worker's next tile probably starts

  int panels() const { return round_up(count, kChunk) / kPanelRows; }
};

template <class Body>
void for_each_tile(Workers& workers, const Grid& input, const Grid& output, const Body& body) {
  constexpr int kTilesPerWorker = 8;
  const int band = output.width >= 2 * kChunk * kTilesPerWorker * workers.size() ? 2 * kChunk : kChunk;
  const int bands = divide_up(output.width, band);
  const int run = cpu::task_tokens(input.rows);
  workers.run(bands * divide_up(input.rows, run), int64_t{band} * run * input.width,
              [&](int task, Memory& memory) {
                const int first = task % bands * band;
                const int token = task / bands * run;
                body(Tile{first, std::min(band, output.width - first), token,
                          std::min(run, input.rows - token), first + workers.size() * band},
                     memory);
              });
}

// [stretch, token]
const cpu::PairInput* encode_pairs(Workers& workers, const Grid& input, const float* factors) {
  auto* inputs =
      workers.operand.get<cpu::PairInput>(int64_t{divide_up(input.width, kPairStretch)} * input.rows);
  workers.run_rows(input.rows, input.width, [&](int row, Memory&) {
    for (int first = 0; first < input.width; first += kPairStretch) {
      workers.training.pairs->encode(input.row(row) + first, factors == nullptr ? nullptr : factors + first,
                                     std::min(kPairStretch, input.width - first),
                                     inputs + int64_t{first / kPairStretch} * input.rows + row);
    }
  });
  return inputs;
}

}  // namespace

FrozenMatrix::FrozenMatrix(Matrix matrix) : matrix_(std::move(matrix)) {
  std::vector<std::byte> scratch;
  matrix_.read(0, 1, scratch);
  is_costly_ = !scratch.empty();
}

int64_t FrozenMatrix::bytes() const {
  return (is_costly_ ? matrix_.bytes() : 0) + byte_size(DType::f32, 2 * matrix_.rows());
}

void FrozenMatrix::copy_if_costly(Workers& workers) {
  if (!is_costly_) return;
  // Searching for a block's best scale takes far longer than multiplying by it.
  constexpr int kConversionWork = 1000;
  std::vector<std::byte> copy(matrix_.bytes());
  workers.run_bands(rows(), kConversionWork * matrix_.columns(), [&](int first, int count, Memory& memory) {
    const std::span<const std::byte> band = matrix_.read(first, count, memory.rows);
    std::copy(band.begin(), band.end(), copy.begin() + first * matrix_.row_bytes());
  });
  release();
  matrix_ = Matrix(matrix_.type(), matrix_.rows(), matrix_.columns(), std::move(copy));
  is_costly_ = false;
}

void FrozenMatrix::find_steps(Workers& workers) {
  if (!steps_.empty()) return;
  const auto columns = static_cast<int>(matrix_.columns());
  std::vector<float> steps(round_up(rows(), kChunk));
  inverse_steps_.resize(steps.size());
  workers.run_rows(rows(), columns, [&](int row, Memory& memory) {
    float* values = memory.first.get(round_up(columns, kChunk));
    workers.training.widen(patch(row, 1, 0, columns, memory), values, 0);
    const float largest = workers.training.largest_magnitude(values, columns);
    steps[row] = largest / cpu::kPairLimit;
    inverse_steps_[row] = largest > 1e-30F && std::isfinite(largest) ? cpu::kPairLimit / largest : 0;
  });
  steps_ = std::move(steps);
}

cpu::RowPatch FrozenMatrix::patch(int first_row, int count, int first_column, int columns,
                                  Memory& memory) const {
  return {.type = matrix_.type(),
          .start = matrix_.read(first_row, count, memory.rows).data(),
          .row_bytes = matrix_.row_bytes(),
          .rows = count,
          .first = first_column,
          .count = columns};
}

const std::byte* FrozenMatrix::pack(int first_row, int count, Memory& memory) const {
  const Matrix band = matrix_.slice_rows(first_row, count);
  auto* packed = memory.first.get<std::byte>(cpu::PackedMatrix::size_of(band));
  cpu::PackedMatrix(band, packed).pack(band, 0, count, memory.rows);
  return packed;
}

void FrozenMatrix::multiply(Workers& workers, bool exact, const Grid& input, const Grid& output) {
  copy_if_costly(workers);
  if (exact || workers.training.pairs == nullptr || is_quantised(matrix_.type())) {
    return multiply_as_served(workers, exact, input, output);
  }
  find_steps(workers);
  multiply_pairs(workers, input, output);
}

void FrozenMatrix::multiply_transposed(Workers& workers, bool exact, const Grid& input,
                                       const Gradient& output) {
  copy_if_costly(workers);
  if (exact || workers.training.pairs == nullptr) return multiply_transposed_floats(workers, input, output);
  find_steps(workers);
  multiply_transposed_pairs(workers, input, output);
}

void FrozenMatrix::multiply_as_served(Workers& workers, bool exact, const Grid& input,
                                      const Grid& output) const {
  const cpu::ProductKernel kernel = workers.kernels.product(matrix_.type(), exact);
  auto* operand =
      workers.operand.get<std::byte>(cpu::operand_row_bytes(kernel.encoding, input.width) * input.rows);
  workers.run_rows(input.rows, input.width, [&](int row, Memory&) {
    kernel.encoding.encode(input.row(row), 0, input.width, operand, row, input.rows);
  });
  for_each_tile(workers, input, output, [&](const Tile& tile, Memory& memory) {
    kernel.multiply({.weights = pack(tile.first, tile.count, memory),
                     .panels = tile.panels(),
                     .blocks = divide_up(input.width, cpu::panel_layout(matrix_.type()).block_values),
                     .operand = operand,
                     .operand_rows = input.rows,
                     .first_token = tile.first_token,
                     .tokens = tile.tokens,
                     .sums = output.row(tile.first_token) + tile.first,
                     .sums_stride = static_cast<int>(output.stride())});
  });
}

void FrozenMatrix::multiply_pairs(Workers& workers, const Grid& input, const Grid& output) const {
  const cpu::PairKernels& kernels = *workers.training.pairs;
  const cpu::PairInput* inputs = encode_pairs(workers, input, nullptr);
  const int64_t panel_bytes =
      int64_t{divide_up(input.width, kChunk)} * cpu::panel_block_bytes(matrix_.type());
  for_each_tile(workers, input, output, [&](const Tile& tile, Memory& memory) {
    const std::byte* packed = pack(tile.first, tile.count, memory);
    auto* panels = memory.second.get<cpu::PairPanel>(tile.panels());
    const int next_rows = std::clamp(rows() - tile.next, 0, tile.count);
    const std::byte* next = next_rows == 0 ? nullptr : matrix_.read(tile.next, next_rows, memory.rows).data();
    for (int first = 0; first < input.width; first += kPairStretch) {
      const int count = std::min(kPairStretch, input.width - first);
      for (int panel = 0; panel < tile.panels(); ++panel) {
        kernels.from_panel(matrix_.type(), packed + panel * panel_bytes, first / kChunk,
                           divide_up(count, kChunk), &inverse_steps_[tile.first + panel * kPanelRows],
                           panels + panel);
      }
      kernels.multiply(
          {.panels = panels,
           .panel_count = tile.panels(),
           .pairs = divide_up(count, 2),
           .inputs = inputs + int64_t{first / kPairStretch} * input.rows + tile.first_token,
           .tokens = tile.tokens,
           .output_steps = &steps_[tile.first],
           .sums = output.row(tile.first_token) + tile.first,
           .sums_stride = output.stride(),
           .add = first > 0,
           .upcoming = {.start = next == nullptr ? nullptr : next + byte_size(matrix_.type(), first),
                        .stride = matrix_.row_bytes(),
                        .bytes = static_cast<int>(byte_size(matrix_.type(), count)),
                        .rows = next_rows}});
    }
  });
}

void FrozenMatrix::multiply_transposed_floats(Workers& workers, const Grid& input,
                                              const Gradient& output) const {
  constexpr int kDepth = 96;  // a tile of floats this deep stays in the first-level cache
  for_each_tile(workers, input, output, [&](const Tile& tile, Memory& memory) {
    const int width = round_up(tile.count, kChunk);
    float* weights = memory.first.get(kDepth * width);
    for (int first = 0; first < rows(); first += kDepth) {
      const int depth = std::min(kDepth, rows() - first);
      workers.training.widen(patch(first, depth, tile.first, tile.count, memory), weights, width);
      workers.training.multiply({.left = input.row(tile.first_token) + first,
                                 .left_stride = input.stride(),
                                 .right = weights,
                                 .right_stride = width,
                                 .sums = output.row(tile.first_token) + tile.first,
                                 .sums_stride = output.stride(),
                                 .rows = tile.tokens,
                                 .columns = width,
                                 .depth = depth,
                                 .add = first > 0 || !output.is_first});
    }
  });
}

// The sum runs down the rows, so their steps go into the input.
void FrozenMatrix::multiply_transposed_pairs(Workers& workers, const Grid& input,
                                             const Gradient& output) const {
  const cpu::PairKernels& kernels = *workers.training.pairs;
  const cpu::PairInput* inputs = encode_pairs(workers, input, steps_.data());
  const auto upcoming = [&](int row, int column, int columns, Memory& memory) -> cpu::UpcomingRows {
    if (column >= output.width) return {};
    const int count = std::min(kPairStretch, rows() - row);
    const int block = info(matrix_.type()).block_values;
    return {.start = matrix_.read(row, count, memory.rows).data() + byte_size(matrix_.type(), column),
            .stride = matrix_.row_bytes(),
            .bytes = static_cast<int>(byte_size(matrix_.type(), round_up(columns, block))),
            .rows = count};
  };
  for_each_tile(workers, input, output, [&](const Tile& tile, Memory& memory) {
    auto* panels = memory.second.get<cpu::PairPanel>(tile.panels());
    for (int first = 0; first < rows(); first += kPairStretch) {
      const int count = std::min(kPairStretch, rows() - first);
      const bool is_last = first + count == rows();
      kernels.from_rows(patch(first, count, tile.first, tile.count, memory), &inverse_steps_[first], panels);
      kernels.multiply({.panels = panels,
                        .panel_count = tile.panels(),
                        .pairs = divide_up(count, 2),
                        .inputs = inputs + int64_t{first / kPairStretch} * input.rows + tile.first_token,
                        .tokens = tile.tokens,
                        .sums = output.row(tile.first_token) + tile.first,
                        .sums_stride = output.stride(),
                        .add = first > 0 || !output.is_first,
                        .upcoming = upcoming(is_last ? 0 : first + count, is_last ? tile.next : tile.first,
                                             tile.count, memory)});
    }
  });
}

}  // namespace isotone::training
