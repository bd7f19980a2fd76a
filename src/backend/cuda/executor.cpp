#include <algorithm>
#include <cmath>
#include <utility>

#include "backend/cuda/cuda.h"
#include "backend/cuda/graphs.h"
#include "backend/cuda/workspace.h"
#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/stopwatch.h"
#include "program/fuse.h"

namespace isotone::cuda {
namespace {

// Pinned memory for results grows by so many at a time.
constexpr int kUsualOutputs = 64;

// Adds its lifetime to a total.
class ScopeTimer {
 public:
  explicit ScopeTimer(double& seconds) : seconds_(seconds) {}
  ~ScopeTimer() { seconds_ += stopwatch_.ms() / 1000; }
  ScopeTimer(const ScopeTimer&) = delete;
  ScopeTimer& operator=(const ScopeTimer&) = delete;

 private:
  double& seconds_;
  Stopwatch stopwatch_;
};

// The host's side of one queued step.
struct RingSlot {
  PinnedBuffer table;
  PinnedBuffer results;
  Event done = make_event();
};

int64_t limit_beside_graphs(const GpuOptions& options) {
  if (options.memory_limit == 0 || !options.graphs) return options.memory_limit;
  return std::max<int64_t>(options.memory_limit - kGraphBytes, 1);
}

class CudaExecutor final : public GpuExecutor {
 public:
  CudaExecutor(Program program, const ExecutorOptions& options, const GpuOptions& gpu_options)
      : program_(fuse(std::move(program))),
        options_(options),
        gpu_options_(gpu_options),
        device_(options.kernel_set, limit_beside_graphs(gpu_options)),
        weights_(device_, program_, options, gpu_options),
        cache_(device_, program_, options),
        plan_(load()),
        workspace_(device_, program_, plan_),
        table_(device_, cache_, plan_.needs),
        graphs_(device_),
        stops_(device_, "sampling"),
        ring_(gpu_options.ring_steps) {
    if (gpu_options.halts_at_stop) stops_.reserve(stop_bytes(options.max_rows));
  }

  ~CudaExecutor() override {
    cudaStreamSynchronize(device_.stream());
    cudaStreamSynchronize(device_.copy_stream());
  }

  void run(const Step& step, std::span<float> result, std::vector<KernelTiming>* timings) override {
    wait_for_all();
    const StepView view = enqueue(step, {}, ring_[0], timings != nullptr);
    {
      const ScopeTimer timer(statistics_.waiting_seconds);
      ++statistics_.waits;
      Status status;
      check(cudaMemcpyAsync(&status, view.status, sizeof status, cudaMemcpyDeviceToHost, device_.stream()));
      if (view.shape.outputs > 0) {
        const Activations logits = workspace_.value(program_.result);
        const size_t row_bytes = logits.width * sizeof(float);
        check(cudaMemcpy2DAsync(result.data(), row_bytes, logits.data, logits.stride * sizeof(float),
                                row_bytes, view.shape.outputs, cudaMemcpyDeviceToHost, device_.stream()));
      }
      wait_for_all();
      note(status);
    }
    if (timings != nullptr) report_timings(step, *timings);
  }

  void submit(const Step& step, std::span<const Draw> draws, int steps) override {
    if (steps > steps_ahead()) fail("the GPU cannot queue {} steps, but {}", steps, steps_ahead());
    wait_for_all();
    const auto outputs = static_cast<int>(draws.size());
    drawn_.resize(outputs);
    collected_ = 0;
    if (gpu_options_.halts_at_stop)
      check(cudaMemsetAsync(stops_.data(), 0, stop_bytes(outputs), device_.stream()));
    Step next = step;
    for (int ahead = 0; ahead < steps; ++ahead) {
      if (ahead > 0) next = continuation(step, ahead);
      RingSlot& slot = ring_.at(ahead);
      slot.results.reserve(round_up(outputs, kUsualOutputs) * int64_t{sizeof(DrawResult)});
      enqueue(next, {.draws = draws, .ahead = ahead, .results = slot.results.data<DrawResult>()}, slot,
              /*timed=*/false);
      check(cudaEventRecord(slot.done.get(), device_.stream()));
    }
  }

  std::span<const Drawn> collect() override {
    const RingSlot& slot = ring_.at(collected_++);
    {
      const ScopeTimer timer(statistics_.waiting_seconds);
      ++statistics_.waits;
      check(cudaEventSynchronize(slot.done.get()));
    }
    const auto* results = slot.results.data<DrawResult>();
    note(results[0].status);
    std::transform(results, results + drawn_.size(), drawn_.begin(), [](const DrawResult& result) {
      const double log_total =
          result.best + std::log(static_cast<double>(result.total_weight) / sampling::kFullWeight);
      return Drawn{.id = result.id,
                   .logprob = static_cast<float>(result.logit - log_total),
                   .saw_nan = result.saw_nan != 0};
    });
    return drawn_;
  }

  void read_hidden(std::span<float> rows) override {
    const Activations hidden = workspace_.value(hidden_value(program_));
    const size_t row_bytes = hidden.width * sizeof(float);
    check(cudaMemcpy2DAsync(rows.data(), row_bytes, hidden.data, hidden.stride * sizeof(float), row_bytes,
                            rows.size() / hidden.width, cudaMemcpyDeviceToHost, device_.stream()));
    wait_for_all();
  }

  void copy_block(int32_t from, int32_t to) override { cache_.copy_block(from, to); }
  void copy_window_block(int32_t from, int32_t to) override { cache_.window_blocks.copy(from, to); }
  void copy_state(int32_t from, int32_t to) override { cache_.states.copy(from, to); }
  std::vector<std::vector<int64_t>> expert_counts() const override {
    return workspace_.experts().read_counts();
  }

  int64_t part_bytes(CachePart part) const override { return cache_.part_bytes(part); }
  void export_part(CachePart part, int32_t index, std::span<std::byte> bytes) override {
    cache_.export_part(part, index, bytes);
  }
  void import_part(CachePart part, int32_t index, std::span<const std::byte> bytes) override {
    cache_.import_part(part, index, bytes);
  }
  void read_cache(int cache_layer, const StepSequence& range, std::span<float> keys,
                  std::span<float> values) override {
    cache_.read_range(cache_layer, range, keys, values);
  }

  ExpertControl* expert_cache() override { return weights_.expert_cache(); }
  // The host finds each token's basis row, so it must know the token.
  int steps_ahead() const override {
    return weights_.needs_host() || cache_.has_basis() ? 1 : gpu_options_.ring_steps;
  }
  std::string kernel_set() const override { return device_.kernels().name; }

  std::vector<KernelInfo> kernels() const override {
    std::vector<KernelInfo> kernels;
    for (const Stage& stage : plan_.stages) {
      kernels.push_back({.kind = stage.kind, .name = kernel_set() + " " + stage.name});
      for (const Operation& operation : stage.operations)
        kernels.back().operation_ids.push_back(operation.id);
    }
    return kernels;
  }

  GpuStatistics statistics() const override {
    GpuStatistics statistics = statistics_;
    statistics.memory_bytes = device_.used_bytes();
    return statistics;
  }

 private:
  static int64_t stop_bytes(int outputs) { return (2 + outputs) * int64_t{sizeof(int32_t)}; }

  // Plans twice: to learn the weights' size, and then to copy them.
  Plan load() {
    const Planner planner{.program = program_,
                          .options = options_,
                          .gpu_options = gpu_options_,
                          .weights = weights_,
                          .cache = cache_};
    make_plan(planner);
    weights_.allocate();
    Plan plan = make_plan(planner);
    weights_.finish();
    return plan;
  }

  void wait_for_all() { check(cudaStreamSynchronize(device_.stream())); }

  void note(const Status& status) {
    statistics_.rescaled_rows += status.rescaled_rows;
    if (status.overflowed_layer > 0) fail_cache_overflow(status.overflowed_layer - 1);
  }

  // The step `ahead` steps after `first`: a row for each sequence, whose token is not yet known.
  Step continuation(const Step& first, int ahead) {
    const auto count = static_cast<int>(first.sequences.size());
    next_tokens_.resize(count);
    next_sequences_.resize(count);
    next_outputs_.resize(count);
    for (int i = 0; i < count; ++i) {
      const StepSequence& sequence = first.sequences[i];
      next_tokens_[i] = future_token(ahead - 1, i, count);
      next_sequences_[i] = {.first_row = i,
                            .rows = 1,
                            .first_position = sequence.first_position + sequence.rows + ahead - 1,
                            .blocks = sequence.blocks,
                            .window_blocks = sequence.window_blocks,
                            .state = sequence.state,
                            .adapters = sequence.adapters};
      next_outputs_[i] = i;
    }
    return {.tokens = next_tokens_, .sequences = next_sequences_, .output_rows = next_outputs_};
  }

  StepView enqueue(const Step& step, const StepDraws& draws, RingSlot& slot, bool timed) {
    const ScopeTimer timer(statistics_.recording_seconds);
    const StepView view = table_.write(step, draws, slot.table);
    workspace_.prepare(view, gpu_options_.ring_steps);
    device_.set_launch_mode(!timed, view.shape.samples ? stops_.data<int32_t>() : nullptr);
    if (view.shape.has_inputs) copy_inputs(step);
    if (gpu_options_.graphs && !timed && !weights_.needs_host() && !view.shape.has_large_tasks &&
        view.shape.rows <= kMostGraphRows) {
      statistics_.submissions += graphs_.launch(view.shape, [&] { launch_all(step, view, /*timed=*/false); });
    } else {
      const int64_t before = device_.launches();
      launch_all(step, view, timed);
      statistics_.submissions += device_.launches() - before;
    }
    return view;
  }

  // In place of the first stage.
  void copy_inputs(const Step& step) {
    const Activations to = workspace_.value(output_of(program_.operations[0].action));
    const size_t row_bytes = to.width * sizeof(float);
    check(cudaMemcpy2DAsync(to.data, to.stride * sizeof(float), step.inputs.data(), row_bytes, row_bytes,
                            step.tokens.size(), cudaMemcpyHostToDevice, device_.stream()));
  }

  void launch_all(const Step& step, const StepView& view, bool timed) {
    SamplerArguments sampler = workspace_.sampler();
    const Frame frame{.device = device_,
                      .workspace = workspace_,
                      .step = view,
                      .sampled = sampler.sampled,
                      .guard = {gpu_options_.f16_threshold, view.status},
                      .given = step};
    while (timed && marks_.size() <= plan_.stages.size()) marks_.push_back(make_event(cudaEventDefault));
    if (timed) check(cudaEventRecord(marks_[0].get(), device_.stream()));
    for (size_t i = 0; i < plan_.stages.size(); ++i) {
      const int rows = plan_.stages[i].rows == Rows::tokens ? view.shape.rows : view.shape.outputs;
      device_.use_kernels(plan_.stages[i].kernel_set);
      if (rows > 0 && (i > 0 || !view.shape.has_inputs)) plan_.stages[i].launch(frame, rows);
      if (timed) check(cudaEventRecord(marks_[i + 1].get(), device_.stream()));
    }
    device_.use_kernels({});
    if (!view.shape.samples) return;
    if (gpu_options_.token_limit > 0)
      sampler.logits.width = std::min(sampler.logits.width, gpu_options_.token_limit);
    sampler.orders = view.orders;
    sampler.status = view.status;
    sampler.stops = stops_.data<int32_t>();
    const LaunchShape slices{.grid = dim3(kSamplerSlices, view.shape.outputs),
                             .block = dim3(kSliceThreads),
                             .shared_bytes = 4 * divide_up(sampler.logits.width, 32 * kSamplerSlices)};
    device_.launch(device_.kernels().survey_logits, slices, sampler);
    device_.launch(device_.kernels().gather_candidates, slices, sampler);
    device_.launch(device_.kernels().pick_token,
                   {.grid = dim3(view.shape.outputs), .block = dim3(kPickThreads)}, sampler);
  }

  void report_timings(const Step& step, std::vector<KernelTiming>& timings) const {
    double start = 0;
    for (size_t i = 0; i < plan_.stages.size(); ++i) {
      float milliseconds = 0;
      check(cudaEventElapsedTime(&milliseconds, marks_[i].get(), marks_[i + 1].get()));
      KernelTiming timing{
          .kernel = static_cast<int>(i), .start_seconds = start, .seconds = milliseconds / 1000.0};
      for (const Operation& operation : plan_.stages[i].operations) {
        const Work work = count_work(program_, operation.action, step, options_.kv_type, options_.kv_store);
        timing.bytes += work.bytes;
        timing.operations += work.operations;
      }
      start += timing.seconds;
      timings.push_back(timing);
    }
  }

  static constexpr int kMostGraphRows = 256;

  Program program_;
  ExecutorOptions options_;
  GpuOptions gpu_options_;
  Device device_;
  WeightStore weights_;
  Cache cache_;
  Plan plan_;
  Workspace workspace_;
  StepTable table_;
  Graphs graphs_;
  Buffer stops_;
  std::vector<RingSlot> ring_;
  std::vector<Event> marks_;  // before and after each stage of a timed step
  int collected_ = 0;
  std::vector<Drawn> drawn_;
  std::vector<int32_t> next_tokens_;
  std::vector<StepSequence> next_sequences_;
  std::vector<int32_t> next_outputs_;
  GpuStatistics statistics_;
};

}  // namespace
}  // namespace isotone::cuda

namespace isotone {

std::unique_ptr<GpuExecutor> make_cuda_executor(Program program, const ExecutorOptions& options,
                                                const GpuOptions& gpu_options) {
  return std::make_unique<cuda::CudaExecutor>(std::move(program), options, gpu_options);
}

}  // namespace isotone
