#include "engine/plan/hardware.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <initializer_list>
#include <vector>

#include "base/fail.h"
#include "base/lowercase.h"
#include "config/byte_size.h"
#include "formats/json_fields.h"
#include "system/streams.h"

namespace isotone {
namespace {

constexpr int64_t kGibibyte = int64_t{1} << 30;
constexpr double kGiga = 1e9;
constexpr size_t kMaxProfileBytes = 1 << 20;
constexpr int64_t kMostMemory = int64_t{1} << 50;

// The first two were measured. The GH200's figures are nine tenths of its data sheet's, or the H100's.
std::vector<Hardware> built_in() {
  const auto machine = [](const char* name, int64_t memory, int cores, double bandwidth, double operations,
                          const Hardware::Gpu& gpu) {
    return Hardware{name, memory * kGibibyte, cores, bandwidth * kGiga, operations * kGiga, kUsualDisk, gpu};
  };
  return {
      machine("h100", 128, 16, 124, 6660, {79 * kGibibyte, 132, 3070 * kGiga, 800e3 * kGiga, 41 * kGiga}),
      machine("h200", 128, 16, 124, 6660, {139 * kGibibyte, 132, 4300 * kGiga, 790e3 * kGiga, 41 * kGiga}),
      machine("gh200", 447, 72, 450, 25000, {94 * kGibibyte, 132, 3600 * kGiga, 800e3 * kGiga, 400 * kGiga})};
}

void check_keys(const Field& object, std::initializer_list<std::string_view> known) {
  if (!object.is_object()) object.reject(fmt::format("an object with {} is needed", fmt::join(known, ", ")));
  for (const auto& [key, member] : object.members()) {
    if (std::find(known.begin(), known.end(), key) == known.end())
      member.reject(fmt::format("only these are known here: {}", fmt::join(known, ", ")));
  }
}

int64_t read_size(const Field& field) {
  if (field.is_number()) return field.integer(1, kMostMemory);
  const std::optional<int64_t> bytes = field.is_text() ? parse_byte_size(field.text()) : std::nullopt;
  if (!bytes || *bytes <= 0 || *bytes > kMostMemory) field.reject("a size such as \"16G\" is needed");
  return *bytes;
}

double read_rate(const Field& field) {
  constexpr double kLeast = 1e-6;
  constexpr double kMost = 1e12;
  if (!field.is_number() || field.number() < kLeast || field.number() > kMost)
    field.reject("a number above zero is needed");
  return field.number() * kGiga;
}

int read_count(const Field& field) {
  constexpr int kMost = 1024;
  if (!field.is_number()) field.reject("a whole number is needed");
  return static_cast<int>(field.integer(1, kMost));
}

Hardware read_profile(const std::string& path) {
  const Field root = parse_json_fields(read_saved_text(path, kMaxProfileBytes), path).as_setting();
  check_keys(root, {"version", "name", "memory", "cores", "readGBps", "int8Gops", "diskGBps", "gpu"});
  if (root["version"] && read_count(root["version"]) != 1)
    root["version"].reject("this program reads version 1");
  Hardware hardware{.name = root["name"] ? printable(root["name"].text()) : path,
                    .memory = read_size(root["memory"]),
                    .cores = read_count(root["cores"]),
                    .bandwidth = read_rate(root["readGBps"]),
                    .operations = read_rate(root["int8Gops"]),
                    .disk = root["diskGBps"] ? read_rate(root["diskGBps"]) : kUsualDisk};
  if (const Field gpu = root["gpu"]) {
    check_keys(gpu, {"memory", "multiprocessors", "readGBps", "f16Gops", "busGBps"});
    hardware.gpu = {.memory = read_size(gpu["memory"]),
                    .multiprocessors = read_count(gpu["multiprocessors"]),
                    .bandwidth = read_rate(gpu["readGBps"]),
                    .operations = read_rate(gpu["f16Gops"]),
                    .bus = read_rate(gpu["busGBps"])};
  }
  return hardware;
}

}  // namespace

Hardware read_hardware(const std::string& name) {
  for (const Hardware& hardware : built_in()) {
    if (hardware.name == lowercase(name)) return hardware;
  }
  std::error_code absent;
  if (name != "-" && !std::filesystem::exists(name, absent))
    fail_usage("--hardware: {} is neither a file nor one of h100, h200 and gh200", name);
  return read_profile(name);
}

std::optional<Hardware> hardware_with_card(const std::string& card) {
  // These have the same chip with slower memory, or fewer multiprocessors.
  const std::string name = lowercase(card) + " ";
  if (name.find("pcie") != std::string::npos || name.find("mig") != std::string::npos) return std::nullopt;
  for (const Hardware& hardware : built_in()) {
    if (name.find(" " + hardware.name + " ") != std::string::npos) return hardware;
  }
  return std::nullopt;
}

}  // namespace isotone
