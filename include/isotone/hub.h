// The cache of downloaded models, which Hugging Face's own tools share. Every failure throws isotone::Error.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#pragma GCC visibility push(default)
namespace isotone {

struct CachedModel {
  std::string name;  // as Model takes it
  int64_t bytes = 0;
  std::string path;       // of the folder or the GGUF file
  bool complete = false;  // otherwise it cannot run until it is pulled again
};

// Downloads the latest revision of owner/name or owner/name:Q4_K_M, and gives its path. `on_download` may
// throw to stop; a later call resumes.
std::string pull_model(
    const std::string& name,
    const std::function<void(std::string_view file, int64_t done, int64_t total)>& on_download = {});
// Sorted by name.
std::vector<CachedModel> list_models();
// owner/name is the whole repository, and owner/name:Q4_K_M one GGUF. Gives the bytes that were freed.
int64_t remove_model(const std::string& name);

}  // namespace isotone
#pragma GCC visibility pop
