// A request's statistics as JSON, the same for the server and the command line.
#pragma once

#include "isotone/generation.h"
#include "server/json_text.h"

namespace isotone::server {

// Without the experts, which count other requests' tokens too.
JsonText stats_json(const Stats& stats);

}  // namespace isotone::server
