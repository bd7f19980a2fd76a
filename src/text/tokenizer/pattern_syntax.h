// Rewrites the parts of Oniguruma's syntax that mean something else to PCRE2.
#pragma once

#include <string>
#include <string_view>

namespace isotone {

// Throws, naming `source`, on a construct that has no translation.
std::string to_pcre2_syntax(std::string_view expression, std::string_view source);

}  // namespace isotone
