// Matrix products: which operations share a launch, and which kernel suits a number of rows.
#include <algorithm>
#include <array>

#include "backend/cuda/plan_adapters.h"
#include "backend/cuda/product_shapes.h"
#include "backend/cuda/workspace.h"
#include "base/arithmetic.h"

namespace isotone::cuda {
namespace {

// A product with its weights in place, and its values still to be looked up.
struct PlannedProduct {
  Product product;
  Adaptable adaptable;  // has the input and its norm
  int parts = 0;
  std::array<ValueId, kMaxParts> outputs{};
  std::array<ValueId, kMaxParts> residuals{};
  int tile_bytes = 0;  // the largest of any part
  bool leads = false;  // the stage before it is no product that leads
  ChunkedHead head;

  void add(const PackedMatrix& weights, const float* bias, ValueId residual, ValueId output) {
    product.parts[parts] = {.weights = weights, .bias = bias};
    product.panels += weights.panels;
    product.bands += divide_up(weights.panels, kBandPanels);
    tile_bytes = std::max(tile_bytes, weights.tile_bytes);
    residuals[parts] = residual;
    outputs[parts++] = output;
  }
};

RowSource source_of(const Frame& frame, const PlannedProduct& planned, const Activations& input) {
  return {.input = input,
          .norm = planned.adaptable.norm,
          .guard = frame.guard,
          .padded_columns = planned.product.padded_columns};
}

// Null if the input does not fit.
std::optional<LaunchShape> matvec_shape(const Frame& frame, const PlannedProduct& planned, int rows,
                                        int columns) {
  // The adapters' kernels come between products, so none can count on one that leads.
  const bool leads = planned.leads || frame.step.shape.adapters.entries > 0;
  const std::optional<int> shared_bytes =
      matvec_shared_bytes(frame.device, leads, planned.tile_bytes, rows * (columns + kMatvecRowPadding) * 2);
  if (!shared_bytes) return std::nullopt;
  return LaunchShape{.grid = dim3(frame.device.multiprocessors()),
                     .block = dim3(kRowThreads),
                     .shared_bytes = *shared_bytes};
}

// False if no kernel for few rows suits the product.
bool launch_matvec(const Frame& frame, const PlannedProduct& planned, const Product& product,
                   const RowSource& source) {
  Device& device = frame.device;
  constexpr int kSegmentSumBytes = kMatvecWarps * kPanelRows * kMatvecRows * 4;
  if (product.rows > kSplitRows) return false;
  const MatvecArguments arguments{
      .product = product, .source = source, .ring_bytes = kMatvecSlots * planned.tile_bytes};
  const auto whole = product.rows <= kMatvecRows
                         ? matvec_shape(frame, planned, product.rows, product.padded_columns)
                         : std::nullopt;
  if (whole) {
    device.launch(product.rows == 1 ? device.kernels().matvec : device.kernels().drafts.matvec, *whole,
                  arguments);
    return true;
  }
  const bool can_split =
      planned.parts == 1 && !product.gated && source.norm.scale == nullptr && source.input.width % 4 == 0 &&
      product.segments > 1 &&
      divide_up(product.panels, kMatvecWarps) * product.segments <= device.multiprocessors();
  auto split = can_split ? matvec_shape(frame, planned, product.rows, product.segment_columns) : std::nullopt;
  if (!split) return false;
  // It takes as much in all as the other kernel, which declares more.
  split->shared_bytes += kSegmentSumBytes;
  device.launch(device.kernels().drafts.split_matvec, *split,
                {.matvec = arguments,
                 .partial_sums = frame.workspace.partial_sums(),
                 .arrivals = frame.workspace.arrivals()});
  return true;
}

void launch_matmul(const Frame& frame, const PlannedProduct& planned, const Product& product,
                   const RowSource& source) {
  Device& device = frame.device;
  MatmulArguments arguments{.product = product,
                            .input = frame.workspace.narrow_rows(),
                            .weight_slot_bytes = kBandPanels * planned.tile_bytes};
  device.launch(device.kernels().narrow, {.grid = dim3(product.rows), .block = dim3(kRowThreads)},
                {.source = source, .output = arguments.input});

  // The largest tile that the rows half fill, and that leaves few multiprocessors idle.
  const auto tiles = [&](int size) { return product.bands * divide_up(product.rows, 32 << size); };
  const auto fills_device = [&](int size) { return 10 * tiles(size) >= 7 * device.multiprocessors(); };
  int size = product.segments == 1 && device.kernels().matmul[3].function != nullptr ? 3 : 2;
  while (size > 0 && (product.rows <= 16 << size || !fills_device(size))) --size;
  int tasks = tiles(size);
  if (!fills_device(size) && product.segments > 1 && tasks * product.segments <= kPartialTiles) {
    tasks *= product.segments;
    arguments.partial_sums = frame.workspace.partial_sums();
    arguments.arrivals = frame.workspace.arrivals();
  }

  const LaunchShape shape = lay_out_rings(device, 32 << size, tasks, arguments);
  device.launch(device.kernels().matmul[size], shape, arguments);
}

void launch_product(const Frame& frame, const PlannedProduct& planned, int rows) {
  Product product = planned.product;
  const auto launch = [&](const Activations& input, int count) {
    product.rows = count;
    const RowSource source = source_of(frame, planned, input);
    planned.head.multiply(product, [&](const Product& chunk) {
      if (!launch_matvec(frame, planned, chunk, source)) launch_matmul(frame, planned, chunk, source);
    });
  };
  if (product.gated && planned.adaptable.is_corrected(frame)) {
    product.gated = false;
    return launch_adapted_gate(frame, planned.adaptable, rows, /*alternate=*/true,
                               [&](const Activations& input, int count, const Activations& both) {
                                 product.parts[0].output = both;
                                 launch(input, count);
                               });
  }
  for (int i = 0; i < planned.parts; ++i) {
    product.parts[i].output = frame.workspace.value(planned.outputs[i]);
    product.parts[i].residual = frame.workspace.value(planned.residuals[i]).data;
  }
  launch(frame.workspace.value(planned.adaptable.input), rows);
  add_adapters(frame, planned.adaptable, rows);
}

void launch_plain(const Frame& frame, const PlainMatmulArguments& arguments) {
  constexpr int kWarps = 8;
  frame.device.launch(
      frame.device.kernels().plain_matmul,
      {.grid = dim3(divide_up(arguments.output.width, kWarps), divide_up(arguments.rows, kPlainRows)),
       .block = dim3(32, kWarps)},
      arguments);
}

void launch_plain_adapted_gate(const Frame& frame, const PlainMatmulArguments& fixed,
                               const Adaptable& adaptable, int rows) {
  launch_adapted_gate(
      frame, adaptable, rows, /*alternate=*/false,
      [&](const Activations& input, int count, const Activations& both) {
        Activations half{.data = both.data, .stride = both.stride, .width = both.width / 2};
        launch_plain(frame, {.weights = fixed.weights, .input = input, .output = half, .rows = count});
        half.data += both.stride / 2;
        launch_plain(frame, {.weights = fixed.up, .input = input, .output = half, .rows = count});
      });
}

Stage plan_plain(Planner& planner, std::span<const Operation> operations) {
  PlainMatmulArguments fixed;
  Matmul op;
  if (const auto* gated = action_at<GatedMatmul>(operations, 0)) {
    op = {.input = gated->input, .weight = gated->gate, .output = gated->output};
    fixed.up = planner.weights.stored(gated->up);
    fixed.activation = gated->activation;
  } else if (const auto* matmul = action_at<Matmul>(operations, 0)) {
    op = *matmul;
  } else {
    return {};
  }
  fixed.weights = planner.weights.stored(op.weight);
  fixed.bias = planner.weights.vector(op.bias);
  const auto launch = [fixed, op, head = planner.weights.chunks(op.weight, /*is_packed=*/false),
                       adaptable = Adaptable::of(planner, operations.first(1))](const Frame& frame,
                                                                                int rows) {
    if (adaptable.parts == 2 && adaptable.is_corrected(frame))
      return launch_plain_adapted_gate(frame, fixed, adaptable, rows);
    PlainMatmulArguments arguments = fixed;
    arguments.residual = frame.workspace.value(op.residual).data;
    arguments.input = frame.workspace.value(op.input);
    arguments.output = frame.workspace.value(op.output);
    arguments.rows = rows;
    head.multiply(arguments, [&](const PlainMatmulArguments& chunk) { launch_plain(frame, chunk); });
    add_adapters(frame, adaptable, rows);
  };
  return {.operations = operations.first(1),
          .kind = "matmul",
          .name = "plain " + std::string(info(fixed.weights.type).name),
          .launch = launch};
}

// How many of the first operations are tensor-core products of one input that can share a launch.
size_t count_parts(const Planner& planner, std::span<const Operation> operations) {
  if (const auto* gated = action_at<GatedMatmul>(operations, 0))
    return planner.is_narrowed(gated->gate, operations[0]) ? 1 : 0;
  size_t count = 0;
  for (; count < kMaxParts; ++count) {
    const auto* matmul = action_at<Matmul>(operations, count);
    if (matmul == nullptr || !planner.is_narrowed(matmul->weight, operations[count]) ||
        operations[count].kernel_set != operations[0].kernel_set)
      break;
    if (count > 0 && (matmul->input != action_at<Matmul>(operations, 0)->input || matmul->residual != kNone))
      break;
    // A head may be computed in chunks, so it has a launch to itself.
    if (planner.weights.is_head(matmul->weight)) return std::max<size_t>(count, 1);
  }
  return count;
}

// Whether `parts` products that follow the norm are all that read it.
bool absorbs(const Planner& planner, const Norm& norm, std::span<const Operation> following, size_t parts) {
  if (parts == 0 || !planner.covers_row(norm) || std::cmp_not_equal(planner.readers[norm.output], parts))
    return false;
  const auto* matmul = action_at<Matmul>(following, 0);
  return (matmul != nullptr ? matmul->input : action_at<GatedMatmul>(following, 0)->input) == norm.output;
}

}  // namespace

Stage plan_product(Planner& planner, std::span<const Operation> operations) {
  const auto* norm = action_at<Norm>(operations, 0);
  const auto products = operations.subspan(norm != nullptr ? 1 : 0);
  const size_t parts = count_parts(planner, products);
  if (norm != nullptr && !absorbs(planner, *norm, products, parts)) return {};
  if (parts == 0) return plan_plain(planner, operations);

  operations = operations.first(operations.size() - products.size() + parts);
  PlannedProduct planned{.adaptable = Adaptable::of(planner, operations)};
  if (const auto* gated = action_at<GatedMatmul>(products, 0)) {
    planned.product.gated = true;
    planned.product.activation = gated->activation;
    planned.add(planner.weights.packed(gated->gate, gated->up), nullptr, kNone, gated->output);
  } else {
    for (const Operation& operation : products.first(parts)) {
      const auto& op = std::get<Matmul>(operation.action);
      planned.add(planner.weights.packed(op.weight), planner.weights.vector(op.bias), op.residual, op.output);
      planned.head = planner.weights.chunks(op.weight, /*is_packed=*/true);
    }
  }
  planned.leads = planner.last_leader + 1 != std::ssize(planner.plan.stages);
  if (planned.leads) planner.last_leader = std::ssize(planner.plan.stages);
  cut_segments(planned.product, planner.program.values[planned.adaptable.input].width,
               planned.product.panels);
  planner.plan.narrow_columns = std::max(planner.plan.narrow_columns, planned.product.padded_columns);
  std::string name;
  for (int i = 0; i < planned.parts; ++i)
    name.append(i > 0 ? "+" : "").append(info(planned.product.parts[i].weights.type).name);
  return {.operations = operations,
          .kind = "matmul",
          .name = name,
          .launch = [planned](const Frame& frame, int rows) { launch_product(frame, planned, rows); }};
}

}  // namespace isotone::cuda
