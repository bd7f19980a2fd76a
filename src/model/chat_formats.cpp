#include "model/chat_formats.h"

#include "base/fail.h"
#include "model/family.h"

namespace isotone {

std::string built_in_chat_template(const Field& type) {
  const Field file = family_file("formats/chat");
  std::string names;
  for (const auto& [name, lines] : file["templates"].members()) {
    names += fmt::format("{}{}", names.empty() ? "" : ", ", name);
    if (name != type.text()) continue;
    std::string text(file["preamble"].text());
    for (const Field& line : lines.items()) text += line.text();
    return text;
  }
  type.expected("one of " + names);
}

}  // namespace isotone
