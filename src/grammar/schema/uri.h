// The URIs and pointers by which one part of a schema names another. Nothing is ever fetched.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace isotone::grammar {

struct Uri {
  std::string resource;
  std::string fragment;  // without the #, and with percent escapes decoded
};

// `base` has no fragment.
Uri resolve_uri(std::string_view base, std::string_view reference);

// The steps of a JSON pointer.
std::vector<std::string> pointer_steps(std::string_view pointer);

}  // namespace isotone::grammar
