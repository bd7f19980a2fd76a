#include "backend/cuda/plan_adapters.h"

#include <algorithm>
#include <bit>

#include "backend/cuda/workspace.h"
#include "base/arithmetic.h"

namespace isotone::cuda {
namespace {

Activations from_row(Activations value, int row) {
  value.data += int64_t{row} * value.stride;
  return value;
}

// A shape of step runs once before its graph is captured, so nothing grows during a capture.
Activations scratch(Buffer& buffer, int rows, int stride) {
  buffer.reserve(byte_size(DType::f32, int64_t{std::bit_ceil<unsigned>(rows)} * stride));
  return {.data = buffer.data<float>(), .stride = stride, .width = stride};
}

// `arguments` has the parts, from the slice's first row.
void correct_slice(const Frame& frame, const Adaptable& product, AdapterArguments arguments, int first,
                   int rows) {
  Device& device = frame.device;
  Adapters& adapters = *frame.step.adapters;
  const int first_tile = adapters.tile_at(product.rows, first);
  const int tiles = adapters.tile_at(product.rows, first + rows) - first_tile;
  arguments.tiles = frame.step.adapter_tiles + first_tile;
  arguments.entries = frame.step.stack_entries;
  arguments.first_row = first;
  arguments.input = from_row(frame.workspace.value(product.input), first);
  if (product.norm.centres || product.norm.bias != nullptr) {
    Activations normed = scratch(adapters.normed, rows, arguments.input.stride);
    normed.width = arguments.input.width;
    device.launch(device.kernels().norm, {.grid = dim3(rows), .block = dim3(kRowThreads)},
                  {.input = arguments.input, .output = normed, .norm = product.norm});
    arguments.input = normed;
  } else {
    arguments.norm_scale = product.norm.scale;
    arguments.epsilon = product.norm.epsilon;
  }
  arguments.chunks = adapters.shape().chunks;
  arguments.segments = divide_up(arguments.input.width, kDownColumns);
  arguments.part_count = product.parts;
  const int depth = product.parts * arguments.chunks;
  arguments.reduced = scratch(adapters.reduced, rows, depth * arguments.segments * 2 * kChunkRanks).data;
  device.launch(device.kernels().adapters.down,
                {.grid = dim3(tiles, arguments.segments, depth), .block = dim3(kAdapterThreads)}, arguments);

  const int side_by_side = arguments.gated.data != nullptr ? 2 : 1;
  int blocks = 0;
  for (int i = 0; i < product.parts / side_by_side; ++i)
    blocks += divide_up(arguments.parts[i].sums.width, kAdapterThreads);
  device.launch(device.kernels().adapters.up,
                {.grid = dim3(tiles, blocks), .block = dim3(kAdapterThreads, side_by_side)}, arguments);
}

}  // namespace

Adaptable Adaptable::of(const Planner& planner, std::span<const Operation> operations) {
  Adaptable product;
  const auto add = [&](ValueId input, WeightId weight, ValueId output) {
    if (product.input == kNone) product.input = input;
    product.weights[product.parts] = weight;
    product.outputs[product.parts++] = output;
  };
  for (const Operation& operation : operations) {
    if (const auto* norm = std::get_if<Norm>(&operation.action)) {
      product.input = norm->input;
      product.norm = planner.normaliser(*norm);
    } else if (const auto* gated = std::get_if<GatedMatmul>(&operation.action)) {
      add(gated->input, gated->gate, gated->output);
      add(gated->input, gated->up, gated->output);
      product.activation = gated->activation;
    } else {
      const auto& op = std::get<Matmul>(operation.action);
      add(op.input, op.weight, op.output);
    }
  }
  product.rows = planner.program.values[product.input].rows;
  return product;
}

bool Adaptable::is_corrected(const Frame& frame) const {
  return std::any_of(weights.begin(), weights.begin() + parts,
                     [&](WeightId weight) { return frame.step.adapters->corrects(weight); });
}

void add_adapters(const Frame& frame, const Adaptable& product, int rows) {
  if (!product.is_corrected(frame)) return;
  for (int first = 0; first < rows; first += Adapters::kSliceRows) {
    AdapterArguments arguments;
    for (int i = 0; i < product.parts; ++i) {
      arguments.parts[i] = {.weight = product.weights[i],
                            .sums = from_row(frame.workspace.value(product.outputs[i]), first)};
    }
    correct_slice(frame, product, arguments, first, std::min(Adapters::kSliceRows, rows - first));
  }
}

void launch_adapted_gate(const Frame& frame, const Adaptable& product, int rows, bool alternate,
                         const LaunchUngated& launch_ungated) {
  const Activations output = frame.workspace.value(product.outputs[0]);
  for (int first = 0; first < rows; first += Adapters::kSliceRows) {
    const int count = std::min(Adapters::kSliceRows, rows - first);
    Activations both = scratch(frame.step.adapters->ungated, count, 2 * output.stride);
    both.width = 2 * output.width;
    launch_ungated(from_row(frame.workspace.value(product.input), first), count, both);
    AdapterArguments arguments{.gated = from_row(output, first), .activation = product.activation};
    for (int i = 0; i < 2; ++i) {
      arguments.parts[i] = {.weight = product.weights[i],
                            .sums = {.data = both.data + (alternate ? i : i * output.stride),
                                     .stride = both.stride,
                                     .width = output.width},
                            .step = alternate ? 2 : 1};
    }
    correct_slice(frame, product, arguments, first, count);
  }
}

}  // namespace isotone::cuda
