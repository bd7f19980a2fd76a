#include "engine/load/split_executor.h"

#include <numeric>
#include <utility>

#include "base/stopwatch.h"

namespace isotone {
namespace {

template <class T>
std::vector<T> joined(std::vector<T> first, const std::vector<T>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

bool run_part(Executor& executor, const std::function<bool()>& wanted, const Step& step,
              std::span<float> result, std::vector<KernelTiming>* timings) {
  if (auto* stoppable = dynamic_cast<StoppableExecutor*>(&executor))
    return stoppable->run_while(wanted, step, result, timings);
  if (!wanted()) return false;
  executor.run(step, result, timings);
  return true;
}

class SplitExecutor final : public StoppableExecutor {
 public:
  SplitExecutor(std::unique_ptr<Executor> front, std::unique_ptr<Executor> back, const Program& first)
      : front_(std::move(front)),
        back_(std::move(back)),
        width_(first.values[first.result].width),
        front_cache_layers_(static_cast<int>(first.cache_layers.size())),
        front_kernels_(static_cast<int>(front_->kernels().size())) {}

  bool run_while(const std::function<bool()>& wanted, const Step& step, std::span<float> result,
                 std::vector<KernelTiming>* timings) override {
    const Stopwatch stopwatch;
    every_row_.resize(step.tokens.size());
    std::iota(every_row_.begin(), every_row_.end(), 0);
    passed_.resize(step.tokens.size() * width_);
    Step part = step;
    part.output_rows = every_row_;
    if (!run_part(*front_, wanted, part, passed_, timings)) return false;

    const double front_seconds = stopwatch.ms() / 1000;
    const size_t front_timings = timings != nullptr ? timings->size() : 0;
    part = step;
    part.inputs = passed_;
    if (!run_part(*back_, wanted, part, result, timings)) return false;
    if (timings == nullptr) return true;
    for (KernelTiming& timing : std::span(*timings).subspan(front_timings)) {
      timing.kernel += front_kernels_;
      timing.start_seconds += front_seconds;
    }
    return true;
  }

  void read_hidden(std::span<float> rows) override { back_->read_hidden(rows); }

  void copy_block(int32_t from, int32_t to) override { copy(&Executor::copy_block, from, to); }
  void copy_window_block(int32_t from, int32_t to) override { copy(&Executor::copy_window_block, from, to); }
  void copy_state(int32_t from, int32_t to) override { copy(&Executor::copy_state, from, to); }

  int64_t part_bytes(CachePart part) const override {
    return front_->part_bytes(part) + back_->part_bytes(part);
  }
  void export_part(CachePart part, int32_t index, std::span<std::byte> bytes) override {
    divide(&Executor::export_part, part, index, bytes);
  }
  void import_part(CachePart part, int32_t index, std::span<const std::byte> bytes) override {
    divide(&Executor::import_part, part, index, bytes);
  }
  void read_cache(int cache_layer, const StepSequence& range, std::span<float> keys,
                  std::span<float> values) override {
    if (cache_layer < front_cache_layers_) return front_->read_cache(cache_layer, range, keys, values);
    back_->read_cache(cache_layer - front_cache_layers_, range, keys, values);
  }

  std::vector<std::vector<int64_t>> expert_counts() const override {
    return joined(front_->expert_counts(), back_->expert_counts());
  }
  ExpertControl* expert_cache() override {
    return front_->expert_cache() != nullptr ? front_->expert_cache() : back_->expert_cache();
  }

  std::string kernel_set() const override { return front_->kernel_set() + "+" + back_->kernel_set(); }
  std::vector<KernelInfo> kernels() const override { return joined(front_->kernels(), back_->kernels()); }

 private:
  void copy(void (Executor::*method)(int32_t, int32_t), int32_t from, int32_t to) {
    (*front_.*method)(from, to);
    (*back_.*method)(from, to);
  }

  // The front's bytes come first.
  template <class Bytes>
  void divide(void (Executor::*method)(CachePart, int32_t, Bytes), CachePart part, int32_t index,
              Bytes bytes) {
    const size_t first = front_->part_bytes(part);
    if (first > 0) (*front_.*method)(part, index, bytes.first(first));
    if (first < bytes.size()) (*back_.*method)(part, index, bytes.subspan(first));
  }

  std::unique_ptr<Executor> front_;
  std::unique_ptr<Executor> back_;
  size_t width_;
  int front_cache_layers_;
  int front_kernels_;
  std::vector<int32_t> every_row_;
  std::vector<float> passed_;
};

}  // namespace

std::unique_ptr<StoppableExecutor> join_executors(std::unique_ptr<Executor> front,
                                                  std::unique_ptr<Executor> back, const Program& first) {
  return std::make_unique<SplitExecutor>(std::move(front), std::move(back), first);
}

}  // namespace isotone
