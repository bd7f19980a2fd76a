#include "system/resources.h"

#include <fmt/core.h>
#include <malloc.h>
#include <sched.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "base/arithmetic.h"

namespace isotone {
namespace {

// The rest of the first line that holds `marker`; empty if there is none.
std::string text_after(const std::string& path, std::string_view marker = "") {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (const size_t at = line.find(marker); at != std::string::npos) return line.substr(at + marker.size());
  }
  return {};
}

int64_t leading_number(const std::string& text) { return std::strtoll(text.c_str(), nullptr, 10); }

int64_t cores_in_mask() {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) != 0) return std::thread::hardware_concurrency();
  std::set<std::string> cores;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &mask)) continue;
    const std::string siblings =
        text_after(fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu));
    cores.insert(siblings.empty() ? std::to_string(cpu) : siblings);
  }
  return static_cast<int64_t>(cores.size());
}

// The number on the line that starts with `name`; 0 if there is none.
int64_t named_number(const std::string& path, std::string_view name) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(name)) return leading_number(line.substr(name.size()));
  }
  return 0;
}

// The folders of the process's control group and of its ancestors, any of which may hold a limit. `marker`
// precedes the group in /proc/self/cgroup, and `mount` is where its hierarchy lies.
std::vector<std::string> control_groups(const std::string& root = "", std::string_view marker = "0::",
                                        const std::string& mount = "/sys/fs/cgroup") {
  std::vector<std::string> folders;
  for (std::string group = text_after(root + "/proc/self/cgroup", marker);; group.resize(group.rfind('/'))) {
    folders.push_back(fmt::format("{}{}{}", root, mount, group));
    if (group.find('/') == std::string::npos) return folders;
  }
}

int64_t cores_in_quota() {
  int64_t cores = std::numeric_limits<int>::max();
  const auto limit = [&](int64_t quota, int64_t period) {
    if (quota > 0 && period > 0) cores = std::min(cores, divide_up(quota, period));
  };
  // Control groups, version 1 and then version 2.
  limit(leading_number(text_after("/sys/fs/cgroup/cpu/cpu.cfs_quota_us")),
        leading_number(text_after("/sys/fs/cgroup/cpu/cpu.cfs_period_us")));
  for (const std::string& group : control_groups())
    limit(leading_number(text_after(group + "/cpu.max")),
          leading_number(text_after(group + "/cpu.max", " ")));
  return cores;
}

}  // namespace

int usable_physical_cores() {
  return static_cast<int>(std::max<int64_t>(1, std::min(cores_in_mask(), cores_in_quota())));
}

int64_t available_memory_bytes(const std::string& root) {
  constexpr int64_t kUnknown = int64_t{1} << 50;
  int64_t bytes = named_number(root + "/proc/meminfo", "MemAvailable:") * 1024;
  if (bytes == 0) bytes = kUnknown;
  // A group's usage includes its page cache, which the kernel gives back on demand.
  const auto limit = [&](const std::string& group, const char* most_file, const char* used_file,
                         const std::string& prefix) {
    const int64_t most = leading_number(text_after(group + most_file));
    if (most <= 0 || most >= kUnknown) return;
    const int64_t cached = named_number(group + "/memory.stat", prefix + "active_file ") +
                           named_number(group + "/memory.stat", prefix + "inactive_file ");
    const int64_t used = std::max<int64_t>(0, leading_number(text_after(group + used_file)) - cached);
    bytes = std::min(bytes, std::max<int64_t>(0, most - used));
  };
  for (const std::string& group : control_groups(root, ":memory:", "/sys/fs/cgroup/memory"))
    limit(group, "/memory.limit_in_bytes", "/memory.usage_in_bytes", "total_");
  for (const std::string& group : control_groups(root)) {
    limit(group, "/memory.max", "/memory.current", "");
    limit(group, "/memory.high", "/memory.current", "");
  }
  return bytes;
}

int64_t resident_bytes() { return named_number("/proc/self/status", "VmRSS:") * 1024; }

void keep_heap_small() {
#ifdef __GLIBC__
  // Otherwise each thread has a heap of its own, and freed blocks of up to 32 MiB stay in it.
  constexpr int kLargeBlock = 256 << 10;
  mallopt(M_ARENA_MAX, 2);
  mallopt(M_MMAP_THRESHOLD, kLargeBlock);
  mallopt(M_TRIM_THRESHOLD, 4 * kLargeBlock);
  malloc_trim(0);
#endif
}

// getrusage() would count the parent's peak from before exec.
int64_t peak_resident_bytes() { return leading_number(text_after("/proc/self/status", "VmHWM:")) * 1024; }

}  // namespace isotone
