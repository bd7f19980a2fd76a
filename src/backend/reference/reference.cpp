#include "backend/reference/reference.h"

#include <algorithm>
#include <utility>

#include "backend/reference/operations.h"
#include "base/stopwatch.h"

namespace isotone {
namespace {

class ReferenceExecutor final : public Executor {
 public:
  ReferenceExecutor(Program program, const ExecutorOptions& options)
      : kv_type_(options.kv_type),
        kv_store_(options.kv_store),
        workspace_{.cache = reference::KvCache(program, options),
                   .states = reference::RecurrentStates(program.state_layers),
                   .pool = ThreadPool(options.threads)} {
    workspace_.program = std::move(program);
  }

  void run(const Step& step, std::span<float> result, std::vector<KernelTiming>* timings) override {
    const Program& program = workspace_.program;
    workspace_.values.assign(program.values.size(), {});
    const Stopwatch stopwatch;
    int kernel = 0;
    for (const Operation& operation : program.operations) {
      const double start = stopwatch.ms() / 1000;
      reference::run_operation(operation.action, step, workspace_);
      if (timings == nullptr) continue;
      const Work work = count_work(program, operation.action, step, kv_type_, kv_store_);
      timings->push_back({kernel++, start, stopwatch.ms() / 1000 - start, work.bytes, work.operations});
    }
    read_value(program.result, result);
  }

  void read_hidden(std::span<float> rows) override { read_value(hidden_value(workspace_.program), rows); }

  void copy_block(int32_t from, int32_t to) override { workspace_.cache.copy(CachePart::block, from, to); }
  void copy_window_block(int32_t from, int32_t to) override {
    workspace_.cache.copy(CachePart::window_block, from, to);
  }
  void copy_state(int32_t from, int32_t to) override { workspace_.states.copy(from, to); }

  int64_t part_bytes(CachePart part) const override {
    return part == CachePart::state ? workspace_.states.slot_bytes() : workspace_.cache.block_bytes(part);
  }
  void export_part(CachePart part, int32_t index, std::span<std::byte> bytes) override {
    auto out = bytes.begin();
    for (const auto& piece : pieces_of(part, index)) out = std::copy(piece.begin(), piece.end(), out);
  }
  void import_part(CachePart part, int32_t index, std::span<const std::byte> bytes) override {
    for (const auto& piece : pieces_of(part, index)) {
      std::copy_n(bytes.begin(), piece.size(), piece.begin());
      bytes = bytes.subspan(piece.size());
    }
  }
  void read_cache(int cache_layer, const StepSequence& range, std::span<float> keys,
                  std::span<float> values) override {
    workspace_.cache.read_range(cache_layer, range, keys, values);
  }

  std::vector<std::vector<int64_t>> expert_counts() const override {
    std::vector<std::vector<int64_t>> counts;
    for (const auto& [output, layer_counts] : workspace_.expert_counts) counts.push_back(layer_counts);
    return counts;
  }

  std::string kernel_set() const override { return "reference"; }

  std::vector<KernelInfo> kernels() const override {
    std::vector<KernelInfo> kernels;
    for (const Operation& operation : workspace_.program.operations) {
      kernels.push_back({{operation.id}, std::string(kind_name(operation.action)), "reference"});
    }
    return kernels;
  }

 private:
  void read_value(ValueId value, std::span<float> rows) const {
    auto out = rows.begin();
    for (const reference::Row& row : workspace_.values.at(value))
      out = std::copy(row.begin(), row.end(), out);
  }

  std::vector<std::span<std::byte>> pieces_of(CachePart part, int32_t index) {
    return part == CachePart::state ? workspace_.states.pieces_of(index)
                                    : workspace_.cache.pieces_of(part, index);
  }

  DType kv_type_;
  KvStore kv_store_;
  reference::Workspace workspace_;
};

}  // namespace

std::unique_ptr<Executor> make_reference_executor(Program program, const ExecutorOptions& options) {
  return std::make_unique<ReferenceExecutor>(std::move(program), options);
}

}  // namespace isotone
