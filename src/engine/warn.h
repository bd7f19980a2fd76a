// Where warnings go.
#pragma once

#include <functional>
#include <string_view>

#include "isotone/model.h"

namespace isotone {

using Warn = std::function<void(std::string_view message)>;

// Never empty.
inline Warn warnings_of(const LoadOptions& options) {
  return options.on_warning ? options.on_warning : Warn([](std::string_view) {});
}

}  // namespace isotone
