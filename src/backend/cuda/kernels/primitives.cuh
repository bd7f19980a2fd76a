// Asynchronous copies, barriers and launch overlap: all that differs between the kernel sets, but for
// the tensor-core instructions.
#pragma once

#include <cuda_fp16.h>

#include <cstdint>

namespace isotone::cuda {
namespace {

constexpr bool kHopper = ISOTONE_HOPPER;
constexpr unsigned kAllLanes = 0xffffffff;

__device__ inline int lane_index() { return threadIdx.x % 32; }
// Tells the compiler that the whole warp has this value.
__device__ inline int uniform(int value) { return __shfl_sync(kAllLanes, value, 0); }
__device__ inline int warp_index() { return uniform(threadIdx.x / 32); }

__device__ inline uint32_t shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

template <class To, class From>
__device__ inline To bits_as(From from) {
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

__device__ inline uint32_t narrow_pair(float low, float high) {
  return bits_as<uint32_t>(__floats2half2_rn(low, high));
}

// On Hopper a kernel starts while those before it still run. Until await_inputs() returns, it may
// read only what no kernel of this step writes, and may write only shared memory.
__device__ inline void let_next_kernel_start() {
  if constexpr (kHopper) asm volatile("griddepcontrol.launch_dependents;");
}

__device__ inline void await_inputs() {
  if constexpr (kHopper) asm volatile("griddepcontrol.wait;" ::: "memory");
}

// Every kernel of a step starts with this, and returns if an earlier step has met a stop token.
__device__ inline bool begin_kernel(const int32_t* halted) {
  let_next_kernel_start();
  return halted == nullptr || *halted == 0;
}

__device__ inline void prefetch_line(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// In a block of 384 threads, the last 128 hand most of their registers to the others.
__device__ inline void give_up_registers() {
  if constexpr (kHopper) asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
}

__device__ inline void take_registers() {
  if constexpr (kHopper) asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
}

// Barriers are 8 bytes of shared memory.
__device__ inline void init_barrier(uint32_t barrier, int arrivals) {
  asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
  if constexpr (kHopper) asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

__device__ inline void await_barrier(uint32_t barrier, uint32_t parity) {
#if ISOTONE_HOPPER
  asm volatile(
      "{.reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra again;}" ::"r"(barrier),
      "r"(parity)
      : "memory");
#else
  asm volatile(
      "{.reg .pred p; again: mbarrier.test_wait.parity.shared.b64 p, [%0], %1; @!p bra again;}" ::"r"(
          barrier),
      "r"(parity)
      : "memory");
#endif
}

constexpr int kCopyArrivals = kHopper ? 1 : 32;

// The whole warp starts a copy to shared memory, which completes a phase of `barrier`. Bytes that are
// read once are the first to leave the L2 cache.
__device__ inline void start_copy(uint32_t to, const void* from, int bytes, uint32_t barrier,
                                  bool read_once) {
  if constexpr (kHopper) {
    // As createpolicy encodes them.
    constexpr uint64_t kEvictFirst = 0x12f0000000000000;
    constexpr uint64_t kEvictNormal = 0x1000000000000000;
    if (lane_index() != 0) return;
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [%0], [%1], %2, "
        "[%3], %4;" ::"r"(to),
        "l"(from), "r"(bytes), "r"(barrier), "l"(read_once ? kEvictFirst : kEvictNormal)
        : "memory");
  } else {
    for (int i = lane_index() * 16; i < bytes; i += 32 * 16) {
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to + i),
                   "l"(static_cast<const char*>(from) + i)
                   : "memory");
    }
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(barrier) : "memory");
  }
}

// A warp that only copies calls this before it ends.
__device__ inline void finish_copies() {
  if constexpr (!kHopper) asm volatile("cp.async.wait_all;" ::: "memory");
}

// One warp's place in a ring of shared-memory slots, each with a "full" and an "empty" barrier.
// A slot that lanes read for themselves is released by every lane, and one that only Hopper's tensor
// cores read by the first lane of each warp.
template <bool kLanesRead>
struct Ring {
  uint32_t barriers;
  int slots;
  int slot = 0;
  uint32_t parity = 0;

  // Call from every thread, then synchronise the block.
  __device__ void init(int reading_warps, int copies_per_slot = 1) const {
    if (threadIdx.x >= slots) return;
    init_barrier(barriers + threadIdx.x * 16, copies_per_slot * kCopyArrivals);
    init_barrier(barriers + threadIdx.x * 16 + 8, reading_warps * (kLanesRead ? 32 : 1));
  }
  __device__ uint32_t full() const { return barriers + slot * 16; }
  __device__ uint32_t empty() const { return full() + 8; }
  __device__ void await_full() const { await_barrier(full(), parity); }
  __device__ void await_empty() const { await_barrier(empty(), parity ^ 1); }
  __device__ void advance() {
    if (++slot < slots) return;
    slot = 0;
    parity ^= 1;
  }
  __device__ static void arrive(uint32_t barrier) {
    if (kLanesRead || lane_index() == 0)
      asm volatile("{.reg .b64 s; mbarrier.arrive.shared.b64 s, [%0];}" ::"r"(barrier) : "memory");
    __syncwarp();
  }
  __device__ void release() {
    arrive(empty());
    advance();
  }
  __device__ void fill(uint32_t first_slot, int slot_bytes, const void* from, int bytes, bool read_once) {
    await_empty();
    start_copy(first_slot + slot * slot_bytes, from, bytes, full(), read_once);
    __syncwarp();
    advance();
  }
};

// The block's dynamic shared memory, from a multiple of 1,024 bytes, as swizzled tiles need.
__device__ inline uint8_t* aligned_shared_memory() {
  extern __shared__ __align__(1024) uint8_t memory[];
  return memory;
}

template <int kLanes = 32>
__device__ inline float lane_sum(float x) {
#pragma unroll
  for (int step = kLanes / 2; step > 0; step /= 2) x += __shfl_xor_sync(kAllLanes, x, step);
  return x;
}

template <int kLanes = 32>
__device__ inline float lane_max(float x) {
#pragma unroll
  for (int step = kLanes / 2; step > 0; step /= 2) x = fmaxf(x, __shfl_xor_sync(kAllLanes, x, step));
  return x;
}

__device__ inline float power_of_two(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

}  // namespace
}  // namespace isotone::cuda
