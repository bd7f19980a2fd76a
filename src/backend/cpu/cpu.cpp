#include "backend/cpu/cpu.h"

#include <utility>

#include "backend/cpu/executor.h"
#include "base/fail.h"
#include "system/cpu_features.h"

namespace isotone {
namespace {

struct NamedSet {
  std::string name;
  const cpu::KernelSet* kernels;
};

std::vector<NamedSet> usable_sets() {
  [[maybe_unused]] const CpuFeatures features = detect_cpu_features();
  std::vector<NamedSet> sets;
#if defined(__x86_64__)
  if (features.avx512_vnni) sets.push_back({"avx512-vnni", &cpu::avx512_vnni_kernels()});
  // On Intel's cores the BF16 dot product is no faster than two f32 multiply-adds, and less exact.
  if (features.avx512_bf16)
    sets.insert(features.amd ? sets.begin() : sets.end(), {"avx512-bf16", &cpu::avx512_bf16_kernels()});
  if (features.amx) sets.insert(sets.begin(), {"amx", &cpu::amx_kernels()});
  if (features.avx2_vnni) sets.push_back({"avx2-vnni", &cpu::avx2_vnni_kernels()});
  if (features.avx2) sets.push_back({"avx2", &cpu::avx2_kernels()});
#elif defined(__aarch64__)
  if (features.neon_dot) sets.push_back({"neon", &cpu::neon_kernels()});
#endif
  sets.push_back({"portable", &cpu::portable_kernels()});
  return sets;
}

}  // namespace

std::vector<std::string> usable_cpu_kernel_sets() {
  std::vector<std::string> names;
  for (NamedSet& set : usable_sets()) names.push_back(std::move(set.name));
  return names;
}

std::vector<std::string> known_cpu_kernel_sets() {
  return {"amx", "avx512-bf16", "avx512-vnni", "avx2-vnni", "avx2", "neon", "portable"};
}

cpu::KernelSet cpu::with_products(KernelSet base, FindProduct product, FindProduct row_product) {
  base.product = product;
  base.row_product = row_product != nullptr ? row_product : product;
  return base;
}

const cpu::KernelSet& cpu::find_kernel_set(const std::string& name) {
  std::string names;
  for (const NamedSet& set : usable_sets()) {
    if (name == set.name) return *set.kernels;
    names += (names.empty() ? "" : ", ") + set.name;
  }
  fail("this processor cannot run the kernel set {}; it can run {}", name, names);
}

std::unique_ptr<Executor> make_cpu_executor(Program program, const ExecutorOptions& options) {
  ExecutorOptions chosen = options;
  if (chosen.kernel_set.empty()) chosen.kernel_set = usable_sets().front().name;
  return cpu::make_executor(std::move(program), chosen, cpu::find_kernel_set(chosen.kernel_set));
}

}  // namespace isotone
