// Reads a request's `model`, which chooses among the server's adapters.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/field.h"
#include "server/server.h"

namespace isotone::server {

struct AdapterName {
  std::string name;
  std::optional<int> version;
};

// NAME or NAME@VERSION. Throws a usage error.
AdapterName read_adapter_name(std::string_view text);

struct ModelChoice {
  std::string name;  // with every version spelled out, so that it would choose the same again
  std::optional<std::vector<AdapterUse>> adapters;
};

// `models` has a generator.
ModelChoice choose_model(const Field& model, const Models& models);

}  // namespace isotone::server
