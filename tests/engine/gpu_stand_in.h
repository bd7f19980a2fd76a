// Gives any executor a GPU's interface, so that the engine's side of it is tested on any machine.
#pragma once

#include <numeric>
#include <utility>

#include "engine/load/runtime.h"
#include "sampling/diagnostics.h"
#include "sampling/sampler.h"

namespace isotone {

// Runs every queued step at once, with the host's sampler.
class GpuStandIn final : public GpuExecutor {
 public:
  static Runtime wrap(Runtime runtime) {
    auto gpu = std::make_unique<GpuStandIn>(std::move(runtime.executor), runtime.info.vocabulary);
    runtime.gpu = gpu.get();
    runtime.executor = std::move(gpu);
    runtime.steps_ahead = 4;
    return runtime;
  }

  GpuStandIn(std::unique_ptr<Executor> inner, size_t width) : inner_(std::move(inner)), width_(width) {}

  void submit(const Step& step, std::span<const Draw> draws, int steps) override {
    std::vector<std::vector<int32_t>> histories;
    for (const Draw& draw : draws) histories.emplace_back(draw.history.begin(), draw.history.end());
    std::vector<StepSequence> sequences(step.sequences.begin(), step.sequences.end());
    std::vector<int32_t> tokens(draws.size());
    std::vector<int32_t> rows(draws.size());
    std::iota(rows.begin(), rows.end(), 0);
    std::vector<float> logits(draws.size() * width_);
    queue_.assign(steps, {});
    collected_ = 0;
    for (int ahead = 0; ahead < steps; ++ahead) {
      run(ahead == 0 ? step : Step{tokens, sequences, rows}, logits, nullptr);
      for (size_t i = 0; i < draws.size(); ++i) {
        const std::span<float> row = std::span(logits).subspan(i * width_, width_);
        tokens[i] = sampler_.pick(row, draws[i].rule, histories[i], draws[i].n + ahead).id;
        histories[i].push_back(tokens[i]);
        queue_[ahead].push_back({tokens[i], static_cast<float>(row[tokens[i]] - sampling::log_total(row))});
      }
      for (int i = 0; i < std::ssize(sequences); ++i) {
        sequences[i].first_row = i;
        sequences[i].first_position += std::exchange(sequences[i].rows, 1);
      }
    }
  }
  std::span<const Drawn> collect() override { return queue_.at(collected_++); }

  void run(const Step& step, std::span<float> result, std::vector<KernelTiming>* timings) override {
    inner_->run(step, result, timings);
  }
  void read_hidden(std::span<float> rows) override { inner_->read_hidden(rows); }
  void copy_block(int32_t from, int32_t to) override { inner_->copy_block(from, to); }
  void copy_window_block(int32_t from, int32_t to) override { inner_->copy_window_block(from, to); }
  void copy_state(int32_t from, int32_t to) override { inner_->copy_state(from, to); }
  std::string kernel_set() const override { return "stand-in"; }
  std::vector<KernelInfo> kernels() const override { return {}; }
  int steps_ahead() const override { return GpuOptions().ring_steps; }
  GpuStatistics statistics() const override { return {}; }

 private:
  std::unique_ptr<Executor> inner_;
  size_t width_;
  sampling::Sampler sampler_;
  std::vector<std::vector<Drawn>> queue_;
  size_t collected_ = 0;
};

}  // namespace isotone
