// Models from the Hugging Face hub, kept in the cache that the Python tools use.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace isotone {

struct HubOptions {
  // Called as a file arrives, last with done == total. It may throw to stop; the download resumes later.
  std::function<void(std::string_view file, int64_t done, int64_t total)> on_progress;
  bool weights = true;  // false leaves out safetensors files, for jobs that need only the tokenizer
  bool latest = false;  // asks the hub for its current commit even if the cache has a whole one
  // Called with the folder once all but its safetensors files are there. It may throw to spare them.
  std::function<void(const std::string& folder)> before_weights;
};

// Whether `name` has the form owner/name or owner/name:QUANT.
bool is_hub_name(std::string_view name);

// The local folder, or for a GGUF the local file, after downloading whatever the cache lacks.
std::string fetch_from_hub(std::string_view name, const HubOptions& options);

}  // namespace isotone
