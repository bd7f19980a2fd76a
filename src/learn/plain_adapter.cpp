#include "learn/plain_adapter.h"

#include <filesystem>
#include <utility>

#include "base/fail.h"
#include "system/private_files.h"
#include "system/temporary_folder.h"

namespace isotone::learn {
namespace {

namespace fs = std::filesystem;

bool is_file(const std::string& path) {
  std::error_code absent;
  return fs::is_regular_file(path, absent);
}

}  // namespace

PlainAdapter::PlainAdapter(std::string folder, std::vector<std::string> files, std::string name)
    : folder_(std::move(folder)), files_(std::move(files)), name_(std::move(name)) {}

std::optional<PlainAdapter> PlainAdapter::find(const std::string& store, const std::string& name) {
  const std::string path = store + "/" + name;
  if (is_file(path + "/adapter_config.json"))
    return PlainAdapter(path, {"adapter_config.json", "adapter_model.safetensors"}, name);
  if (is_file(path + ".gguf")) return PlainAdapter(store, {name + ".gguf"}, name);
  return std::nullopt;
}

std::string PlainAdapter::signature() const {
  std::string text;
  for (const std::string& file : files_) {
    const FileStatus status = file_status(folder_ + "/" + file).value_or(FileStatus());
    text += fmt::format("{} {} {} {} ", status.inode, status.bytes, status.modified, status.changed);
  }
  return text;
}

// It is read from a copy, because a mapped file that `cp` cuts short would end the process.
Adapter PlainAdapter::read() const {
  const std::string before = signature();
  const TemporaryFolder copy;
  for (const std::string& file : files_) {
    std::error_code error;
    if (is_file(folder_ + "/" + file)) fs::copy_file(folder_ + "/" + file, copy.path() + "/" + file, error);
    if (error) fail("{}: cannot copy {} to a temporary folder: {}", name_, file, error.message());
  }
  if (signature() != before) fail("{}: the adapter is being replaced; try again shortly", name_);
  const bool single = files_.size() == 1;
  try {
    const Adapter adapter(single ? copy.path() + "/" + files_[0] : copy.path());
    return {adapter.config(), adapter.tensors(), name_};
  } catch (const Error& error) {
    const std::string hidden = single ? copy.path() + "/" : copy.path();
    std::string message = error.what();
    for (size_t at = 0; (at = message.find(hidden)) != std::string::npos;)
      message.replace(at, hidden.size(), single ? "" : name_);
    throw Error(message);
  }
}

}  // namespace isotone::learn
