// Convolutions and delta nets.
#include "backend/cuda/plan.h"
#include "backend/cuda/workspace.h"
#include "base/arithmetic.h"
#include "base/fail.h"

namespace isotone::cuda {
namespace {

auto launch_convolve(Planner& planner, const Convolve& op) {
  const ConvolveArguments fixed{.taps = planner.weights.vector(op.taps),
                                .bias = planner.weights.vector(op.bias),
                                .tap_count = static_cast<int>(planner.program.weights[op.taps].matrix.rows()),
                                .activation = op.activation,
                                .state_offset = planner.cache.state_offset(op.state_layer)};
  return [fixed, op](const Frame& frame, int rows) {
    ConvolveArguments arguments = fixed;
    arguments.input = frame.workspace.value(op.input);
    arguments.output = frame.workspace.value(op.output);
    arguments.origins = frame.step.origins;
    arguments.sequences = frame.step.sequences;
    frame.device.launch(frame.device.kernels().mixers.convolve, over_elements(rows, arguments.output.width),
                        arguments);
  };
}

auto launch_delta_net(Planner& planner, const DeltaNet& op) {
  const DeltaNetArguments fixed{.op = op,
                                .decay_rates = planner.weights.vector(op.decay_rates),
                                .decay_bias = planner.weights.vector(op.decay_bias),
                                .state_offset = planner.cache.state_offset(op.state_layer)};
  return [fixed](const Frame& frame, int /*rows*/) {
    const DeltaNet& net = fixed.op;
    DeltaNetArguments arguments = fixed;
    arguments.input = frame.workspace.value(net.input);
    arguments.decay_input = frame.workspace.value(net.decay_input);
    arguments.write_input = frame.workspace.value(net.write_input);
    arguments.output = frame.workspace.value(net.output);
    arguments.sequences = frame.step.sequences;
    const MixerKernels& kernels = frame.device.kernels().mixers;
    const int columns = kDeltaThreads / delta_lanes(net.key_dim);
    frame.device.launch(
        net.key_dim <= kUsualKeyDim ? kernels.delta_net : kernels.wide_delta_net,
        {.grid = dim3(frame.step.shape.sequences, net.value_heads, divide_up(net.value_dim, columns)),
         .block = dim3(kDeltaThreads)},
        arguments);
  };
}

}  // namespace

Stage plan_recurrent(Planner& planner, std::span<const Operation> operations) {
  Stage stage{
      .operations = operations.first(1), .kind = std::string(kind_name(operations[0].action)), .name = "f32"};
  if (const auto* convolve = action_at<Convolve>(operations, 0)) {
    stage.launch = launch_convolve(planner, *convolve);
  } else if (const auto* net = action_at<DeltaNet>(operations, 0)) {
    if (net->key_dim > kWidestKeyDim)
      fail("{}: the GPU takes keys of at most {}; run with --device cpu", operations[0].id, kWidestKeyDim);
    stage.launch = launch_delta_net(planner, *net);
  } else {
    return {};
  }
  planner.plan.needs.sequences = true;
  return stage;
}

}  // namespace isotone::cuda
