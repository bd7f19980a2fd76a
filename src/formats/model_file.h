// Opens the files of a model, and recognises what failed downloads leave in their place.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace isotone {

class MappedFile;

// True for a broken link too, so that opening it reports the damage.
bool file_exists(const std::string& path);

// Whether a relative path stays inside its folder and can be shown on one line.
bool is_safe_path(std::string_view path);

// The sorted names in `folder` that end with `suffix`; none if it cannot be listed.
std::vector<std::string> list_files(const std::string& folder, std::string_view suffix);

// Throws if the file is empty, a Git LFS pointer or a web page.
std::shared_ptr<const MappedFile> open_model_file(const std::string& path);

}  // namespace isotone
