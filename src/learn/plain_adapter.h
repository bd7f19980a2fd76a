// An adapter that was put in the store by hand: a PEFT folder NAME, or a file NAME.gguf.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "isotone/adapter.h"

namespace isotone::learn {

class PlainAdapter {
 public:
  static std::optional<PlainAdapter> find(const std::string& store, const std::string& name);

  // Changes whenever one of its files does.
  std::string signature() const;
  // Safe while the files are being overwritten, though it may then throw. Errors call it by its name.
  Adapter read() const;

 private:
  PlainAdapter(std::string folder, std::vector<std::string> files, std::string name);

  std::string folder_;
  std::vector<std::string> files_;
  std::string name_;
};

}  // namespace isotone::learn
