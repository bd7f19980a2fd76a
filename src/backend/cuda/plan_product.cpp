// Matrix products: which operations share a launch, and which kernel suits a number of rows.
#include <algorithm>
#include <array>

#include "backend/cuda/plan.h"
#include "backend/cuda/product_shapes.h"
#include "backend/cuda/workspace.h"
#include "base/arithmetic.h"

namespace isotone::cuda {
namespace {

// A product with its weights in place, and its values still to be looked up.
struct PlannedProduct {
  Product product;
  ValueId input = kNone;
  Normaliser norm;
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

RowSource source_of(const Frame& frame, const PlannedProduct& planned) {
  return {.input = frame.workspace.value(planned.input),
          .norm = planned.norm,
          .guard = frame.guard,
          .padded_columns = planned.product.padded_columns};
}

// False if the rows are too many or too long for it.
bool launch_matvec(const Frame& frame, const PlannedProduct& planned, const Product& product) {
  Device& device = frame.device;
  if (product.rows > kMatvecRows) return false;
  const int input_bytes = product.rows * (product.padded_columns + kMatvecRowPadding) * 2;
  const std::optional<int> shared_bytes =
      matvec_shared_bytes(device, planned.leads, planned.tile_bytes, input_bytes);
  if (!shared_bytes) return false;
  device.launch(
      device.kernels().matvec,
      {.grid = dim3(device.multiprocessors()), .block = dim3(kRowThreads), .shared_bytes = *shared_bytes},
      {.product = product,
       .source = source_of(frame, planned),
       .ring_bytes = kMatvecSlots * planned.tile_bytes});
  return true;
}

void launch_matmul(const Frame& frame, const PlannedProduct& planned, const Product& product) {
  Device& device = frame.device;
  MatmulArguments arguments{.product = product,
                            .input = frame.workspace.narrow_rows(),
                            .weight_slot_bytes = kBandPanels * planned.tile_bytes};
  device.launch(device.kernels().narrow, {.grid = dim3(product.rows), .block = dim3(kRowThreads)},
                {.source = source_of(frame, planned), .output = arguments.input});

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
  product.rows = rows;
  for (int i = 0; i < planned.parts; ++i) {
    product.parts[i].output = frame.workspace.value(planned.outputs[i]);
    product.parts[i].residual = frame.workspace.value(planned.residuals[i]).data;
  }
  planned.head.multiply(product, [&](const Product& chunk) {
    if (!launch_matvec(frame, planned, chunk)) launch_matmul(frame, planned, chunk);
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
  const auto launch = [fixed, op, head = planner.weights.chunks(op.weight, /*is_packed=*/false)](
                          const Frame& frame, int rows) {
    constexpr int kWarps = 8;
    PlainMatmulArguments arguments = fixed;
    arguments.residual = frame.workspace.value(op.residual).data;
    arguments.input = frame.workspace.value(op.input);
    arguments.output = frame.workspace.value(op.output);
    arguments.rows = rows;
    head.multiply(arguments, [&](const PlainMatmulArguments& chunk) {
      frame.device.launch(frame.device.kernels().plain_matmul,
                          {.grid = dim3(divide_up(chunk.output.width, kWarps), divide_up(rows, kPlainRows)),
                           .block = dim3(32, kWarps)},
                          chunk);
    });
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

  PlannedProduct planned;
  if (const auto* gated = action_at<GatedMatmul>(products, 0)) {
    planned.input = gated->input;
    planned.product.gated = true;
    planned.product.activation = gated->activation;
    planned.add(planner.weights.packed(gated->gate, gated->up), nullptr, kNone, gated->output);
  } else {
    for (const Operation& operation : products.first(parts)) {
      const auto& op = std::get<Matmul>(operation.action);
      planned.input = op.input;
      planned.add(planner.weights.packed(op.weight), planner.weights.vector(op.bias), op.residual, op.output);
      planned.head = planner.weights.chunks(op.weight, /*is_packed=*/true);
    }
  }
  if (norm != nullptr) {
    planned.input = norm->input;
    planned.norm = planner.normaliser(*norm);
  }
  planned.leads = planner.last_leader + 1 != std::ssize(planner.plan.stages);
  if (planned.leads) planner.last_leader = std::ssize(planner.plan.stages);
  cut_segments(planned.product, planner.program.values[planned.input].width, planned.product.panels);
  planner.plan.narrow_columns = std::max(planner.plan.narrow_columns, planned.product.padded_columns);
  std::string name;
  for (int i = 0; i < planned.parts; ++i)
    name.append(i > 0 ? "+" : "").append(info(planned.product.parts[i].weights.type).name);
  return {.operations = operations.first(operations.size() - products.size() + parts),
          .kind = "matmul",
          .name = name,
          .launch = [planned](const Frame& frame, int rows) { launch_product(frame, planned, rows); }};
}

}  // namespace isotone::cuda
