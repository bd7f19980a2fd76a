// A machine, as far as memory and speed depend on it. Rates are bytes or operations a second, as achieved.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace isotone {

// Bytes a second, where a disk's speed is neither given nor measured.
constexpr double kUsualDisk = 2e9;

struct Hardware {
  struct Gpu {
    int64_t memory = 0;
    int multiprocessors = 0;
    double bandwidth = 0;
    double operations = 0;  // in f16
    double bus = 0;         // from the host's pinned memory
  };
  std::string name;
  int64_t memory = 0;
  int cores = 0;
  double bandwidth = 0;
  double operations = 0;  // in int8
  double disk = 0;
  std::optional<Gpu> gpu;
};

// A built-in machine, or else a JSON profile. Throws, naming the field at fault.
Hardware read_hardware(const std::string& name);

// The built-in machine whose card has this name, as the driver gives it.
std::optional<Hardware> hardware_with_card(const std::string& card);

}  // namespace isotone
