// Who may call the server. Each check throws HttpError.
#pragma once

#include "server/http.h"
#include "server/server.h"

namespace isotone::server {

// Keeps out pages of other sites, whether they call directly or rebind their name to this address.
void check_site(const HttpRequest& request, const ServerOptions& options);
void check_key(const HttpRequest& request, const ServerOptions& options);

// What a browser needs to show the response to an allowed page of another site. Empty for any other.
Headers cross_origin_headers(const HttpRequest& request, const ServerOptions& options);

}  // namespace isotone::server
