// RDRR models from a base URL, kept in Isotone's own cache.
#pragma once

#include <string>
#include <string_view>

#include "hub/hub.h"

namespace isotone {

bool is_url(std::string_view name);

// The local folder, after downloading whatever the cache lacks. `url` may end in manifest.json.
std::string fetch_rdrr(std::string_view url, const HubOptions& options);

}  // namespace isotone
