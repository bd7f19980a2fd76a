// libcurl's functions, loaded when a download needs them. With the thirty libraries that it brings,
// linking it would add about 10 ms to every start.
#pragma once

#include <curl/curl.h>

#include "system/shared_library.h"

namespace isotone {

struct Libcurl {
  static const Libcurl& load() {
    static const Libcurl functions;
    return functions;
  }

#ifdef ISOTONE_LINKS_CURL
#define ISOTONE_CURL_FUNCTION(name) decltype(curl_##name)* name = &curl_##name
#else
  SharedLibrary library{"libcurl.so.4", "downloads need libcurl 7.85 or later (apt install libcurl4)"};
#define ISOTONE_CURL_FUNCTION(name) \
  decltype(curl_##name)* name = library.function<decltype(curl_##name)>("curl_" #name)
#endif
  ISOTONE_CURL_FUNCTION(easy_init);
  ISOTONE_CURL_FUNCTION(easy_cleanup);
  ISOTONE_CURL_FUNCTION(easy_setopt);
  ISOTONE_CURL_FUNCTION(easy_perform);
  ISOTONE_CURL_FUNCTION(easy_getinfo);
  ISOTONE_CURL_FUNCTION(easy_header);
  ISOTONE_CURL_FUNCTION(easy_strerror);
  ISOTONE_CURL_FUNCTION(slist_append);
  ISOTONE_CURL_FUNCTION(slist_free_all);
#undef ISOTONE_CURL_FUNCTION
};

}  // namespace isotone
