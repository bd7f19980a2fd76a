#include "backend/targets.h"

#include <algorithm>

#include "backend/cpu/cpu.h"
#include "backend/cuda/cuda.h"

namespace isotone::testing {

std::vector<Target> targets() {
  std::vector<Target> all;
  const std::vector<std::string> usable = usable_cpu_kernel_sets();
  for (const std::string& name : known_cpu_kernel_sets()) {
    const bool runs = std::find(usable.begin(), usable.end(), name) != usable.end();
    all.push_back({.kernel_set = name,
                   .make = &make_cpu_executor,
                   .skip_reason = runs ? "" : "this processor lacks " + name,
                   .quantised_error = 1e-2,
                   .bf16_error = name == "avx512-bf16" || name == "amx" ? 4e-3 : 0});
  }
  const std::vector<std::string> on_gpu = usable_cuda_kernel_sets();
  for (const std::string& name : known_cuda_kernel_sets()) {
    const bool runs = std::find(on_gpu.begin(), on_gpu.end(), name) != on_gpu.end();
    all.push_back({.kernel_set = name,
                   .make = [](Program program, const ExecutorOptions& options) -> std::unique_ptr<Executor> {
                     return make_cuda_executor(std::move(program), options,
                                               {.keep_f32_matrices = true, .keep_f32_tables = true});
                   },
                   .skip_reason = runs             ? ""
                                  : on_gpu.empty() ? why_no_gpu()
                                                   : "this GPU lacks " + name,
                   .quantised_error = 2e-3,
                   .f16_error = 1e-3,
                   .bf16_error = 1e-3,
                   .attention_error = 2e-3,
                   .is_gpu = true});
  }
  return all;
}

void BackendTest::SetUp() {
  if (!GetParam().skip_reason.empty()) GTEST_SKIP() << GetParam().skip_reason;
}

std::unique_ptr<Executor> BackendTest::compile(const Program& program, ExecutorOptions options) {
  options.kernel_set = GetParam().kernel_set;
  return GetParam().make(program, options);
}

INSTANTIATE_TEST_SUITE_P(Backends, BackendTest, ::testing::ValuesIn(targets()), [](const auto& instance) {
  std::string name = instance.param.kernel_set;
  std::replace(name.begin(), name.end(), '-', '_');
  return name;
});

}  // namespace isotone::testing
