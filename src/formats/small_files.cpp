#include "formats/small_files.h"

#include <filesystem>

#include "formats/json_fields.h"
#include "formats/model_file.h"
#include "system/mapped_file.h"

namespace isotone {

std::string SmallFiles::path(const std::string& name) const {
  return checkpoint_.files ? name : (std::filesystem::path(checkpoint_.path) / name).string();
}

bool SmallFiles::has(const std::string& name) const {
  return checkpoint_.files ? checkpoint_.files->contains(name) : file_exists(path(name));
}

std::vector<std::string> SmallFiles::list(const std::string& folder, std::string_view suffix) const {
  if (!checkpoint_.files) return list_files(path(folder), suffix);
  std::vector<std::string> names;
  for (const auto& [name, text] : *checkpoint_.files) {
    if (name.starts_with(folder + '/') && name.ends_with(suffix))
      names.push_back(name.substr(folder.size() + 1));
  }
  return names;
}

SmallFiles::Text SmallFiles::text(const std::string& name) const {
  if (checkpoint_.files) return {checkpoint_.files->at(name)};
  const std::shared_ptr<const MappedFile> file = open_model_file(path(name));
  return {file->text(), file};
}

Field SmallFiles::json(const std::string& name) const {
  if (!checkpoint_.files) return read_json_fields(path(name));
  return has(name) ? parse_json_fields(text(name).bytes, name) : Field();
}

}  // namespace isotone
