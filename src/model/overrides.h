// `modelOverrides`: a description, in sections such as `attention` and `rope`, whose fields replace
// a family's settings. An absent field inherits, and null clears.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/family.h"

namespace isotone {

// Passes over fields that it does not know, and over `chatTemplate`.
void apply_overrides(const Field& description, Family& family);
// The same without `layerPattern`.
void apply_override_fields(const Field& description, Family& family);

// Throws on a field that is not known, suggesting the nearest.
void check_override_names(const Field& description);

// After the spec has been read: the fields that have a value which nothing asked for.
std::vector<std::string> idle_overrides(const Field& description, const Family& family);

}  // namespace isotone
