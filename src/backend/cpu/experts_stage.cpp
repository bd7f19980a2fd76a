// A mixture of experts. Each (row, chosen expert) is a slot, and slots are grouped by expert, so an
// expert's weights are read once a step. Threads share out the hidden rows of all experts, and then
// the output columns, to each of which the experts are added in order. With an expert cache,
// both halves run on a wave of experts at a time.
#include <algorithm>
#include <cstring>

#include "backend/cpu/bands.h"
#include "backend/cpu/expert_feed.h"
#include "backend/cpu/panel_layout.h"
#include "backend/cpu/stage.h"
#include "base/arithmetic.h"
#include "program/routing.h"

namespace isotone::cpu {
namespace {

class ExpertsStage {
 public:
  ExpertsStage(Machine& machine, const Operation& operation)
      : machine_(machine),
        op_(std::get<Experts>(operation.action)),
        input_(machine.buffers[op_.input]),
        logits_(*machine.want_floats(op_.router_logits)),
        output_(*machine.want_floats(op_.output)),
        hidden_width_(static_cast<int>(machine.program.weights[op_.experts[0].gate].matrix.rows())),
        layer_(machine.expert_counts.size()),
        first_slots_(op_.experts.size() + 1) {
    machine.expert_counts.emplace_back(op_.experts.size());
    machine.want_scratch(std::max<int64_t>(kSumsScratchFloats, 2 * std::ssize(op_.experts)));
    const int64_t most_slots = int64_t{machine.options.max_rows} * op_.routing.active;
    int64_t bytes = 0;
    const auto describe = [&](WeightId weight, int width) {
      const Part part{.kernel = machine.product_kernel(operation, weight), .offset = bytes};
      bytes += round_up<int64_t>(
          checked_multiply(operand_row_bytes(part.kernel.encoding, width), most_slots, operation.id),
          kCacheLine);
      return part;
    };
    gate_ = describe(op_.experts[0].gate, input_.width);
    up_ = {.kernel = machine.product_kernel(operation, op_.experts[0].up), .offset = gate_.offset};
    if (up_.kernel.encoding.encode != gate_.kernel.encoding.encode)
      up_ = describe(op_.experts[0].up, input_.width);
    down_ = describe(op_.experts[0].down, hidden_width_);
    gate_.operand = input_.want(gate_.kernel.encoding);
    up_.operand = input_.want(up_.kernel.encoding);
    machine.want_shared(bytes);
    if (const Placement& placement = machine.options.placement;
        placement.expert_bytes != Placement::kAll && !machine.expert_feed) {
      machine.expert_feed = std::make_shared<ExpertFeed>(machine.program, placement);
    }
  }

  void operator()() {
    if (input_.rows == 0) return;
    choose();
    group();
    for_each_row(machine_, input_.rows, [this](int task, int /*worker*/) {
      for (int slot = task * op_.routing.active; slot < (task + 1) * op_.routing.active; ++slot) {
        gather(gate_, slot);
        if (up_.offset != gate_.offset) gather(up_, slot);
      }
    });
    if (!machine_.expert_feed) {
      expand_all(used_);
      return contract_all(used_);
    }
    machine_.expert_feed->run({.layer = static_cast<int>(layer_),
                               .rows = input_.rows,
                               .experts = used_,
                               .first_tokens = first_slots_,
                               .expand = [this](std::span<const int> wave) { expand_all(wave); },
                               .contract = [this](std::span<const int> wave) { contract_all(wave); }});
  }

 private:
  // One of an expert's three products.
  struct Part {
    ProductKernel kernel;
    int64_t offset = 0;  // of its operand, which has a row for each slot, in the shared memory
    int operand = 0;     // the input's form that is gathered into it
  };
  struct Slot {
    int row = 0;
    float weight = 0;
  };

  void choose() {
    const Routing& routing = op_.routing;
    choices_.resize(static_cast<size_t>(input_.rows) * routing.active);
    for_each_row(machine_, input_.rows, [&](int row, int worker) {
      route(routing, {logits_.row(row), op_.experts.size()}, machine_.weights.vector(routing.selection_bias),
            machine_.weights.vector(routing.expert_scales), machine_.scratch(worker),
            &choices_[row * routing.active]);
    });
  }

  // A counting sort.
  void group() {
    std::fill(first_slots_.begin(), first_slots_.end(), 0);
    for (const ExpertChoice& choice : choices_) ++first_slots_[choice.expert];
    used_.clear();
    int end = 0;
    for (int expert = 0; expert < std::ssize(first_slots_); ++expert) {
      const int count = first_slots_[expert];
      first_slots_[expert] = end += count;
      if (count == 0) continue;
      used_.push_back(expert);
      machine_.expert_counts[layer_][expert] += count;
    }
    slots_.resize(choices_.size());
    for (int i = static_cast<int>(choices_.size()) - 1; i >= 0; --i) {
      slots_[--first_slots_[choices_[i].expert]] = {.row = i / op_.routing.active,
                                                    .weight = choices_[i].weight};
    }
  }

  int most_slots(std::span<const int> experts) const {
    int most = 0;
    for (const int expert : experts) most = std::max(most, first_slots_[expert + 1] - first_slots_[expert]);
    return most;
  }

  void expand_all(std::span<const int> experts) {
    const int padded = round_up(hidden_width_, kChunk);
    cut_bands({.rows = static_cast<int>(experts.size()) * padded,
               .matrices = 2,
               .tokens = most_slots(experts),
               .threads = machine_.pool.size()},
              bounds_);
    machine_.pool.run(static_cast<int>(bounds_.size()) - 1, [&](int band, int worker) {
      for (int index = bounds_[band] / padded; index * padded < bounds_[band + 1]; ++index) {
        const int begin = std::max(bounds_[band] - index * padded, 0);
        expand(experts[index], begin, std::min(bounds_[band + 1] - index * padded, hidden_width_) - begin,
               worker);
      }
    });
  }

  // `experts` is the next run of used_.
  void contract_all(std::span<const int> experts) {
    cut_bands({.rows = round_up(output_.width, kChunk),
               .tokens = most_slots(experts),
               .threads = machine_.pool.size()},
              bounds_);
    machine_.pool.run(static_cast<int>(bounds_.size()) - 1, [&](int band, int worker) {
      contract(experts, bounds_[band], std::min(bounds_[band + 1], output_.width) - bounds_[band], worker);
    });
  }

  void gather(const Part& part, int slot) const {
    const Encoding& encoding = part.kernel.encoding;
    const std::byte* from = input_.operands[part.operand].data;
    for (int64_t stretch = 0; stretch * encoding.stretch_values < input_.width; ++stretch) {
      std::memcpy(
          machine_.shared + part.offset + (stretch * std::ssize(slots_) + slot) * encoding.stretch_bytes,
          from + (stretch * input_.rows + slots_[slot].row) * encoding.stretch_bytes, encoding.stretch_bytes);
    }
  }

  // Calls body(job) for each run of an expert's slots that one task's sums can hold.
  template <class Body>
  void for_each_job(int expert, int sums_stride, int worker, const Body& body) const {
    const int end = first_slots_[expert + 1];
    const int run = task_tokens(end - first_slots_[expert]);
    for (int slot = first_slots_[expert]; slot < end; slot += run) {
      body(Product{.operand_rows = static_cast<int>(slots_.size()),
                   .first_token = slot,
                   .tokens = std::min(run, end - slot),
                   .sums = machine_.scratch(worker),
                   .sums_stride = sums_stride});
    }
  }

  void multiply(const Part& part, int expert, WeightId weight, WeightId bias, int first, int count,
                Product job, int worker) const {
    job.operand = machine_.shared + part.offset;
    if (machine_.expert_feed) {
      const PackedMatrix matrix =
          machine_.expert_feed->slots().matrix({static_cast<int>(layer_), expert}, weight);
      job.weights = matrix.panel(first);
      job.panels = round_up(count, kChunk) / kPanelRows;
      job.blocks = matrix.blocks();
      part.kernel.multiply(job);
    } else {
      machine_.weights.multiply(part.kernel, weight, first, count, job, worker);
    }
    for (int token = 0; bias != kNone && token < job.tokens; ++token) {
      float* sums = job.sums + token * job.sums_stride;
      machine_.kernels.add(sums, machine_.weights.vector(bias) + first, count, sums);
    }
  }

  // Hidden rows [first, first + count) of one expert, encoded for its last product.
  void expand(int index, int first, int count, int worker) const {
    const Expert& expert = op_.experts[index];
    const int padded = round_up(count, kChunk);
    for_each_job(index, 2 * padded + kRowPadding, worker, [&](const Product& job) {
      Product beside = job;
      beside.sums += padded;
      multiply(gate_, index, expert.gate, expert.gate_bias, first, count, job, worker);
      multiply(up_, index, expert.up, expert.up_bias, first, count, beside, worker);
      for (int token = 0; token < job.tokens; ++token) {
        float* sums = job.sums + token * job.sums_stride;
        if (op_.clamped) {
          machine_.kernels.clamped_gate(*op_.clamped, sums, sums + padded, count, sums);
        } else {
          machine_.kernels.activate(op_.activation, sums, sums + padded, count, sums);
        }
        down_.kernel.encoding.encode(sums, first, count, machine_.shared + down_.offset,
                                     job.first_token + token, job.operand_rows);
      }
    });
  }

  // Output columns [first, first + count) of every row.
  void contract(std::span<const int> experts, int first, int count, int worker) const {
    if (experts.front() == used_.front()) {
      for (int row = 0; row < output_.rows; ++row) std::fill_n(output_.row(row) + first, count, 0.0F);
    }
    for (const int index : experts) {
      for_each_job(index, round_up(count, kChunk) + kRowPadding, worker, [&](const Product& job) {
        multiply(down_, index, op_.experts[index].down, op_.experts[index].down_bias, first, count, job,
                 worker);
        for (int token = 0; token < job.tokens; ++token) {
          const Slot slot = slots_[job.first_token + token];
          machine_.kernels.add_scaled(job.sums + token * job.sums_stride, slot.weight, count,
                                      output_.row(slot.row) + first);
        }
      });
    }
    if (experts.back() != used_.back()) return;
    for (int row = 0; row < output_.rows; ++row) output_.commit(row, first, count, output_.row(row) + first);
  }

  Machine& machine_;
  const Experts& op_;
  Buffer& input_;
  const Buffer& logits_;
  const Buffer& output_;
  int hidden_width_;
  size_t layer_;
  Part gate_;
  Part up_;
  Part down_;
  std::vector<ExpertChoice> choices_;  // [row, active]
  std::vector<Slot> slots_;
  std::vector<int> first_slots_;  // of each expert, and then their total
  std::vector<int> used_;         // the experts with any slot
  std::vector<int> bounds_;
};

}  // namespace

Stage make_experts_stage(Machine& machine, const Operation& operation) {
  const Expert& expert = std::get<Experts>(operation.action).experts[0];
  return {
      .run = ExpertsStage(machine, operation),
      .detail = machine.describe(operation, expert.gate) + "+" + machine.describe(operation, expert.down)};
}

}  // namespace isotone::cpu
