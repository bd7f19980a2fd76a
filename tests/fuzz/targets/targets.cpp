#include "fuzz/targets/targets.h"

#include <stdexcept>

namespace isotone::fuzz {

void require(bool holds, std::string_view promise) {
  if (!holds) throw std::logic_error("it is not true that " + std::string(promise));
}

}  // namespace isotone::fuzz
