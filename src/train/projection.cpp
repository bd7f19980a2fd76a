#include "train/projection.h"

namespace isotone::training {
namespace {

using Memory = Workers::Memory;

constexpr int kBandColumns = 64;

// sums (+)= left x right, for some rows. `right` is [left's width, sums' width].
void multiply_rows(const Workers& workers, const Grid& left, const float* right, int64_t right_stride,
                   const Grid& sums, bool add) {
  workers.training.multiply({.left = left.data,
                             .left_stride = left.stride(),
                             .right = right,
                             .right_stride = right_stride,
                             .sums = sums.data,
                             .sums_stride = sums.stride(),
                             .rows = left.rows,
                             .columns = sums.width,
                             .depth = left.width,
                             .add = add});
}

// sums (+)= narrow^T x some columns of `wide`, summed over the tokens.
void multiply_over_tokens(const Workers& workers, const Grid& narrow, const Grid& wide, int first,
                          float* sums, int64_t sums_stride, bool add) {
  workers.training.multiply({.left = narrow.data,
                             .left_stride = 1,
                             .left_step = narrow.stride(),
                             .right = wide.data + first,
                             .right_stride = wide.stride(),
                             .sums = sums,
                             .sums_stride = sums_stride,
                             .rows = narrow.width,
                             .columns = std::min(kBandColumns, wide.width - first),
                             .depth = wide.rows,
                             .add = add});
}

// Calls body(whether it is of the outputs, first column, memory) for the bands of both sides.
template <class Body>
void for_each_band(Workers& workers, int inputs, int outputs, int64_t column_work, const Body& body) {
  const int input_bands = divide_up(inputs, kBandColumns);
  workers.run(input_bands + divide_up(outputs, kBandColumns), kBandColumns * column_work,
              [&](int task, Memory& memory) {
                const bool of_outputs = task >= input_bands;
                body(of_outputs, (of_outputs ? task - input_bands : task) * kBandColumns, memory);
              });
}

void correct(Workers& workers, const Correction& correction, const Grid& input, const Grid& hidden,
             const Grid& output) {
  const int64_t rank = correction.rank;
  // Both transposed, so that a vector's lanes are outputs.
  float* const down = workers.factors.get(rank * (input.stride() + output.stride()));
  float* const up = down + rank * input.stride();
  for_each_band(workers, input.width, output.width, rank, [&](bool of_outputs, int first, Memory&) {
    const int end = std::min(first + kBandColumns, of_outputs ? output.width : input.width);
    const int64_t stride = of_outputs ? output.stride() : input.width;
    const float scale = correction.scale;
    for (int column = first; column < end; ++column) {
      if (of_outputs) {
        const float* row = correction.up + correction.up_offset(column);
        for (int64_t i = 0; i < rank; ++i) up[i * stride + column] = scale * row[i];
      } else {
        for (int64_t i = 0; i < rank; ++i) down[column * rank + i] = correction.down[i * stride + column];
      }
    }
  });
  workers.run_bands(input.rows, rank * (input.width + output.width), [&](int first, int count, Memory&) {
    multiply_rows(workers, input.slice(first, count), down, rank, hidden.slice(first, count), /*add=*/false);
    multiply_rows(workers, hidden.slice(first, count), up, output.stride(), output.slice(first, count),
                  /*add=*/true);
  });
}

}  // namespace

void Projection::forward(Workers& workers, const Grid& input, const Grid& hidden, const Grid& output) const {
  weight.multiply(workers, exact, input, output);
  if (correction.rank > 0) correct(workers, correction, input, hidden, output);
  if (bias == nullptr) return;
  workers.run_rows(output.rows, output.width, [&](int row, Memory&) {
    workers.kernels.add(output.row(row), bias, output.width, output.row(row));
  });
}

void Projection::backward(Workers& workers, const Grid& input, const Grid& hidden,
                          const Grid& output_gradient, const Gradient& input_gradient) const {
  if (input_gradient) weight.multiply_transposed(workers, exact, output_gradient, input_gradient);
  const int rank = correction.rank;
  if (rank == 0) return;
  const int tokens = output_gradient.rows;
  const int outputs = output_gradient.width;

  const Grid hidden_gradient{workers.factors.get(stride_for(rank) * tokens + int64_t{rank} * outputs), rank,
                             tokens};
  float* const up = hidden_gradient.row(tokens);  // in the weight's order of rows
  for_each_band(workers, 0, outputs, rank, [&](bool, int first, Memory&) {
    for (int row = first; row < std::min(first + kBandColumns, outputs); ++row) {
      workers.kernels.scale(correction.up + correction.up_offset(row), correction.scale, 0, rank,
                            up + int64_t{row} * rank);
    }
  });
  workers.run_bands(
      tokens, int64_t{rank} * (outputs + input_gradient.width), [&](int first, int count, Memory&) {
        const Grid rows = hidden_gradient.slice(first, count);
        multiply_rows(workers, output_gradient.slice(first, count), up, rank, rows, /*add=*/false);
        if (!input_gradient) return;
        multiply_rows(workers, rows, correction.down, input_gradient.width,
                      input_gradient.slice(first, count),
                      /*add=*/true);
      });
  if (!correction.is_trained()) return;

  for_each_band(
      workers, input.width, outputs, int64_t{rank} * tokens, [&](bool of_outputs, int first, Memory& memory) {
        if (!of_outputs) {
          return multiply_over_tokens(workers, hidden_gradient, input, first,
                                      correction.down_gradient + first, input.width, /*add=*/true);
        }
        float* const band = memory.first.get(rank * kBandColumns);
        multiply_over_tokens(workers, hidden, output_gradient, first, band, kBandColumns, /*add=*/false);
        const float scale = correction.scale;
        for (int row = first; row < std::min(first + kBandColumns, outputs); ++row) {
          float* const sums = correction.up_gradient + correction.up_offset(row);
          for (int i = 0; i < rank; ++i) sums[i] += scale * band[i * kBandColumns + row - first];
        }
      });
}

}  // namespace isotone::training
