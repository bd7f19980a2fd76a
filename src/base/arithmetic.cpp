#include "base/arithmetic.h"

#include "base/fail.h"

namespace isotone {

int64_t checked_multiply(int64_t a, int64_t b, std::string_view what) {
  int64_t result = 0;
  if (a < 0 || b < 0 || __builtin_mul_overflow(a, b, &result)) {
    fail("{}: the size {} x {} is out of range", what, a, b);
  }
  return result;
}

int64_t checked_add(int64_t a, int64_t b, std::string_view what) {
  int64_t result = 0;
  if (a < 0 || b < 0 || __builtin_add_overflow(a, b, &result)) {
    fail("{}: the size {} + {} is out of range", what, a, b);
  }
  return result;
}

}  // namespace isotone
