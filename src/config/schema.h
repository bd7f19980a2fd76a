// The one table of settings. Reading, validation, listing and the reference page all come from it.
#pragma once

#include <limits>
#include <span>
#include <string_view>
#include <variant>

#include "config/settings.h"

namespace isotone {

template <class... Types>
using MemberOfSettings = std::variant<Types Settings::*...>;

struct SettingSpec {
  std::string_view key;
  MemberOfSettings<bool, std::optional<bool>, int, std::optional<int>, std::optional<uint32_t>, double,
                   std::string, std::vector<std::string>, std::vector<int32_t>, TokenNumbers, JsonList,
                   JsonObject, std::optional<ByteSize>>
      member;
  std::string_view meaning;
  double least = 0;  // of a number, or of each number in a list
  double most = std::numeric_limits<int32_t>::max();
  int multiple_of = 1;
  std::string_view choices;      // separated by spaces; empty allows any text
  std::string_view unsupported;  // further choices that are known, and refused
  bool gpu_only = false;
};

std::span<const SettingSpec> setting_specs();

// Known keys that have no effect, whatever lies under them.
std::span<const std::string_view> inert_keys();

}  // namespace isotone
