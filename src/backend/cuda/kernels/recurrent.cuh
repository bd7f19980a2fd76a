// The operations that carry state from token to token. A token's arithmetic is the same wherever a step
// begins.
#pragma once

#include "backend/cuda/kernels/outlet.cuh"
#include "backend/cuda/kernels/own_element.cuh"

namespace isotone::cuda {
namespace {

// The thread of a sequence's first row also takes the other rows that read the state, and then renews it.
__global__ void convolve(const __grid_constant__ ConvolveArguments a, const int32_t* halted) {
  if (!begin_kernel(halted)) return;
  const SequencePlace sequence = a.sequences[a.origins[blockIdx.x].sequence];
  await_inputs();
  const int own = blockIdx.x - sequence.first_row;
  const int kept = a.tap_count - 1;
  const int64_t channels = a.output.width;
  if (own_column() >= channels || (own > 0 && own < kept)) return;
  const auto state = [&](int i) -> float& {
    return sequence.state[a.state_offset + i * channels + own_column()];
  };
  const auto input = [&](int row) {
    if (row >= 0) return own_element(a.input, sequence.first_row + row);
    return sequence.first_position == 0 ? 0.0F : state(kept + row);
  };
  for (int row = own; row < min(max(own + 1, kept), sequence.rows); ++row) {
    float sum = 0;
#pragma unroll 4
    for (int i = 0; i <= kept; ++i)
      sum = fmaf(a.taps[i * channels + own_column()], input(row - kept + i), sum);
    if (a.bias != nullptr) sum += a.bias[own_column()];
    own_element(a.output, sequence.first_row + row) = activate(a.activation, sum);
  }
  if (own > 0) return;
  for (int slot = 0; slot < sequence.saved_count; ++slot) {
    const int rows = sequence.rows - sequence.saved_count + slot;
    float* saved = sequence.saved[slot] + a.state_offset + own_column();
    for (int i = 0; i < kept; ++i) saved[i * channels] = input(rows - kept + i);
  }
  for (int i = 0; i < kept; ++i) state(i) = input(sequence.rows - kept + i);
}

// What a block needs of a few tokens, for one head. Keys and queries are scaled, and filled up with zeros.
template <int kKeyDim>
struct DeltaTokens {
  static constexpr int kCount = kWidestKeyDim / kKeyDim;
  static constexpr int kColumns = kDeltaThreads / delta_lanes(kKeyDim);
  float4 queries[kCount][kKeyDim / 4];
  float4 keys[kCount][kKeyDim / 4];
  float values[kCount][kColumns];
  float decays[kCount];
  float writes[kCount];

  // Takes `count` rows from `first` on. The block must synchronise before and after.
  __device__ void load(const DeltaNetArguments& a, int head, int first_column, int first, int count) {
    const DeltaNet& op = a.op;
    const int key_head =
        op.sharing == DeltaNet::Sharing::tiled ? head % op.key_heads : head / (op.value_heads / op.key_heads);
    const int lane = lane_index();
    if (threadIdx.x < count) {
      const int64_t row = first + threadIdx.x;
      const float x = a.decay_input.data[row * a.decay_input.stride + head] + a.decay_bias[head];
      decays[threadIdx.x] = expf(a.decay_rates[head] * (fmaxf(x, 0) + log1pf(expf(-fabsf(x)))));
      writes[threadIdx.x] = sigmoid(a.write_input.data[row * a.write_input.stride + head]);
    }
    for (int token = threadIdx.x / 32; token < count; token += kDeltaThreads / 32) {
      const float* row = a.input.data + int64_t{first + token} * a.input.stride;
      const float* from = row + key_head * op.key_dim;
      auto* query = reinterpret_cast<float*>(queries[token]);
      auto* key = reinterpret_cast<float*>(keys[token]);
      const int column = min(first_column + lane, op.value_dim - 1);
      const float value = __ldcg(row + 2 * op.key_heads * op.key_dim + head * op.value_dim + column);
      float2 squares{};
#pragma unroll 4
      for (int i = lane; i < kKeyDim; i += 32) {
        const float q = i < op.key_dim ? __ldcg(from + i) : 0;
        const float k = i < op.key_dim ? __ldcg(from + op.key_heads * op.key_dim + i) : 0;
        squares = {fmaf(q, q, squares.x), fmaf(k, k, squares.y)};
        query[i] = q, key[i] = k;
      }
      const float query_gain = rsqrtf((lane_sum(squares.x) + 1e-6F) * op.key_dim);
      const float key_gain = rsqrtf(lane_sum(squares.y) + 1e-6F);
#pragma unroll 4
      for (int i = lane; i < kKeyDim; i += 32) query[i] *= query_gain, key[i] *= key_gain;
      if (lane < kColumns) values[token][lane] = value;
    }
  }
};

// The product of a column, which kLanes lanes share, with a key or a query.
template <int kLanes, int kQuads>
__device__ inline float column_product(const float4 (&column)[kQuads], const float4* vector) {
  float4 sums{};
#pragma unroll
  for (int i = 0; i < kQuads; ++i) {
    const float4 x = vector[i * kLanes];
    sums = {fmaf(column[i].x, x.x, sums.x), fmaf(column[i].y, x.y, sums.y), fmaf(column[i].z, x.z, sums.z),
            fmaf(column[i].w, x.w, sums.w)};
  }
  return lane_sum<kLanes>((sums.x + sums.y) + (sums.z + sums.w));
}

// A head's columns never mix, so each stays in the registers of a few lanes while the step's tokens pass.
// The grid is [sequences, value heads, value_dim / the block's columns].
template <int kKeyDim>
__global__ __launch_bounds__(kDeltaThreads) void delta_net(const __grid_constant__ DeltaNetArguments a,
                                                           const int32_t* halted) {
  if (!begin_kernel(halted)) return;
  using Tokens = DeltaTokens<kKeyDim>;
  constexpr int kLanes = delta_lanes(kKeyDim);
  constexpr int kQuads = kKeyDim / 4 / kLanes;
  __shared__ Tokens tokens;
  const SequencePlace sequence = a.sequences[blockIdx.x];
  await_inputs();
  const int head = blockIdx.y;
  const int lane = threadIdx.x % kLanes;
  const int own = threadIdx.x / kLanes;
  const int first_column = blockIdx.z * Tokens::kColumns;
  const bool inside = first_column + own < a.op.value_dim;
  const int64_t index = int64_t{head} * a.op.value_dim + first_column + own;
  const int quads = (a.op.key_dim + 3) / 4;
  const int64_t offset = a.state_offset + 4 * (index * quads + lane);
  const float* state = sequence.state + offset;
  const auto is_stored = [&](int i) { return inside && i * kLanes + lane < quads; };
  float4 column[kQuads];
#pragma unroll
  for (int i = 0; i < kQuads; ++i)
    column[i] = load_quad(state + 4 * i * kLanes, sequence.first_position > 0 && is_stored(i));
  const auto store = [&](float* slot) {
#pragma unroll
    for (int i = 0; i < kQuads; ++i) {
      if (is_stored(i)) *reinterpret_cast<float4*>(slot + offset + 4 * i * kLanes) = column[i];
    }
  };
  const int first_saved = sequence.rows - sequence.saved_count;

#pragma unroll 1
  for (int done = 0; done < sequence.rows; done += Tokens::kCount) {
    const int count = min(int{Tokens::kCount}, sequence.rows - done);
    __syncthreads();
    tokens.load(a, head, first_column, sequence.first_row + done, count);
    __syncthreads();
#pragma unroll 1
    for (int token = 0; token < count; ++token) {
      if (done + token >= first_saved) store(sequence.saved[done + token - first_saved]);
      const float4* key = tokens.keys[token] + lane;
      const float decay = tokens.decays[token];
      const float change =
          tokens.writes[token] * fmaf(-decay, column_product<kLanes>(column, key), tokens.values[token][own]);
#pragma unroll
      for (int i = 0; i < kQuads; ++i) {
        const float4 k = key[i * kLanes];
        column[i] = {fmaf(k.x, change, column[i].x * decay), fmaf(k.y, change, column[i].y * decay),
                     fmaf(k.z, change, column[i].z * decay), fmaf(k.w, change, column[i].w * decay)};
      }
      const float output = column_product<kLanes>(column, tokens.queries[token] + lane);
      if (inside && lane == 0)
        a.output.data[int64_t{sequence.first_row + done + token} * a.output.stride + index] = output;
    }
  }
  store(sequence.state);
}

}  // namespace
}  // namespace isotone::cuda
