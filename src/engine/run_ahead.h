// Steps whose tokens a GPU samples itself. It queues several at once, each fed by the one before, and
// the engine reads them back one at a time.
#pragma once

#include <memory>
#include <vector>

#include "backend/cuda/cuda.h"
#include "engine/job.h"

namespace isotone {

// All but wait() are called under the engine's lock.
class RunAhead {
 public:
  RunAhead(GpuExecutor& gpu, int most_steps) : gpu_(gpu), most_steps_(most_steps) {}

  // Whether steps are queued that some job still wants.
  bool has_steps() const;
  // Takes on the scheduler's latest plan, whose parts belong to `jobs`, and perhaps steps after it.
  // False if the plan has no outputs, or a job needs its logits on the host.
  bool begin(Scheduler& scheduler, const Plan& plan, std::vector<std::shared_ptr<Job>> jobs);
  // Waits for the next step.
  void wait();
  // Gives that step's tokens to the jobs. Those that have ended get none, so their caches end where
  // they did. If the step failed, the next plan is left to the host, which finds whose fault it was.
  void deliver();
  // Whether the step last waited for failed.
  bool failed() const { return failed_; }
  // How long the steps of the latest plan have been waited for, on average.
  double mean_step_ms() const { return waited_ms_ / delivered_; }

 private:
  struct Rider {
    std::shared_ptr<Job> job;
    int rows = 0;     // without drafted ones
    int output = -1;  // -1 in the middle of a prompt
  };

  void accept_drawn(Job& job, int rows, int output);

  GpuExecutor& gpu_;
  int most_steps_;
  const Plan* unsent_ = nullptr;
  std::vector<Rider> riders_;
  std::vector<Draw> draws_;
  int steps_ = 0;
  int delivered_ = 0;
  std::span<const Drawn> drawn_;
  GpuStatistics before_, after_;
  double step_ms_ = 0;
  double waited_ms_ = 0;
  bool failed_ = false;
  std::exception_ptr copy_error_;
};

// Adds what the GPU did between two moments.
void add_gpu_work(GpuStats& stats, const GpuStatistics& before, const GpuStatistics& after);

}  // namespace isotone
