// A test that runs once for each kernel set, and is skipped where the GPU cannot run it.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>

#include "backend/cuda/cuda.h"

namespace isotone::testing {

class GpuTest : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    const std::vector<std::string> usable = usable_cuda_kernel_sets();
    if (usable.empty()) GTEST_SKIP() << why_no_gpu();
    if (std::find(usable.begin(), usable.end(), GetParam()) == usable.end())
      GTEST_SKIP() << "this GPU lacks the set";
  }

  static std::unique_ptr<GpuExecutor> compile(const Program& program, const GpuOptions& gpu_options = {},
                                              ExecutorOptions options = {}) {
    options.kernel_set = GetParam();
    return make_cuda_executor(program, options, gpu_options);
  }
};

}  // namespace isotone::testing
