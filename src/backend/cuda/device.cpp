#include "backend/cuda/device.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "backend/cuda/sizes.h"
#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/thread_pool.h"

namespace isotone {
namespace {

// What the driver keeps for each block, and what the kernel for few rows declares for itself.
constexpr int kFixedSharedBytes = 1024 + 5120;

int attribute(cudaDeviceAttr which) {
  int value = 0;
  cuda::check(cudaDeviceGetAttribute(&value, which, 0));
  return value;
}

// Small allocations share the driver's units.
int64_t taken_bytes(int64_t bytes) {
  return bytes > cuda::kDriverUnit / 2 ? round_up(bytes, cuda::kDriverUnit) : bytes;
}

}  // namespace

std::string why_no_gpu() {
  int count = 0;
  const cudaError_t result = cudaGetDeviceCount(&count);
  if (result == cudaErrorInsufficientDriver) {
    return fmt::format("no NVIDIA driver for CUDA {} or later is installed", CUDART_VERSION / 1000);
  }
  if (result != cudaSuccess) return cudaGetErrorString(result);
  if (attribute(cudaDevAttrComputeCapabilityMajor) < 8) return "the GPU is older than Ampere";
  return {};
}

std::vector<std::string> usable_cuda_kernel_sets() {
  if (!why_no_gpu().empty()) return {};
  if (attribute(cudaDevAttrComputeCapabilityMajor) == 9) return known_cuda_kernel_sets();
  return {"ampere"};
}

GpuMemory query_gpu_memory() {
  if (const std::string obstacle = why_no_gpu(); !obstacle.empty()) fail("cannot use a GPU: {}", obstacle);
  cudaDeviceProp properties{};
  cuda::check(cudaGetDeviceProperties(&properties, 0));
  const auto total = static_cast<int64_t>(properties.totalGlobalMem);
  return {
      .name = properties.name,
      .multiprocessors = properties.multiProcessorCount,
      .total = total,
      .available = std::min(total, cuda::free_bytes() + cuda::context_bytes(properties.multiProcessorCount))};
}

namespace cuda {

void check(cudaError_t result) {
  if (result != cudaSuccess)
    fail("the GPU failed: {}; --device cpu runs without it", cudaGetErrorString(result));
}

int64_t free_bytes() {
  size_t free = 0;
  size_t total = 0;
  check(cudaMemGetInfo(&free, &total));
  return static_cast<int64_t>(free);
}

void fail_memory(std::string_view purpose, int64_t needed) {
  fail(
      "out of GPU memory for {}: {} MiB are needed and {} MiB are free; give a smaller --gpu-memory, or use "
      "--device cpu",
      purpose, divide_up(needed, kMebibyte), free_bytes() / kMebibyte);
}

Event make_event(unsigned flags) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, flags));
  return Event(event);
}

Device::Device(const std::string& kernel_set, int64_t memory_limit) {
  const std::vector<std::string> usable = usable_cuda_kernel_sets();
  if (usable.empty()) fail("cannot use a GPU: {}", why_no_gpu());
  for (const std::string& name : usable) {
    sets_.insert(name == kernel_set ? sets_.begin() : sets_.end(),
                 name == "hopper" ? hopper_kernels() : ampere_kernels());
  }
  use_kernels(kernel_set);
  multiprocessors_ = attribute(cudaDevAttrMultiProcessorCount);
  multiprocessor_shared_bytes_ = attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor);
  allowed_bytes_ = memory_limit > 0 ? memory_limit - context_bytes(multiprocessors_) - 2 * kDriverUnit
                                    : std::numeric_limits<int64_t>::max();
  for (auto* owner : {&stream_, &copy_stream_}) {
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    owner->reset(stream);
  }
}

void Device::wait() const {
  check(cudaStreamSynchronize(stream()));
  check(cudaStreamSynchronize(copy_stream()));
}

void Device::use_kernels(const std::string& name) {
  const auto found = std::find_if(sets_.begin(), sets_.end(),
                                  [&](const KernelSet& set) { return name.empty() || name == set.name; });
  if (found == sets_.end()) fail("this GPU cannot run the kernel set {}; it can run {}", name, sets_[0].name);
  kernels_ = &*found;
}

int Device::shared_bytes(int blocks) const {
  return multiprocessor_shared_bytes_ / blocks - kFixedSharedBytes;
}

void Device::set_launch_mode(bool overlap, const int32_t* halted) {
  overlap_ = overlap;
  halted_ = halted;
}

void Device::launch(const void* function, const LaunchShape& shape, void* arguments) {
  if (std::find(prepared_.begin(), prepared_.end(), function) == prepared_.end()) {
    cudaFuncAttributes declared{};
    check(cudaFuncGetAttributes(&declared, function));
    check(cudaFuncSetAttribute(
        function, cudaFuncAttributeMaxDynamicSharedMemorySize,
        attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin) - static_cast<int>(declared.sharedSizeBytes)));
    // Kernels can share a multiprocessor only if they divide its memory alike.
    check(cudaFuncSetAttribute(function, cudaFuncAttributePreferredSharedMemoryCarveout,
                               cudaSharedmemCarveoutMaxShared));
    prepared_.push_back(function);
  }
  cudaLaunchAttribute overlap{};
  overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  overlap.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{.gridDim = shape.grid,
                                  .blockDim = shape.block,
                                  .dynamicSmemBytes = static_cast<size_t>(shape.shared_bytes),
                                  .stream = stream(),
                                  .attrs = &overlap,
                                  .numAttrs = overlap_ && kernels_->overlaps_launches ? 1U : 0U};
  std::array<void*, 2> parameters{arguments, &halted_};
  check(cudaLaunchKernelExC(&config, function, parameters.data()));
  ++launches_;
}

void Buffer::reserve(int64_t bytes) {
  if (bytes <= size_) return;
  if (memory_) {
    device_.wait();
    ++device_.moves_;
  }
  const int64_t left = device_.allowed_bytes_ - device_.used_bytes_ + taken_bytes(size_);
  if (taken_bytes(bytes) > left) {
    fail("--gpu-memory leaves {} MiB for {}, and {} MiB are needed; raise it",
         std::max<int64_t>(left, 0) / kMebibyte, purpose_, divide_up(bytes, kMebibyte));
  }
  release();
  void* memory = nullptr;
  const cudaError_t result = cudaMalloc(&memory, bytes);
  if (result == cudaErrorMemoryAllocation) fail_memory(purpose_, bytes);
  check(result);
  memory_.reset(memory);
  size_ = bytes;
  device_.used_bytes_ += taken_bytes(bytes);
  check(cudaMemsetAsync(memory, 0, bytes, device_.stream()));
}

void Buffer::release() {
  memory_.reset();
  device_.used_bytes_ -= taken_bytes(std::exchange(size_, 0));
}

PinnedPages::~PinnedPages() {
  if (pages_.data() == nullptr) return;
  cudaStreamSynchronize(device_.stream());
  cudaStreamSynchronize(device_.copy_stream());
  cudaHostUnregister(pages_.data());
}

uint8_t* PinnedPages::allocate(int64_t bytes, ThreadPool& pool) {
  constexpr int64_t kPage = 4096;
  constexpr int64_t kTaskBytes = 8 * kMebibyte;
  if (bytes == 0) return nullptr;
  bytes = round_up(bytes, kPage);
  Pages pages(bytes, "the weights that are not on the GPU");
  pool.run(static_cast<int>(divide_up(bytes, kTaskBytes)), [&](int task, int /*worker*/) {
    for (int64_t at = task * kTaskBytes; at < std::min(bytes, (task + 1) * kTaskBytes); at += kPage)
      pages.data()[at] = {};
  });
  if (const cudaError_t result = cudaHostRegister(pages.data(), bytes, cudaHostRegisterMapped);
      result != cudaSuccess) {
    fail("cannot pin {} MiB of the host's memory for the GPU: {}; give a smaller --memory",
         divide_up(bytes, kMebibyte), cudaGetErrorString(result));
  }
  pages_ = std::move(pages);
  void* on_device = nullptr;
  check(cudaHostGetDevicePointer(&on_device, pages_.data(), 0));
  return static_cast<uint8_t*>(on_device);
}

void PinnedBuffer::reserve(int64_t bytes) {
  if (bytes <= size_) return;
  memory_.reset();
  size_ = 0;
  void* memory = nullptr;
  check(cudaMallocHost(&memory, bytes));
  memory_.reset(memory);
  size_ = bytes;
}

}  // namespace cuda
}  // namespace isotone
