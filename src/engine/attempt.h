// Exceptions as values, for those that must cross to another thread.
#pragma once

#include <exception>

namespace isotone {

// What `body` throws, or null.
template <class Body>
std::exception_ptr attempt(const Body& body) {
  try {
    body();
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

}  // namespace isotone
