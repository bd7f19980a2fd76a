// Stands in for the backend in a build without the CUDA compiler.
#include "backend/cuda/cuda.h"
#include "base/fail.h"

namespace isotone {

std::string why_no_gpu() { return "this program was built without CUDA"; }

std::vector<std::string> usable_cuda_kernel_sets() { return {}; }

GpuMemory query_gpu_memory() { fail("cannot use a GPU: {}", why_no_gpu()); }

// NOLINTNEXTLINE(performance-unnecessary-value-param): the real one keeps the program.
std::unique_ptr<GpuExecutor> make_cuda_executor(Program /*program*/, const ExecutorOptions& /*options*/,
                                                const GpuOptions& /*gpu_options*/) {
  fail("cannot use a GPU: {}", why_no_gpu());
}

}  // namespace isotone
