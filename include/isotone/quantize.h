// Writing a model as a GGUF file. Every failure throws isotone::Error.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#pragma GCC visibility push(default)
namespace isotone {

struct QuantizeOptions {
  std::string type = "Q4_K_M";  // or BF16, Q8_0, Q4_0, Q5_K_M, Q6_K, ..., in either case
  int threads = 0;              // 0 for every core
  bool overwrite = false;
  std::function<void(std::string_view message)> on_warning;  // of what the file cannot record
  std::function<void(std::string_view file, int64_t done, int64_t total)> on_download;
  // Called several times a second, with bytes. It may throw to stop.
  std::function<void(int64_t done, int64_t total)> on_progress;
};

// `name` is as for Model. The file appears whole or not at all, and is the same for any number of threads.
// Gives its size.
int64_t quantize(const std::string& name, const std::string& path, const QuantizeOptions& options = {});

}  // namespace isotone
#pragma GCC visibility pop
