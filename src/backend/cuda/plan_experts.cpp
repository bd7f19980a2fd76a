// Mixtures of experts and their routers: which operations share a stage, and how their weights are laid out.
#include <algorithm>
#include <numeric>

#include "backend/cuda/experts.h"
#include "backend/cuda/plan_adapters.h"
#include "backend/cuda/product_shapes.h"
#include "backend/cuda/workspace.h"
#include "base/arithmetic.h"

namespace isotone::cuda {
namespace {

bool is_router(const Planner& planner, const Matmul* op) {
  if (op == nullptr || op->residual != kNone) return false;
  const Weight& weight = planner.program.weights[op->weight];
  return weight.role == Role::router && weight.matrix.type() == DType::f32 &&
         weight.matrix.columns() % 4 == 0;
}

// The operations are the router, or a norm and the router.
auto launch_router(Planner& planner, std::span<const Operation> operations) {
  const auto& op = std::get<Matmul>(operations.back().action);
  const auto* norm = action_at<Norm>(operations, 0);
  RouterArguments fixed{.bias = planner.weights.vector(op.bias)};
  if (norm == nullptr) {
    fixed.weights = planner.weights.vector(op.weight);
  } else {
    const Matrix& matrix = planner.program.weights[op.weight].matrix;
    const std::vector<float> scale = planner.program.weights[norm->scale].matrix.read_floats(0, 1);
    std::vector<float> weights = matrix.read_floats(0, matrix.rows());
    for (size_t first = 0; first < weights.size(); first += scale.size()) {
      for (size_t i = 0; i < scale.size(); ++i) weights[first + i] *= scale[i];
    }
    fixed.weights = planner.weights.vector(weights);
    fixed.normalises = true;
    fixed.epsilon = norm->epsilon;
  }
  return [fixed, product = Adaptable::of(planner, operations)](const Frame& frame, int rows) {
    constexpr int kLeastTiledRows = 32;
    RouterArguments arguments = fixed;
    arguments.input = frame.workspace.value(product.input);
    arguments.output = frame.workspace.value(product.outputs[0]);
    arguments.rows = rows;
    const ExpertKernels& kernels = frame.device.kernels().experts;
    const bool tiled = rows >= kLeastTiledRows;
    const dim3 grid(divide_up(rows, tiled ? kRouterTileRows : 1),
                    divide_up(arguments.output.width, kRouterWarps * (tiled ? kRouterTileColumns : 1)));
    frame.device.launch(tiled ? kernels.router_by_tile : kernels.router_by_element,
                        {.grid = grid, .block = dim3(32 * kRouterWarps)}, arguments);
    add_adapters(frame, product, rows);
  };
}

bool are_narrowed(const Planner& planner, const Operation& operation) {
  return cuda::are_narrowed(planner.program, operation, planner.options, planner.gpu_options);
}

// Whether the operations are an RMS norm, and a router and experts that are all that read it.
bool start_with_norm(const Planner& planner, std::span<const Operation> operations) {
  const auto* norm = action_at<Norm>(operations, 0);
  const auto* router = action_at<Matmul>(operations, 1);
  const auto* experts = action_at<Experts>(operations, 2);
  return norm != nullptr && experts != nullptr && is_router(planner, router) &&
         norm->kind == Norm::Kind::rms && norm->bias == kNone && planner.covers_row(*norm) &&
         planner.readers[norm->output] == 2 && router->input == norm->output &&
         experts->input == norm->output && are_narrowed(planner, operations[2]) &&
         operations[1].kernel_set == operations[2].kernel_set;
}

// One of an expert's matrices, and its bias.
struct Part {
  WeightId Expert::*weight;
  WeightId Expert::*bias;
};

// The biases of `parts` in alternation, `rows` for each expert. Null if there are none.
const float* stack_biases(Planner& planner, const Experts& op, std::span<const Part> parts, size_t rows) {
  std::vector<float> all;
  for (size_t expert = 0; expert < op.experts.size(); ++expert) {
    for (size_t part = 0; part < parts.size(); ++part) {
      const WeightId bias = op.experts[expert].*parts[part].bias;
      if (bias == kNone) continue;
      all.resize(op.experts.size() * rows);
      const std::vector<float> own = planner.program.weights[bias].matrix.read_floats(0, 1);
      for (size_t i = 0; i < own.size(); ++i) all[expert * rows + i * parts.size() + part] = own[i];
    }
  }
  return all.empty() ? nullptr : planner.weights.vector(all);
}

// The next of the experts' matrices.
ExpertMatrix stack(Planner& planner, const Experts& op, const PlannedExperts& planned,
                   const std::vector<Part>& parts) {
  const bool is_narrowed = planned.is_narrowed;
  std::array<std::vector<WeightId>, 2> weights;
  for (const Expert& expert : op.experts) {
    for (size_t part = 0; part < parts.size(); ++part) weights[part].push_back(expert.*parts[part].weight);
  }
  const Matrix& shape = planner.program.weights[weights[0][0]].matrix;
  const PlacedMatrix placed =
      planned.cache != nullptr ? planned.cache->matrix(planned.layer, static_cast<int>(planned.first.size()))
                               : planner.weights.stack(weights[0], weights[1], is_narrowed);
  ExpertMatrix matrix;
  Product& product = matrix.product;
  if (is_narrowed) {
    product.parts[0].weights = placed.packed();
    product.panels = product.parts[0].weights.panels;
    product.bands = divide_up(product.panels, kBandPanels);
    product.gated = parts.size() == 2;
    cut_segments(product, static_cast<int>(shape.columns()), product.panels * op.routing.active);
  } else {
    matrix.stored = placed.stored();
  }
  product.parts[0].bias =
      stack_biases(planner, op, parts, is_narrowed ? int64_t{product.bands} * kBandRows : shape.rows());
  return matrix;
}

PlannedExperts place_experts(Planner& planner, const Operation& operation) {
  const auto& op = std::get<Experts>(operation.action);
  Plan& plan = planner.plan;
  const Matrix& gate = planner.program.weights[op.experts[0].gate].matrix;
  PlannedExperts planned{
      .route = {.routing = op.routing,
                .selection_bias = planner.weights.vector(op.routing.selection_bias),
                .expert_scales = planner.weights.vector(op.routing.expert_scales)},
      .first_count = std::accumulate(plan.expert_layers.begin(), plan.expert_layers.end(), 0),
      .layer = static_cast<int>(plan.expert_layers.size()),
      .cache = planner.weights.expert_cache(),
      .is_narrowed = are_narrowed(planner, operation),
      .gate = {.activation = op.activation,
               .is_clamped = op.clamped.has_value(),
               .clamp = op.clamped.value_or(ClampedGate())},
      .hidden_width = static_cast<int>(gate.rows()),
      .input = op.input,
      .logits = op.router_logits,
      .output = op.output};
  constexpr Part kGate{&Expert::gate, &Expert::gate_bias};
  constexpr Part kUp{&Expert::up, &Expert::up_bias};
  if (planned.is_narrowed && gate.type() == planner.program.weights[op.experts[0].up].matrix.type()) {
    planned.first.push_back(stack(planner, op, planned, {kGate, kUp}));
  } else {
    for (const Part& part : {kGate, kUp}) planned.first.push_back(stack(planner, op, planned, {part}));
  }
  planned.last = stack(planner, op, planned, {Part{&Expert::down, &Expert::down_bias}});

  plan.expert_layers.push_back(static_cast<int>(op.experts.size()));
  ExpertSizes& most = plan.expert_sizes;
  most.experts = std::max(most.experts, plan.expert_layers.back());
  most.active = std::max(most.active, op.routing.active);
  most.narrow_columns = std::max(
      {most.narrow_columns, planned.first[0].product.padded_columns, planned.last.product.padded_columns});
  most.hidden_floats =
      std::max(most.hidden_floats, static_cast<int>(planned.first.size()) * row_stride(planned.hidden_width));
  most.output_floats = std::max(most.output_floats, row_stride(planner.program.values[op.output].width));
  return planned;
}

}  // namespace

Stage plan_router(Planner& planner, std::span<const Operation> operations) {
  const auto* op = action_at<Matmul>(operations, 0);
  if (!is_router(planner, op)) return {};
  return {.operations = operations.first(1),
          .kind = "matmul",
          .name = "router f32",
          .launch = launch_router(planner, operations.first(1))};
}

Stage plan_experts(Planner& planner, std::span<const Operation> operations) {
  const size_t index = start_with_norm(planner, operations) ? 2 : 0;
  const auto* op = action_at<Experts>(operations, index);
  if (op == nullptr) return {};
  PlannedExperts planned = place_experts(planner, operations[index]);
  decltype(Stage::launch) router;
  if (index > 0) {
    const auto& norm = std::get<Norm>(operations[0].action);
    router = launch_router(planner, operations.first(2));
    planned.input = norm.input;
    planned.norm = planner.normaliser(norm);
  }
  const auto* add = action_at<Add>(operations, index + 1);
  if (add != nullptr && planner.readers[op->output] == 1 &&
      (add->left == op->output || add->right == op->output)) {
    planned.residual = add->left == op->output ? add->right : add->left;
    planned.output = add->output;
  }
  const auto type_of = [&](WeightId weight) {
    return std::string(info(planner.program.weights[weight].matrix.type()).name);
  };
  return {.operations = operations.first(index + (planned.residual != kNone ? 2 : 1)),
          .kind = "experts",
          .name = (planned.is_narrowed ? "" : "plain ") + type_of(op->experts[0].gate) + "+" +
                  type_of(op->experts[0].down),
          .launch = [planned, router](const Frame& frame, int rows) {
            if (router) router(frame, rows);
            launch_experts(frame, planned, rows);
          }};
}

}  // namespace isotone::cuda
