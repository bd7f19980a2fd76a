// Where the pieces of a product's input lie, and how a row of it is written and read back.
#pragma once

#include "backend/cpu/kernels/formats.h"

namespace isotone::cpu {
namespace {

template <class Weights>
struct Shape {
  using Input = typename Weights::Rule::Input;
  static constexpr int kPieces = panel_layout(Weights::kType).block_values / Input::kValues;  // in a block
  static constexpr int kBlockBytes = panel_block_bytes(Weights::kType);
  static_assert(Input::kPerStretch % kPieces == 0, "a stretch is whole blocks");
};

// Where piece `piece` of row `row` lies among an operand's inputs.
template <class Input>
ISOTONE_INLINE int64_t input_index(int piece, int row, int rows) {
  constexpr unsigned kStretch = Input::kPerStretch;
  return (int64_t{piece / kStretch} * rows + row) * kStretch + piece % kStretch;
}

template <class Input>
ISOTONE_INLINE const Input* first_input(const Product& job, int piece) {
  return reinterpret_cast<const Input*>(job.operand) +
         input_index<Input>(piece, job.first_token, job.operand_rows);
}

template <class Input>
void encode_row(const float* values, int first, int count, std::byte* operand, int row, int rows) {
  float padded[kChunk];
  for (int done = 0; done < count; done += kChunk) {
    const float* chunk = values + done;
    if (count - done < kChunk) [[unlikely]] {
      for (int i = 0; i < kChunk; ++i) padded[i] = i < count - done ? chunk[i] : 0;
      chunk = padded;
    }
    Input* inputs =
        reinterpret_cast<Input*>(operand) + input_index<Input>((first + done) / Input::kValues, row, rows);
    ISOTONE_UNROLL
    for (int i = 0; i < kChunk / Input::kValues; ++i) inputs[i].set(chunk + i * Input::kValues);
  }
}

template <class Input>
void decode_row(const std::byte* operand, int row, int rows, int count, float* values) {
  for (int piece = 0; piece * Input::kValues < count; ++piece, values += Input::kValues)
    reinterpret_cast<const Input*>(operand)[input_index<Input>(piece, row, rows)].get(values);
}

template <class Input>
constexpr Encoding encoding_of() {
  return {.stretch_values = Input::kValues * Input::kPerStretch,
          .stretch_bytes = sizeof(Input) * Input::kPerStretch,
          .encode = &encode_row<Input>,
          .decode = &decode_row<Input>};
}

}  // namespace
}  // namespace isotone::cpu
