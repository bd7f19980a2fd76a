// A program compiled for the GPU: stages, each of which launches the kernels for a few operations.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "backend/cuda/step_table.h"
#include "backend/cuda/weights.h"

namespace isotone::cuda {

class Workspace;

// What a stage needs to launch its kernels for one step.
struct Frame {
  Device& device;
  const Workspace& workspace;
  const StepView& step;
  const int32_t* sampled;  // the tokens drawn while running ahead
  Guard guard;
  const Step& given;  // as the host has it; a graph must not depend on it
};

struct Stage {
  std::span<const Operation> operations;
  std::string kind;
  std::string name;
  Rows rows = Rows::tokens;
  std::string kernel_set;                                    // empty for the device's own
  std::function<void(const Frame& frame, int rows)> launch;  // `rows` is above zero
};

// The largest of any mixture of experts.
struct ExpertSizes {
  int experts = 0;
  int active = 0;
  int narrow_columns = 0;
  int hidden_floats = 0;  // for each pair
  int output_floats = 0;
};

struct Plan {
  std::vector<Stage> stages;
  StepNeeds needs;
  ExpertSizes expert_sizes;
  std::vector<int> expert_layers;  // how many experts each Experts operation has
  // What the kernels' scratch memory must hold for each row.
  int narrow_columns = 0;
  int partial_floats = 0;
};

// What every stage is compiled with.
struct Planner {
  const Program& program;
  const ExecutorOptions& options;
  const GpuOptions& gpu_options;
  WeightStore& weights;
  const Cache& cache;
  std::vector<int> readers;  // of each value
  Plan plan;
  int64_t last_leader = -2;        // the latest stage whose product leads, as product_shapes.h explains
  ValueId spread_queries = kNone;  // the latest that plan_heads() has spread for their attention

  // Whether the operation's product with this weight runs on tensor cores.
  bool is_narrowed(WeightId weight, const Operation& operation) const;
  Normaliser normaliser(const Norm& op) const;
  bool covers_row(const Norm& op) const;
};

// Each makes a stage of the first few of `operations`, or none if they are not of its sort.
Stage plan_experts(Planner& planner, std::span<const Operation> operations);
Stage plan_router(Planner& planner, std::span<const Operation> operations);
Stage plan_product(Planner& planner, std::span<const Operation> operations);
Stage plan_heads(Planner& planner, std::span<const Operation> operations);
Stage plan_attention(Planner& planner, std::span<const Operation> operations);
Stage plan_recurrent(Planner& planner, std::span<const Operation> operations);

// A thread an element.
LaunchShape over_elements(int rows, int width);

// The program has been through fuse(), and outlives the plan.
Plan make_plan(Planner planner);

// The action of operations[index], if there is one and it is an Op.
template <class Op>
const Op* action_at(std::span<const Operation> operations, size_t index) {
  return index < operations.size() ? std::get_if<Op>(&operations[index].action) : nullptr;
}

}  // namespace isotone::cuda
