// A model's shapes, for people.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "model/spec.h"

namespace isotone {

std::vector<std::pair<std::string, std::string>> summarise(const ModelSpec& spec, const Program& program);

}  // namespace isotone
