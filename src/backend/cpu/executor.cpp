#include "backend/cpu/executor.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "backend/cpu/expert_feed.h"
#include "backend/cpu/stage.h"
#include "base/arithmetic.h"
#include "base/overloaded.h"
#include "base/stopwatch.h"
#include "program/arena.h"
#include "program/fuse.h"
#include "program/stoppable.h"

namespace isotone::cpu {
namespace {

// How many of `operations`, from the first, make one stage.
size_t stage_length(std::span<const Operation> operations) {
  const auto* first = std::get_if<Matmul>(&operations[0].action);
  size_t length = 1;
  for (; first != nullptr && length < operations.size(); ++length) {
    const auto* next = std::get_if<Matmul>(&operations[length].action);
    if (next == nullptr || next->input != first->input || next->residual != kNone) break;
  }
  return length;
}

class CpuExecutor final : public StoppableExecutor {
 public:
  CpuExecutor(Program program, const ExecutorOptions& options, const KernelSet& kernels, bool dry = false)
      : machine_(fuse(std::move(program)), options, kernels, dry) {
    for (std::span<const Operation> left = machine_.program.operations; !left.empty();) {
      const std::span<const Operation> operations = left.first(stage_length(left));
      left = left.subspan(operations.size());
      const auto product = [&] { return make_product_stage(machine_, operations); };
      Stage stage = std::visit(
          Overloaded{[&](const Matmul&) { return product(); }, [&](const GatedMatmul&) { return product(); },
                     [&](const Experts&) { return make_experts_stage(machine_, operations[0]); },
                     [&](const auto& op) { return make_stage(machine_, op); }},
          operations[0].action);
      stages_.push_back({std::move(stage), operations});
    }
    machine_.want_floats(machine_.program.result);
    allocate();
    machine_.state_memory = Pages(checked_multiply(byte_size(DType::f32, machine_.state_floats),
                                                   options.state_slots, "recurrent state"),
                                  "recurrent state");
  }

  bool run_while(const std::function<bool()>& wanted, const Step& step, std::span<float> result,
                 std::vector<KernelTiming>* timings) override {
    const Stopwatch stopwatch;
    const auto now = [&] { return stopwatch.ms() / 1000; };
    if (std::exchange(has_run_, true)) machine_.weights.pack_more();
    const ExpertFeed::Step leases(machine_.expert_feed.get());
    begin(step, result);
    for (size_t i = 0; i < stages_.size(); ++i) {
      if (!wanted()) return false;
      const double start = timings == nullptr ? 0 : now();
      stages_[i].stage.run();
      if (timings == nullptr) continue;
      KernelTiming timing{.kernel = static_cast<int>(i), .start_seconds = start, .seconds = now() - start};
      for (const Operation& operation : stages_[i].operations) {
        const Work work = count_work(machine_.program, operation.action, step, machine_.options.kv_type,
                                     machine_.options.kv_store);
        timing.bytes += work.bytes;
        timing.operations += work.operations;
      }
      timings->push_back(timing);
    }
    return true;
  }

  void read_hidden(std::span<float> rows) override {
    std::copy_n(machine_.buffers.at(hidden_value(machine_.program)).floats, rows.size(), rows.begin());
  }

  void copy_block(int32_t from, int32_t to) override { machine_.cache.copy(CachePart::block, from, to); }
  void copy_window_block(int32_t from, int32_t to) override {
    machine_.cache.copy(CachePart::window_block, from, to);
  }
  void copy_state(int32_t from, int32_t to) override {
    std::memmove(machine_.state(to), machine_.state(from), byte_size(DType::f32, machine_.state_floats));
  }

  int64_t part_bytes(CachePart part) const override {
    return part == CachePart::state ? std::ssize(state_bytes(0)) : machine_.cache.saved_bytes(part);
  }
  void export_part(CachePart part, int32_t index, std::span<std::byte> bytes) override {
    if (part != CachePart::state) return machine_.cache.save(part, index, bytes);
    std::copy_n(state_bytes(index).begin(), bytes.size(), bytes.begin());
  }
  void import_part(CachePart part, int32_t index, std::span<const std::byte> bytes) override {
    if (part != CachePart::state) return machine_.cache.restore(part, index, bytes);
    std::copy(bytes.begin(), bytes.end(), state_bytes(index).begin());
  }
  void read_cache(int cache_layer, const StepSequence& range, std::span<float> keys,
                  std::span<float> values) override {
    machine_.cache.read_range(cache_layer, range, keys, values);
  }

  std::vector<std::vector<int64_t>> expert_counts() const override { return machine_.expert_counts; }
  ExpertControl* expert_cache() override {
    return machine_.expert_feed ? &machine_.expert_feed->slots() : nullptr;
  }

  std::string kernel_set() const override { return machine_.options.kernel_set; }

  std::vector<KernelInfo> kernels() const override {
    std::vector<KernelInfo> kernels;
    for (const auto& [stage, operations] : stages_) {
      KernelInfo kernel{.kind = std::string(kind_name(operations[0].action)),
                        .name = kernel_set() + (stage.detail.empty() ? "" : " ") + stage.detail};
      for (const Operation& operation : operations) kernel.operation_ids.push_back(operation.id);
      kernels.push_back(std::move(kernel));
    }
    return kernels;
  }

  Compiled describe() const {
    return {.forms = forms_,
            .shared_bytes = machine_.shared_bytes,
            .worker_bytes = byte_size(DType::f32, machine_.scratch_floats),
            .block_bytes = machine_.cache.part_bytes(CachePart::block),
            .window_block_bytes = machine_.cache.part_bytes(CachePart::window_block),
            .slot_bytes = part_bytes(CachePart::state)};
  }

 private:
  struct CompiledStage {
    Stage stage;
    std::span<const Operation> operations;
  };

  std::span<std::byte> state_bytes(int32_t index) const {
    return std::as_writable_bytes(std::span(machine_.state(index), machine_.state_floats));
  }

  // Gives every form of every value a place in one arena, followed by the stages' own memory.
  void allocate() {
    std::vector<int> last_read(machine_.buffers.size());
    for (int i = 0; i < std::ssize(stages_); ++i) {
      for (const Operation& operation : stages_[i].operations) {
        for (const ValueId input : inputs_of(operation.action)) last_read[input] = i;
      }
    }
    if (const ValueId hidden = hidden_value(machine_.program); hidden != kNone)
      last_read[hidden] = static_cast<int>(stages_.size()) - 1;
    std::vector<Lifetime> lifetimes;
    std::vector<std::pair<Buffer*, Operand*>> forms;  // no operand: the floats
    for (int i = 0; i < std::ssize(stages_); ++i) {
      for (const Operation& operation : stages_[i].operations) {
        const ValueId value = output_of(operation.action);
        if (value == kNone) continue;
        Buffer& buffer = machine_.buffers[value];
        const auto add = [&](Operand* operand, int64_t row_bytes) {
          lifetimes.push_back({checked_multiply(row_bytes, machine_.options.max_rows, operation.id), i,
                               std::max(i, last_read[value])});
          forms.emplace_back(&buffer, operand);
          forms_.push_back({.row_bytes = row_bytes, .rows = machine_.program.values[value].rows});
        };
        if (buffer.keeps_floats && value != machine_.program.result)
          add(nullptr, byte_size(DType::f32, buffer.width));
        for (Operand& operand : buffer.operands) {
          add(&operand, operand_row_bytes(operand.encoding, buffer.width));
        }
      }
    }
    const ArenaPlan plan = plan_arena(lifetimes, kAlignment);
    const int64_t shared_offset = round_up(plan.bytes, kAlignment);
    const int64_t scratch_offset = shared_offset + round_up(machine_.shared_bytes, kAlignment);
    arena_ = Pages(scratch_offset + byte_size(DType::f32, machine_.scratch_floats * machine_.pool.size()),
                   "activations (--chunk sets their size)");
    machine_.shared = arena_.data() + shared_offset;
    machine_.scratch_memory = reinterpret_cast<float*>(arena_.data() + scratch_offset);
    for (size_t i = 0; i < forms.size(); ++i) {
      forms_[i].offset = plan.offsets[i];
      std::byte* data = arena_.data() + plan.offsets[i];
      if (forms[i].second != nullptr) {
        forms[i].second->data = data;
      } else {
        forms[i].first->floats = reinterpret_cast<float*>(data);
      }
    }
  }

  void begin(const Step& step, std::span<float> result) {
    machine_.step = step;
    machine_.cache.begin(step);
    machine_.adapters.begin(step);
    machine_.places.clear();
    for (const StepSequence& sequence : step.sequences) {
      for (int position = sequence.first_position; position < sequence.first_position + sequence.rows;
           ++position) {
        machine_.places.push_back({.position = position, .sequence = &sequence});
      }
    }
    for (size_t value = 0; value < machine_.buffers.size(); ++value) {
      const bool every_token = machine_.program.values[value].rows == Rows::tokens;
      machine_.buffers[value].rows =
          static_cast<int>(every_token ? step.tokens.size() : step.output_rows.size());
    }
    machine_.buffers[machine_.program.result].floats = result.data();
    prepare_rotations(machine_);
  }

  static constexpr int64_t kAlignment = 64;

  Machine machine_;
  std::vector<CompiledStage> stages_;
  Pages arena_;
  std::vector<Compiled::Form> forms_;
  bool has_run_ = false;
};

}  // namespace

std::unique_ptr<Executor> make_executor(Program program, const ExecutorOptions& options,
                                        const KernelSet& kernels) {
  return std::make_unique<CpuExecutor>(std::move(program), options, kernels);
}

Compiled compile_dry(Program program, const ExecutorOptions& options, const KernelSet& kernels) {
  return CpuExecutor(std::move(program), options, kernels, /*dry=*/true).describe();
}

}  // namespace isotone::cpu
