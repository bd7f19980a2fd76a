// Measures the two limits of inference on this CPU, and prints them as JSON: read bandwidth, which
// bounds decode, and the multiply-add rate of each instruction set, which bounds prefill.
//
//   ceilings THREADS
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <fstream>
#include <string>
#include <vector>

#include "base/thread_pool.h"
#include "system/pages.h"

namespace isotone {
namespace {

// Other work on the machine only ever slows a run, so the fastest is the truest.
template <class Task>
double least_seconds(ThreadPool& pool, int tasks, const Task& task) {
  std::chrono::duration<double> least = std::chrono::hours(1);
  for (int run = 0; run < 5; ++run) {
    const auto start = std::chrono::steady_clock::now();
    pool.run(tasks, [&](int index, int /*worker*/) { task(index); });
    least = std::min<std::chrono::duration<double>>(least, std::chrono::steady_clock::now() - start);
  }
  return least.count();
}

// One load brings in a whole cache line. The streams start at odd multiples of a line apart, so
// that they do not compete for one cache set.
template <int kStreams>
double read_bytes_per_second(ThreadPool& pool, const Pages& memory) {
  constexpr size_t kLine = 64;
  const int tasks = 4 * pool.size();
  const size_t stream_bytes = (memory.size() / tasks / kStreams / 4096 - 1) * 4096 + 3 * kLine;
  const double seconds = least_seconds(pool, tasks, [&](int task) {
    const volatile std::byte* start = memory.data() + task * kStreams * stream_bytes;
    for (size_t at = 0; at < stream_bytes; at += kLine) {
#pragma GCC unroll 16
      for (int stream = 0; stream < kStreams; ++stream) {
        [[maybe_unused]] const std::byte loaded = start[stream * stream_bytes + at];
      }
    }
  });
  return static_cast<double>(tasks * kStreams * stream_bytes) / seconds;
}

double read_bytes_per_second(ThreadPool& pool) {
  // Far more than any cache holds.
  const Pages memory(size_t{2} << 30, "the bandwidth test");
  const size_t share = memory.size() / pool.size();
  pool.run(pool.size(),
           [&](int task, int /*worker*/) { std::memset(memory.data() + task * share, 1, share); });
  return std::max({read_bytes_per_second<1>(pool, memory), read_bytes_per_second<4>(pool, memory),
                   read_bytes_per_second<8>(pool, memory), read_bytes_per_second<16>(pool, memory)});
}

// Each loop runs one instruction on this many independent sums, enough to hide its latency. Being
// assembly, the loops need no compiler flags and cannot be optimised away.
constexpr int kSums = 14;
constexpr int64_t kSteps = 1'000'000;
#define FOR_EACH_SUM(instruction) ".irp sum,0,1,2,3,4,5,6,7,8,9,10,11,12,13\n" instruction "\n.endr\n"

struct Loop {
  const char* set;
  const char* type;
  int multiply_adds;  // in one instruction
  bool supported;
  void (*run)();
};

#if defined(__x86_64__)

#define LOOP(instruction)                                                                                \
  [] {                                                                                                   \
    int64_t steps = kSteps;                                                                              \
    asm volatile("vzeroall\n1:\n" FOR_EACH_SUM(instruction) "dec %0\njnz 1b\nvzeroupper"                 \
                 : "+r"(steps)                                                                           \
                 :                                                                                       \
                 : "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", \
                   "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");                                \
  }

std::vector<Loop> loops() {
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  const bool avx512 = __builtin_cpu_supports("avx512f");
  const bool bf16 = __builtin_cpu_supports("avx512bf16");
  const bool vnni = __builtin_cpu_supports("avx512vnni");
  return {
      {"avx2", "f32", 8, avx2, LOOP("vfmadd231ps %%ymm15, %%ymm15, %%ymm\\sum")},
      {"avx2", "int8", 32, avx2,
       LOOP("vpmaddubsw %%ymm15, %%ymm15, %%ymm14\nvpaddw %%ymm14, %%ymm\\sum, %%ymm\\sum")},
      {"avx512", "f32", 16, avx512, LOOP("vfmadd231ps %%zmm15, %%zmm15, %%zmm\\sum")},
      {"avx512", "bf16", 32, bf16, LOOP("vdpbf16ps %%zmm15, %%zmm15, %%zmm\\sum")},
      {"avx512", "int8", 64, vnni, LOOP("vpdpbusd %%zmm15, %%zmm15, %%zmm\\sum")},
  };
}

#elif defined(__aarch64__)

#define LOOP(instruction)                                                                                 \
  [] {                                                                                                    \
    int64_t steps = kSteps;                                                                               \
    asm volatile(".arch armv8.2-a+dotprod\nmovi v15.4s, 0\n" FOR_EACH_SUM(                                \
                     "movi v\\sum\\().4s, 0") "1:\n" FOR_EACH_SUM(instruction) "subs %0, %0, 1\nb.ne 1b"  \
                 : "+r"(steps)                                                                            \
                 :                                                                                        \
                 : "cc", "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "v8", "v9", "v10", "v11", "v12", \
                   "v13", "v15");                                                                         \
  }

std::vector<Loop> loops() {
  std::ifstream features("/proc/cpuinfo");
  bool dot_product = false;
  for (std::string word; features >> word;) dot_product = dot_product || word == "asimddp";
  return {
      {"neon", "f32", 4, true, LOOP("fmla v\\sum\\().4s, v15.4s, v15.4s")},
      {"neon", "int8", 16, dot_product, LOOP("sdot v\\sum\\().4s, v15.16b, v15.16b")},
  };
}

#else

std::vector<Loop> loops() { return {}; }

#endif

void report(int threads) {
  ThreadPool pool(threads);
  fmt::print("{{\"read_bytes_per_second\": {:.4g}, \"operations_per_second\": {{",
             read_bytes_per_second(pool));
  const char* separator = "";
  for (const Loop& loop : loops()) {
    if (!loop.supported) continue;
    const int tasks = 8 * threads;
    const double seconds = least_seconds(pool, tasks, [&](int /*task*/) { loop.run(); });
    const double operations = 2.0 * loop.multiply_adds * kSums * kSteps * tasks;
    fmt::print("{}\"{} {}\": {:.4g}", separator, loop.set, loop.type, operations / seconds);
    separator = ", ";
  }
  fmt::print("}}}}\n");
}

}  // namespace
}  // namespace isotone

int main(int argc, char** argv) {
  const long threads = argc == 2 ? std::strtol(argv[1], nullptr, 10) : 0;
  if (threads < 1 || threads > 1024) {
    fmt::print(stderr, "usage: ceilings THREADS, from 1 to 1024\n");
    return 2;
  }
  try {
    isotone::report(static_cast<int>(threads));
  } catch (const std::exception& error) {
    fmt::print(stderr, "ceilings: {}\n", error.what());
    return 1;
  }
}
