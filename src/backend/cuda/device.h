// The GPU, its streams, and owners of what the CUDA runtime hands out.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "backend/cuda/kernels/kernel_set.h"
#include "system/pages.h"

namespace isotone {
class ThreadPool;
}

namespace isotone::cuda {

void check(cudaError_t result);

int64_t free_bytes();

// Names `purpose`, and the sizes needed and free.
[[noreturn]] void fail_memory(std::string_view purpose, int64_t needed);

template <auto kRelease>
struct Releaser {
  template <class Handle>
  void operator()(Handle handle) const {
    kRelease(handle);
  }
};

template <class Handle, auto kRelease>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Releaser<kRelease>>;

using Event = Owned<cudaEvent_t, cudaEventDestroy>;

Event make_event(unsigned flags = cudaEventDisableTiming);

struct LaunchShape {
  dim3 grid;
  dim3 block;
  int shared_bytes = 0;
};

class Device {
 public:
  // While it lives, no kernel that is launched starts before the one ahead has ended.
  class InTurn {
   public:
    explicit InTurn(Device& device) : device_(device), overlap_(std::exchange(device.overlap_, false)) {}
    ~InTurn() { device_.overlap_ = overlap_; }
    InTurn(const InTurn&) = delete;
    InTurn& operator=(const InTurn&) = delete;

   private:
    Device& device_;
    bool overlap_;
  };

  // `kernel_set` is empty for the fastest. `memory_limit` is as in GpuOptions, less what graphs may take.
  explicit Device(const std::string& kernel_set, int64_t memory_limit = 0);

  const KernelSet& kernels() const { return *kernels_; }
  // Makes kernels() another set that the GPU can run or, if `name` is empty, the device's own again.
  void use_kernels(const std::string& name);
  cudaStream_t stream() const { return stream_.get(); }
  // For weights on their way to the card.
  cudaStream_t copy_stream() const { return copy_stream_.get(); }
  // For both streams.
  void wait() const;
  int multiprocessors() const { return multiprocessors_; }
  // The dynamic shared memory that each of `blocks` blocks on one multiprocessor can have.
  int shared_bytes(int blocks) const;

  int64_t used_bytes() const { return used_bytes_; }
  int64_t launches() const { return launches_; }
  // How often a buffer has changed its address.
  int64_t moves() const { return moves_; }

  // Kernels launched from now on do nothing while `*halted` is set. They may start before the one
  // ahead has ended if `overlap` is true.
  void set_launch_mode(bool overlap, const int32_t* halted);

  template <class Arguments>
  void launch(Kernel<Arguments> kernel, const LaunchShape& shape, Arguments arguments) {
    launch(reinterpret_cast<const void*>(kernel.function), shape, &arguments);
  }

 private:
  friend class Buffer;

  void launch(const void* function, const LaunchShape& shape, void* arguments);

  std::vector<KernelSet> sets_;  // its own first
  const KernelSet* kernels_ = nullptr;
  Owned<cudaStream_t, cudaStreamDestroy> stream_, copy_stream_;
  int multiprocessors_ = 0;
  int multiprocessor_shared_bytes_ = 0;
  int64_t used_bytes_ = 0;
  int64_t allowed_bytes_ = 0;  // for buffers
  int64_t launches_ = 0;
  int64_t moves_ = 0;
  bool overlap_ = false;
  const int32_t* halted_ = nullptr;
  std::vector<const void*> prepared_;  // kernels whose attributes are set
};

// GPU memory that grows as it is needed.
class Buffer {
 public:
  // `purpose` is a literal, for the error when memory runs out.
  Buffer(Device& device, std::string_view purpose) : device_(device), purpose_(purpose) {}
  ~Buffer() { release(); }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  // If it has fewer bytes, waits for the GPU and moves to new memory, filled with zeros.
  void reserve(int64_t bytes);
  // Nothing that is queued may use it.
  void release();

  template <class T = std::byte>
  T* data() const {
    return static_cast<T*>(memory_.get());
  }

 private:
  Device& device_;
  std::string_view purpose_;
  Owned<void*, cudaFree> memory_;
  int64_t size_ = 0;
};

// Pinned host memory, which the GPU can address too, and which only grows.
class PinnedBuffer {
 public:
  // The contents are lost if it has fewer bytes.
  void reserve(int64_t bytes);

  template <class T = std::byte>
  T* data() const {
    return static_cast<T*>(memory_.get());
  }

 private:
  Owned<void*, cudaFreeHost> memory_;
  int64_t size_ = 0;
};

// Pinned memory for weights. Huge pages, claimed in parallel, are pinned far sooner than the driver's own.
class PinnedPages {
 public:
  explicit PinnedPages(Device& device) : device_(device) {}
  ~PinnedPages();
  PinnedPages(const PinnedPages&) = delete;
  PinnedPages& operator=(const PinnedPages&) = delete;

  // Once. Gives the address at which the GPU finds them, or null for no bytes.
  uint8_t* allocate(int64_t bytes, ThreadPool& pool);

 private:
  Device& device_;
  Pages pages_;
};

}  // namespace isotone::cuda
