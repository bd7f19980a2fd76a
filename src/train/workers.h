// The trainer's threads, kernels and scratch memory.
#pragma once

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "backend/cpu/training_kernels.h"
#include "base/arithmetic.h"
#include "base/thread_pool.h"

namespace isotone::training {

// Aligned memory that grows to the largest need. Each get() ends the last one's use.
class Scratch {
 public:
  template <class T = float>
  T* get(int64_t count) {
    const size_t lines = divide_up(count * sizeof(T), sizeof(Line));
    if (lines > lines_.size()) {
      lines_ = std::vector<Line>();
      lines_.resize(lines);
    }
    return reinterpret_cast<T*>(lines_.data());
  }

 private:
  struct alignas(cpu::kCacheLine) Line {
    std::byte bytes[cpu::kCacheLine];
  };
  std::vector<Line> lines_;
};

class Workers {
 public:
  struct Memory {
    Scratch first;
    Scratch second;
    std::vector<std::byte> rows;  // for Matrix::read
  };

  // `kernel_set` is one of the CPU's. `pause` is as in TrainerOptions.
  Workers(int threads, const std::string& kernel_set, std::function<void()> pause);

  int size() const { return pool_.size(); }

  // Calls body(task, the worker's memory). Before each few milliseconds of tasks, which each take about
  // `task_work` multiply-adds, it pauses; with none, it never does.
  template <class Body>
  void run(int tasks, int64_t task_work, const Body& body) {
    const bool pauses = pause_ && task_work > 0;
    const int64_t wave = pauses ? size() * std::max<int64_t>(kWaveWork / task_work, 1) : tasks;
    for (int64_t first = 0; first < tasks; first += wave) {
      if (pauses) pause_();
      pool_.run(static_cast<int>(std::min(wave, tasks - first)),
                [&](int task, int worker) { body(static_cast<int>(first + task), memory_[worker]); });
    }
  }

  // Calls body(first row, count, memory) for short runs of rows.
  template <class Body>
  void run_bands(int rows, int64_t row_work, const Body& body) {
    run(divide_up(rows, kBandRows), kBandRows * row_work, [&](int task, Memory& memory) {
      body(task * kBandRows, std::min(kBandRows, rows - task * kBandRows), memory);
    });
  }

  // Calls body(row, memory).
  template <class Body>
  void run_rows(int rows, int64_t width, const Body& body) {
    run_bands(rows, kElementWork * width, [&](int first, int count, Memory& memory) {
      for (int row = first; row < first + count; ++row) body(row, memory);
    });
  }

  const cpu::KernelSet& kernels;
  const cpu::TrainingKernels& training;
  // For all workers to see, within one operation.
  Scratch operand;
  Scratch factors;
  Scratch logits;
  Scratch hidden;

 private:
  static constexpr int64_t kWaveWork = 200'000'000;
  static constexpr int64_t kElementWork = 32;
  static constexpr int kBandRows = 12;  // every kernel set's tile of tokens divides it

  ThreadPool pool_;
  std::vector<Memory> memory_;
  std::function<void()> pause_;
};

}  // namespace isotone::training
