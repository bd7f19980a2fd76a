// Matrix products. Threads share out bands of output rows, and each finishes its own band: bias,
// residual or gate, and the encoding that the next product wants.
#include <algorithm>
#include <cstring>

#include "backend/cpu/bands.h"
#include "backend/cpu/stage.h"
#include "base/arithmetic.h"

namespace isotone::cpu {
namespace {

constexpr int kFinishAhead = 3;  // tokens

struct Projection {
  ProductKernel kernel;
  int operand = 0;
  WeightId weight = kNone;
  WeightId up = kNone;  // set when `weight` is a gate
  Activation activation = Activation::silu;
  const float* bias = nullptr;
  const Buffer* residual = nullptr;
  const Buffer* output = nullptr;
  int first_row = 0;     // among the stage's rows, each projection's being padded to whole chunks
  int first_target = 0;  // among the stage's matrices
};

class Products {
 public:
  Products(Machine& machine, std::span<const Operation> operations)
      : machine_(machine),
        input_(machine.buffers[inputs_of(operations[0].action)[0]]),
        of_outputs_(machine.program.values[inputs_of(operations[0].action)[0]].rows == Rows::outputs) {
    for (const Operation& operation : operations) {
      projections_.push_back(describe(operation));
      projections_.back().first_row = rows_;
      machine.weights.add_windows(projections_.back().weight, projections_.back().up, windows_);
      rows_ = static_cast<int>(
          checked_add(rows_, round_up(projections_.back().output->width, kChunk), operation.id));
    }
    machine.want_scratch(kSumsScratchFloats);
  }

  void operator()() {
    const int tokens = input_.rows;
    if (tokens == 0) return;
    for (const Operand& operand : input_.operands) {
      if (!operand.encoding.whole_rows) continue;
      for_each_row(machine_, tokens, [&](int row, int /*worker*/) {
        operand.encoding.encode(input_.row(row), 0, input_.width, operand.data, row, tokens);
      });
    }
    adapted_ = machine_.adapters.project_down(machine_.kernels, machine_.pool, input_, of_outputs_, targets_);
    for (const Window& window : windows_) run_window(window, tokens);
  }

  const std::string& detail() const { return detail_; }

 private:
  void run_window(const Window& window, int tokens) {
    machine_.weights.open(window);
    const int run = task_tokens(tokens);
    cut_bands({.rows = window.rows,
               .matrices = projections_[0].up == kNone ? 1 : 2,
               .tokens = tokens,
               .runs = divide_up(tokens, run),
               .threads = machine_.pool.size()},
              bounds_);
    for (int& bound : bounds_) bound += window.first_row;
    const int bands = static_cast<int>(bounds_.size()) - 1;
    machine_.pool.run(bands * divide_up(tokens, run), [&](int task, int worker) {
      const int first_token = task / bands * run;
      for (const Projection& projection : projections_) {
        const int begin = std::max(bounds_[task % bands] - projection.first_row, 0);
        const int end = std::min(bounds_[task % bands + 1] - projection.first_row, projection.output->width);
        if (begin >= end) continue;
        multiply(projection, {begin, end - begin, first_token, std::min(run, tokens - first_token)}, worker);
      }
    });
  }

  struct Patch {
    int first_row;
    int rows;
    int first_token;
    int tokens;
  };

  Projection describe(const Operation& operation) {
    const Action& action = operation.action;
    const WeightId weight = weights_of(action)[0];
    detail_ += (detail_.empty() ? "" : "+") + machine_.describe(operation, weight);
    Projection projection{.kernel = machine_.product_kernel(operation, weight),
                          .weight = weight,
                          .output = &machine_.buffers[output_of(action)]};
    projection.operand = input_.want(projection.kernel.encoding);
    if (const auto* gated = std::get_if<GatedMatmul>(&action)) {
      projection.up = gated->up;
      projection.activation = gated->activation;
    } else {
      projection.bias = machine_.weights.vector(std::get<Matmul>(action).bias);
      projection.residual = machine_.want_floats(std::get<Matmul>(action).residual);
    }
    projection.first_target = static_cast<int>(targets_.size());
    targets_.push_back({weight, projection.operand});
    if (projection.up != kNone) targets_.push_back({projection.up, projection.operand});
    return projection;
  }

  void multiply(const Projection& projection, const Patch& patch, int worker) const {
    const int padded_rows = round_up(patch.rows, kChunk);
    float* const sums = machine_.scratch(worker);
    Product job{.operand = input_.operands[projection.operand].data,
                .operand_rows = input_.rows,
                .first_token = patch.first_token,
                .tokens = patch.tokens,
                .sums = sums,
                .sums_stride = (projection.up == kNone ? 1 : 2) * padded_rows + kRowPadding};
    for (int matrix = 0; matrix < (projection.up == kNone ? 1 : 2); ++matrix) {
      const int target = projection.first_target + matrix;
      machine_.weights.multiply(projection.kernel, targets_[target].weight, patch.first_row, patch.rows, job,
                                worker);
      for (int token = 0; adapted_ && token < patch.tokens; ++token) {
        machine_.adapters.add_up(machine_.kernels, target, patch.first_token + token, patch.first_row,
                                 padded_rows / kChunk, job.sums + token * job.sums_stride);
      }
      job.sums += padded_rows;
    }
    for (int token = 0; token < patch.tokens; ++token) {
      if (token + kFinishAhead < patch.tokens) {
        prefetch(projection.output, patch, patch.first_token + token + kFinishAhead);
        prefetch(projection.residual, patch, patch.first_token + token + kFinishAhead);
      }
      finish(projection, patch, patch.first_token + token, sums + token * job.sums_stride);
    }
  }

  // A patch's rows are too short and too far apart for the processor to fetch them unasked.
  static void prefetch(const Buffer* buffer, const Patch& patch, int token) {
    if (buffer == nullptr || !buffer->keeps_floats) return;
    const float* values = buffer->row(token) + patch.first_row;
    for (int i = 0; i < std::min(patch.rows, kTiledRows); i += kCacheLine / sizeof(float))
      __builtin_prefetch(values + i);
  }

  void finish(const Projection& projection, const Patch& patch, int token, float* sums) const {
    const KernelSet& kernels = machine_.kernels;
    float* out = projection.output->place(token, patch.first_row, sums);
    if (projection.bias != nullptr) kernels.add(sums, projection.bias + patch.first_row, patch.rows, sums);
    if (projection.up != kNone) {
      kernels.activate(projection.activation, sums, sums + round_up(patch.rows, kChunk), patch.rows, out);
    } else if (projection.residual != nullptr) {
      kernels.add(sums, projection.residual->row(token) + patch.first_row, patch.rows, out);
    } else if (out != sums) {
      std::memcpy(out, sums, patch.rows * sizeof(float));
    }
    projection.output->commit(token, patch.first_row, patch.rows, out);
  }

  Machine& machine_;
  Buffer& input_;
  bool of_outputs_;
  std::vector<Projection> projections_;
  std::vector<Adapters::Target> targets_;
  bool adapted_ = false;  // in this step
  int rows_ = 0;
  std::vector<Window> windows_;
  std::vector<int> bounds_;
  std::string detail_;
};

}  // namespace

Stage make_product_stage(Machine& machine, std::span<const Operation> operations) {
  const Products products(machine, operations);
  return {.run = products, .detail = products.detail()};
}

}  // namespace isotone::cpu
