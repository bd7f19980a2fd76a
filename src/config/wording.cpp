#include "config/wording.h"

#include <fmt/core.h>

#include <algorithm>
#include <type_traits>

#include "base/edit_distance.h"
#include "config/config.h"

namespace isotone {
namespace {

std::string_view last_part(std::string_view key) { return key.substr(key.rfind('.') + 1); }

std::string range_of(const SettingSpec& spec) {
  if (spec.most == SettingSpec{}.most) return fmt::format("from {}", spec.least);
  return fmt::format("from {} to {}", spec.least, spec.most);
}

std::string choices_of(const SettingSpec& spec) {
  std::string text;
  const size_t last = spec.choices.rfind(' ');
  for (size_t i = 0; i < spec.choices.size(); ++i) {
    text += spec.choices[i] != ' ' ? spec.choices.substr(i, 1) : i == last ? " or " : ", ";
  }
  return text;
}

std::string key_list(std::span<const std::string_view> keys) {
  std::string text;
  for (const std::string_view key : keys) text += fmt::format("{}`{}`", text.empty() ? "" : ", ", key);
  return text;
}

}  // namespace

std::string allowed_values(const SettingSpec& spec) {
  return std::visit(
      [&]<class T>(T Settings::*) -> std::string {
        if (std::is_same_v<T, bool> || std::is_same_v<T, std::optional<bool>>) return "true or false";
        if (std::is_same_v<T, std::string>) return spec.choices.empty() ? "a name" : choices_of(spec);
        if (std::is_same_v<T, std::vector<std::string>>) return "a list of non-empty texts";
        if (std::is_same_v<T, std::vector<int32_t>>) return "a list of token ids";
        if (std::is_same_v<T, TokenNumbers>) return "an object of token ids and numbers " + range_of(spec);
        if (std::is_same_v<T, std::optional<ByteSize>>) return "a size, such as 512M or 1.5G";
        if (std::is_same_v<T, JsonObject>) return "an object";
        if (std::is_same_v<T, JsonList>) return "a list";
        if (std::is_same_v<T, double>) return "a number " + range_of(spec);
        if (spec.multiple_of > 1) return fmt::format("a multiple of {} {}", spec.multiple_of, range_of(spec));
        return "a whole number " + range_of(spec);
      },
      spec.member);
}

std::string nearest_key(std::string_view key) {
  constexpr size_t kLongestCompared = 200;
  key = key.substr(0, kLongestCompared);
  std::string_view nearest;
  size_t least = std::string_view::npos;
  const auto consider = [&](std::string_view known) {
    // The right name in the wrong section is a near miss.
    const size_t distance =
        std::min(2 * edit_distance(key, known), 3 * edit_distance(last_part(key), last_part(known)) + 3);
    if (distance < least) nearest = known;
    least = std::min(least, distance);
  };
  for (const SettingSpec& spec : setting_specs()) {
    consider(spec.key);
    consider(spec.key.substr(0, spec.key.rfind('.')));
  }
  for (const std::string_view known : inert_keys()) consider(known);
  return std::string(nearest);
}

std::string settings_reference() {
  std::string text = "| Key | Default | Values | Meaning |\n|---|---|---|---|\n";
  for (const SettingSpec& spec : setting_specs()) {
    text += fmt::format("| `{}` | `{}` | {} | {}{} |\n", spec.key, Config().value_text(spec),
                        allowed_values(spec), spec.gpu_only ? "GPU only. " : "", spec.meaning);
  }
  text += fmt::format("\nThese keys are known and have no effect: {}.\n", key_list(inert_keys()));
  return text;
}

}  // namespace isotone
