#include "system/resources.h"

#include <fmt/core.h>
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

// The folders of the process's control group, in version 2, and of its ancestors. Any may hold a limit.
std::vector<std::string> control_groups() {
  std::vector<std::string> folders;
  for (std::string group = text_after("/proc/self/cgroup", "0::");; group.resize(group.rfind('/'))) {
    folders.push_back("/sys/fs/cgroup" + group);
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

int64_t available_memory_bytes() {
  int64_t bytes = leading_number(text_after("/proc/meminfo", "MemAvailable:")) * 1024;
  const auto limit = [&](const std::string& path) {
    if (const int64_t most = leading_number(text_after(path)); most > 0) bytes = std::min(bytes, most);
  };
  limit("/sys/fs/cgroup/memory/memory.limit_in_bytes");
  for (const std::string& group : control_groups()) limit(group + "/memory.max");
  return bytes;
}

// getrusage() would count the parent's peak from before exec.
int64_t peak_resident_bytes() { return leading_number(text_after("/proc/self/status", "VmHWM:")) * 1024; }

}  // namespace isotone
