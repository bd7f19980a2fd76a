// How settings are put into words, for messages, listings and the reference page.
#pragma once

#include <string>
#include <string_view>

#include "config/schema.h"

namespace isotone {

// Such as "a number from 0 to 1".
std::string allowed_values(const SettingSpec& spec);

// The known key or section that `key` most resembles.
std::string nearest_key(std::string_view key);

// The Markdown that docs/configuration.md must contain.
std::string settings_reference();

}  // namespace isotone
