// Checks on error messages.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string>

#include "isotone/error.h"

namespace isotone::training {

inline std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

inline void expect_part(const std::string& text, const std::string& part) {
  EXPECT_NE(text.find(part), std::string::npos) << '"' << text << "\" lacks \"" << part << '"';
}

}  // namespace isotone::training
