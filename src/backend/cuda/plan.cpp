#include "backend/cuda/plan.h"

#include <algorithm>

#include "backend/cuda/workspace.h"
#include "base/arithmetic.h"
#include "base/fail.h"
#include "program/fuse.h"

namespace isotone::cuda {
namespace {

using Launch = decltype(Stage::launch);

Launch launch_embed(Planner& planner, const Embed& op) {
  const bool is_packed = reads_packed(planner.program, op.table, planner.options, planner.gpu_options);
  const PlacedMatrix table = planner.weights.table(op.table, is_packed);
  if (op.index == Embed::Index::segment) planner.plan.needs.sequences = true;
  if (table.data == nullptr) {
    return [&gatherer = planner.weights.gatherer(), &matrix = planner.program.weights[op.table].matrix,
            is_packed, op](const Frame& frame, int /*rows*/) {
      gatherer.look_up(matrix, is_packed, op.index, frame.given, frame.workspace.value(op.output));
    };
  }
  EmbedArguments fixed{.index = op.index};
  if (is_packed) {
    fixed.packed = table.packed();
  } else {
    fixed.stored = table.stored();
  }
  return [fixed, op](const Frame& frame, int rows) {
    EmbedArguments arguments = fixed;
    arguments.places = frame.step.places;
    arguments.origins = frame.step.origins;
    arguments.sampled = frame.sampled;
    arguments.output = frame.workspace.value(op.output);
    frame.device.launch(frame.device.kernels().embed, over_elements(rows, arguments.output.width), arguments);
  };
}

Launch launch_norm(const Planner& planner, const Norm& op) {
  return [op, norm = planner.normaliser(op)](const Frame& frame, int rows) {
    frame.device.launch(
        frame.device.kernels().norm, {.grid = dim3(rows), .block = dim3(kRowThreads)},
        {.input = frame.workspace.value(op.input), .output = frame.workspace.value(op.output), .norm = norm});
  };
}

Launch launch_elementwise(const Activate& op, bool adds) {
  return [op, adds](const Frame& frame, int rows) {
    ElementwiseArguments arguments{.left = frame.workspace.value(op.input),
                                   .right = frame.workspace.value(op.factor),
                                   .output = frame.workspace.value(op.output),
                                   .adds = adds,
                                   .activation = op.activation};
    arguments.run = arguments.output.width / arguments.left.width;
    frame.device.launch(frame.device.kernels().elementwise, over_elements(rows, arguments.output.width),
                        arguments);
  };
}

Launch launch_map(ValueId input, ValueId output, const MapArguments& fixed) {
  return [=](const Frame& frame, int rows) {
    MapArguments arguments = fixed;
    arguments.input = frame.workspace.value(input);
    arguments.output = frame.workspace.value(output);
    frame.device.launch(frame.device.kernels().map_elements, over_elements(rows, arguments.output.width),
                        arguments);
  };
}

Launch launch_select(const SelectOutputs& op) {
  return [op](const Frame& frame, int rows) {
    const SelectArguments arguments{.input = frame.workspace.value(op.input),
                                    .output = frame.workspace.value(op.output),
                                    .rows = frame.step.output_rows};
    if (arguments.input.data == arguments.output.data) return;
    frame.device.launch(frame.device.kernels().select_rows, over_elements(rows, arguments.output.width),
                        arguments);
  };
}

Stage plan_single(Planner& planner, std::span<const Operation> operations) {
  const Action& action = operations[0].action;
  Stage stage{.operations = operations.first(1), .kind = std::string(kind_name(action)), .name = "f32"};
  if (const auto* embed = std::get_if<Embed>(&action)) {
    stage.name = info(planner.program.weights[embed->table].matrix.type()).name;
    stage.launch = launch_embed(planner, *embed);
  } else if (const auto* norm = std::get_if<Norm>(&action)) {
    stage.launch = launch_norm(planner, *norm);
  } else if (const auto* activate = std::get_if<Activate>(&action)) {
    stage.launch = launch_elementwise(*activate, /*adds=*/false);
  } else if (const auto* add = std::get_if<Add>(&action)) {
    stage.launch =
        launch_elementwise({.input = add->left, .factor = add->right, .output = add->output}, /*adds=*/true);
  } else if (const auto* select = std::get_if<SelectOutputs>(&action)) {
    stage.launch = launch_select(*select);
  } else if (const auto* scale = std::get_if<Scale>(&action)) {
    stage.launch =
        launch_map(scale->input, scale->output, {.factor = scale->factor, .soft_cap = scale->soft_cap});
  } else if (const auto* cast = std::get_if<Cast>(&action)) {
    stage.launch = launch_map(cast->input, cast->output, {.type = cast->type});
  } else if (const auto* slice = std::get_if<Slice>(&action)) {
    stage.launch = launch_map(slice->input, slice->output,
                              {.first = slice->first, .kept = slice->width, .period = slice->period});
  } else {
    fail("{}: the GPU has no kernel for {}; run with --device cpu", operations[0].id, stage.kind);
  }
  return stage;
}

// Notes what the stage's products ask for themselves.
void note_choices(Stage& stage) {
  std::optional<bool> f32_activations;
  for (const Operation& operation : stage.operations) {
    if (operation.f32_activations) f32_activations = operation.f32_activations;
    if (!operation.kernel_set.empty()) stage.kernel_set = operation.kernel_set;
  }
  if (f32_activations) stage.name += *f32_activations ? " with f32 activations" : " with narrow activations";
  if (!stage.kernel_set.empty()) stage.name += " on " + stage.kernel_set;
}

// Makes the stage wait for those of its matrices that are not resident.
void stream_weights(WeightStore& weights, Stage& stage) {
  Transfer transfer = weights.end_stage();
  if (transfer.parts.empty()) return;
  stage.launch = [&streamer = weights.streamer(), transfer = std::move(transfer),
                  launch = std::move(stage.launch)](const Frame& frame, int rows) {
    streamer.run(transfer, [&] { launch(frame, rows); });
  };
}

}  // namespace

LaunchShape over_elements(int rows, int width) {
  constexpr int kThreads = 256;
  return {.grid = dim3(rows, divide_up(width, kThreads)), .block = dim3(kThreads)};
}

bool Planner::is_narrowed(WeightId weight, const Operation& operation) const {
  return cuda::is_narrowed(program.weights[weight], operation, options, gpu_options);
}

Normaliser Planner::normaliser(const Norm& op) const {
  return {.scale = weights.vector(op.scale),
          .bias = weights.vector(op.bias),
          .epsilon = op.epsilon,
          .centres = op.kind == Norm::Kind::layer};
}

bool Planner::covers_row(const Norm& op) const {
  return program.weights[op.scale].matrix.columns() == program.values[op.input].width;
}

Plan make_plan(Planner planner) {
  planner.readers = count_readers(planner.program);
  for (std::span<const Operation> rest = planner.program.operations; !rest.empty();) {
    Stage stage;
    for (const auto attempt :
         {plan_experts, plan_router, plan_product, plan_heads, plan_attention, plan_recurrent, plan_single}) {
      if (stage.operations.empty()) stage = attempt(planner, rest);
    }
    note_choices(stage);
    stream_weights(planner.weights, stage);
    const ValueId output = output_of(rest[0].action);
    if (output != kNone) stage.rows = planner.program.values[output].rows;
    rest = rest.subspan(stage.operations.size());
    planner.plan.stages.push_back(std::move(stage));
  }
  return std::move(planner.plan);
}

}  // namespace isotone::cuda
