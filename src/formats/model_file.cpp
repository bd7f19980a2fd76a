#include "formats/model_file.h"

#include <algorithm>
#include <filesystem>

#include "base/fail.h"
#include "system/mapped_file.h"

namespace isotone {

namespace fs = std::filesystem;

bool file_exists(const std::string& path) {
  std::error_code error;
  return fs::exists(fs::symlink_status(path, error));
}

bool is_safe_path(std::string_view path) {
  if (std::any_of(path.begin(), path.end(),
                  [](unsigned char c) { return c < ' ' || c == 0x7F || c == '\\'; })) {
    return false;
  }
  const std::string enclosed = fmt::format("/{}/", path);
  const auto has = [&](std::string_view part) { return enclosed.find(part) != std::string::npos; };
  return !has("//") && !has("/./") && !has("/../");
}

std::vector<std::string> list_files(const std::string& folder, std::string_view suffix) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); entry != fs::directory_iterator();
       entry.increment(error)) {
    std::string name = entry->path().filename();
    if (name.ends_with(suffix) && !name.starts_with('.')) names.push_back(std::move(name));
  }
  std::sort(names.begin(), names.end());
  return names;
}

std::shared_ptr<const MappedFile> open_model_file(const std::string& path) {
  auto file = std::make_shared<const MappedFile>(path);
  const std::string_view text = file->text();
  if (text.empty()) fail("{}: the file is empty; download it again", path);
  if (text.starts_with("version https://git-lfs")) {
    fail("{}: this is a Git LFS pointer, not the file itself; run `git lfs pull` in its folder", path);
  }
  if (text.starts_with("<!DOCTYPE") || text.starts_with("<!doctype") || text.starts_with("<html")) {
    fail("{}: this is a web page, not the file itself; download it again from the direct link", path);
  }
  return file;
}

}  // namespace isotone
