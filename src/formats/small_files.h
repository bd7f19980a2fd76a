// The files beside a Hugging Face model's weights, whether they are in a folder or in memory.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "formats/checkpoint.h"

namespace isotone {

// Names are relative to the folder.
class SmallFiles {
 public:
  struct Text {
    std::string_view bytes;
    std::shared_ptr<const MappedFile> file;  // keeps them
  };

  explicit SmallFiles(const Checkpoint& checkpoint) : checkpoint_(checkpoint) {}

  // For messages.
  std::string path(const std::string& name) const;
  bool has(const std::string& name) const;
  // Sorted, and without `folder`.
  std::vector<std::string> list(const std::string& folder, std::string_view suffix) const;
  Text text(const std::string& name) const;
  // Not set when there is no such file.
  Field json(const std::string& name) const;

 private:
  const Checkpoint& checkpoint_;
};

}  // namespace isotone
