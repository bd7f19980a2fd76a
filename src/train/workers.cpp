#include "train/workers.h"

#include <utility>

#include "backend/cpu/executor.h"

namespace isotone::training {

Workers::Workers(int threads, const std::string& kernel_set, std::function<void()> pause)
    : kernels(cpu::find_kernel_set(kernel_set)),
      training(cpu::find_training_kernels(kernel_set)),
      pool_(threads),
      memory_(threads),
      pause_(std::move(pause)) {}

}  // namespace isotone::training
