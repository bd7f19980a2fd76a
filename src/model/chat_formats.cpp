#include "model/chat_formats.h"

#include <fmt/format.h>

#include "model/family.h"

namespace isotone {
namespace {

std::string text_of(const Field& field) { return field ? std::string(field.text()) : ""; }

std::vector<std::string> texts_of(const Field& field) {
  std::vector<std::string> texts;
  for (const Field& item : field.items()) texts.emplace_back(item.text());
  return texts;
}

Notation read_notation(const Field& field) {
  if (!field) return Notation::json;
  if (field.text() == "tags") return Notation::tags;
  if (field.text() == "python") return Notation::python;
  if (field.text() == "braces") return Notation::braces;
  field.expected("tags, python or braces");
}

CallStyle read_call_style(const Field& style) {
  const Field list = style["list"];
  const Field tags = style["tags"];
  return {
      .name = text_of(style["name"]),
      .marks = texts_of(style["marks"]),
      .system_field = text_of(style["system_field"]),
      .lead = text_of(style["lead"]),
      .open = text_of(style["open"]),
      .other_opens = texts_of(style["other_opens"]),
      .list = {text_of(list["begin"]), text_of(list["separator"]), text_of(list["end"])},
      .heads = texts_of(style["heads"]),
      .tails = style["tails"] ? texts_of(style["tails"]) : std::vector<std::string>(1),
      .notation = read_notation(style["notation"]),
      .tags = {text_of(tags["open"]), text_of(tags["assign"]), text_of(tags["close"]), text_of(tags["end"])},
      .quote = text_of(style["quote"]),
      .id_length = style["id_length"] ? static_cast<int>(style["id_length"].integer(1, 64)) : 0,
      .single = style["single"] && style["single"].boolean()};
}

ReasoningStyle read_reasoning_style(const Field& style) {
  return {.name = text_of(style["name"]),
          .marks = texts_of(style["marks"]),
          .open = text_of(style["open"]),
          .close = text_of(style["close"]),
          .after = text_of(style["after"]),
          .empty = text_of(style["empty"]),
          .answer = text_of(style["answer"]),
          .ignored = texts_of(style["ignored"]),
          .repeats = style["repeats"] && style["repeats"].boolean()};
}

}  // namespace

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

ReplyStyles read_reply_styles() {
  const Field file = family_file("formats/replies");
  const Field generic = file["generic"];
  ReplyStyles styles{.reasoning_switches = texts_of(file["reasoning_switches"]),
                     .generic = {.before_tools = text_of(generic["before_tools"]),
                                 .after_tools = text_of(generic["after_tools"]),
                                 .before_result = text_of(generic["before_result"]),
                                 .after_result = text_of(generic["after_result"])}};
  for (const Field& style : file["calls"].items()) {
    if (style["name"].text() == generic["calls"].text()) styles.generic.calls = styles.calls.size();
    styles.calls.push_back(read_call_style(style));
  }
  for (const Field& style : file["reasoning"].items())
    styles.reasoning.push_back(read_reasoning_style(style));
  return styles;
}

}  // namespace isotone
