#include "grammar/number_leaf.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <string_view>
#include <utility>

#include "grammar/decimal.h"
#include "grammar/text/regex.h"
#include "grammar/text/text_leaf.h"

namespace isotone::grammar {
namespace {

constexpr int kMaxWholeDigits = 19;
// A double keeps numbers of this many digits apart and in order, so a reader cannot round one past a bound.
constexpr int kMaxDigitsWithFraction = kDecimals;
constexpr int kMaxExponent = 99;

// Progress: `state` holds this, `value` the digits, and `count` the exponent's magnitude.
struct Written {
  enum class Part : uint8_t { whole, fraction, exponent, signed_exponent };
  Part part;
  bool negative : 1;
  bool negative_exponent : 1;
  uint8_t exponent_digits : 2;
  uint8_t whole_digits;
  uint8_t decimals;
};
static_assert(sizeof(Written) == sizeof(Progress::state));

using Part = Written::Part;

Written written_of(const Progress& progress) {
  Written written{};
  std::memcpy(&written, &progress.state, sizeof written);
  return written;
}

class NumberLeaf : public Leaf {
 public:
  explicit NumberLeaf(const NumberLimits& limits)
      : low_(limits.low.exclusive ? rounded_down(limits.low.value) + 1 : rounded_up(limits.low.value)),
        high_(limits.high.exclusive ? rounded_up(limits.high.value) - 1 : rounded_down(limits.high.value)),
        real_low_(limits.low.value),
        real_high_(limits.high.value),
        has_exponents_(limits.size() == 0) {
    for (const Number divisor : limits.divisors)
      step_ = least_common_multiple(step_, least_multiple(divisor));
    for (const Number divisor : limits.non_divisors) non_divisors_.push_back(least_multiple(divisor));
    for (const Number value : limits.excluded) {
      if (rounded_down(value) == rounded_up(value)) excluded_.push_back(rounded_down(value));
    }
    std::sort(excluded_.begin(), excluded_.end());
    has_fractions_ = step_ % kOne != 0;
    for (int whole_digits = 0; whole_digits <= kMaxWholeDigits; ++whole_digits) {
      steps_[whole_digits] = least_common_multiple(step_, kPowersOfTen[std::min(whole_digits, kDecimals)]);
    }
  }

  bool step(Progress& progress, uint8_t byte) const override {
    Written written = written_of(progress);
    const bool taken = written.part >= Part::exponent ? read_exponent(written, progress, byte)
                                                      : read_mantissa(written, progress, byte);
    std::memcpy(&progress.state, &written, sizeof written);
    return taken;
  }

  bool may_end(const Progress& progress) const override {
    const Written written = written_of(progress);
    if (written.part >= Part::exponent) {
      return written.exponent_digits > 0 && has_exponent(written, progress, progress.count, progress.count);
    }
    if ((written.part == Part::whole ? written.whole_digits : written.decimals) == 0) return false;
    const Fixed magnitude = magnitude_of(written, progress);
    return has_value(written.negative, magnitude, magnitude, step_);
  }

  bool add_next_bytes(const Progress& /*progress*/, ByteSet& bytes) const override {
    for (const char c : std::string_view("0123456789.eE+-")) bytes.add(c);
    return true;
  }

  size_t memory_bytes() const override {
    return sizeof *this + (non_divisors_.size() + excluded_.size()) * sizeof(Fixed);
  }

  bool has_value_of_sign(bool negative) const {
    return has_value(negative, 0, kOne - 1, steps_[0]) || has_value_beginning(negative, 1, 10, 1);
  }

 private:
  static Fixed magnitude_of(const Written& written, const Progress& progress) {
    return progress.value * kPowersOfTen[kDecimals - written.decimals];
  }

  bool read_mantissa(Written& written, Progress& progress, uint8_t byte) const {
    if (byte == '-') {
      const bool first = written.whole_digits == 0 && !written.negative;
      written.negative = true;
      return first && has_value_of_sign(true);
    }
    if (byte == 'e' || byte == 'E') {
      if (!has_exponents_ || progress.value == 0 || !may_end(progress)) return false;
      written.part = Part::exponent;
      return has_exponent(written, progress, -kMaxExponent, kMaxExponent);
    }
    const bool digit = byte >= '0' && byte <= '9';
    if (digit && written.part == Part::whole) {
      if (written.whole_digits == kMaxWholeDigits || (written.whole_digits > 0 && progress.value == 0))
        return false;
      progress.value = progress.value * 10 + (byte - '0');
      ++written.whole_digits;
      if (progress.value == 0) return has_value(written.negative, 0, kOne - 1, steps_[0]);
      return has_value_beginning(written.negative, progress.value, Fixed{progress.value} + 1,
                                 written.whole_digits);
    }
    const int significant = magnitude_of(written, progress) < kOne ? 0 : written.whole_digits;
    if (significant + written.decimals >= kMaxDigitsWithFraction) return false;
    if (digit) {
      progress.value = progress.value * 10 + (byte - '0');
      ++written.decimals;
    } else if (byte == '.' && has_fractions_ && written.part == Part::whole && written.whole_digits > 0) {
      written.part = Part::fraction;
    } else {
      return false;
    }
    const Fixed first = magnitude_of(written, progress);
    return has_value(written.negative, first, first + kPowersOfTen[kDecimals - written.decimals] - 1,
                     steps_[significant]);
  }

  bool read_exponent(Written& written, Progress& progress, uint8_t byte) const {
    const bool first = std::exchange(written.part, Part::signed_exponent) == Part::exponent;
    if (first && (byte == '+' || byte == '-')) {
      written.negative_exponent = byte == '-';
      return has_exponent(written, progress, 0, kMaxExponent);
    }
    if (byte < '0' || byte > '9' || written.exponent_digits == 2) return false;
    progress.count = progress.count * 10 + (byte - '0');
    const Number exponent = progress.count;
    ++written.exponent_digits;
    return has_exponent(written, progress, exponent, exponent) ||
           (written.exponent_digits == 1 &&
            has_exponent(written, progress, 10 * exponent, 10 * exponent + 9));
  }

  // Whether an exponent of such a magnitude keeps the number well clear of the bounds.
  bool has_exponent(const Written& written, const Progress& progress, Number first, Number last) const {
    constexpr Number kMargin = 1e-9L;
    const Number mantissa = static_cast<Number>(magnitude_of(written, progress)) / kOne;
    const Number least = std::max<Number>(0, written.negative ? -real_high_ : real_low_);
    const Number most = written.negative ? -real_low_ : real_high_;
    if (written.negative_exponent) first = -std::exchange(last, -first);
    return std::max(first, std::ceil(std::log10(least / mantissa) + kMargin)) <=
           std::min(last, std::floor(std::log10(most / mantissa) - kMargin));
  }

  // Whether a number's whole part may begin with `digits` digits that lie in [first, end).
  bool has_value_beginning(bool negative, Fixed first, Fixed end, int digits) const {
    for (int more = 0; digits + more <= kMaxWholeDigits; ++more) {
      const Fixed scale = kPowersOfTen[kDecimals + more];
      if (first * scale > (negative ? -low_ : high_)) break;
      if (has_value(negative, first * scale, end * scale - 1, steps_[digits + more])) return true;
    }
    return false;
  }

  // Whether a multiple of `step` with a magnitude in [first, last] is allowed. The search is bounded, but
  // what it finds it also finds in any narrower range around that, so no dead end results.
  bool has_value(bool negative, Fixed first, Fixed last, Fixed step) const {
    first = std::max({first, negative ? -high_ : low_, Fixed{negative ? 1 : 0}});
    last = std::min(last, negative ? -low_ : high_);
    if (first > last) return false;
    if (std::any_of(non_divisors_.begin(), non_divisors_.end(), [&](Fixed one) { return step % one == 0; }))
      return false;
    Fixed magnitude = step == 1 ? first : (first + step - 1) / step * step;
    for (int tries = 64; tries > 0 && magnitude <= last; magnitude += step) {
      if (std::binary_search(excluded_.begin(), excluded_.end(), negative ? -magnitude : magnitude)) continue;
      const auto divides = [&](Fixed divisor) { return magnitude % divisor == 0; };
      if (std::none_of(non_divisors_.begin(), non_divisors_.end(), divides)) return true;
      --tries;
    }
    return false;
  }

  Fixed low_, high_;  // inclusive
  Fixed step_ = 1;
  std::array<Fixed, kMaxWholeDigits + 1> steps_{};  // between the numbers that have so many whole digits
  std::vector<Fixed> non_divisors_;
  std::vector<Fixed> excluded_;
  Number real_low_, real_high_;
  bool has_exponents_;
  bool has_fractions_ = false;
};

LeafPointer free_form(std::string_view pattern) {
  return std::make_shared<TextLeaf>(built_in_texts(pattern), Spelling::plain, Lengths());
}

}  // namespace

bool NumberLimits::allows(Number value) const {
  const auto divides = [&](Number divisor) { return is_multiple(value, divisor); };
  return (low.exclusive ? value > low.value : value >= low.value) &&
         (high.exclusive ? value < high.value : value <= high.value) &&
         std::all_of(divisors.begin(), divisors.end(), divides) &&
         std::none_of(non_divisors.begin(), non_divisors.end(), divides) &&
         std::find(excluded.begin(), excluded.end(), value) == excluded.end();
}

LeafPointer number_leaf(const NumberLimits& limits) {
  const bool unbounded = std::isinf(limits.low.value) && std::isinf(limits.high.value);
  if (unbounded && limits.size() == 0) {
    static const LeafPointer kNumber = free_form(R"(-?(0|[1-9]\d{0,29})(\.\d{1,30})?([eE][+-]?\d\d?)?)");
    return kNumber;
  }
  if (unbounded && limits.size() == 1 && limits.divisors == std::vector<Number>{1}) {
    static const LeafPointer kInteger = free_form(R"(0|-?[1-9]\d{0,29})");
    return kInteger;
  }
  auto leaf = std::make_shared<NumberLeaf>(limits);
  return leaf->has_value_of_sign(false) || leaf->has_value_of_sign(true) ? std::move(leaf) : nullptr;
}

}  // namespace isotone::grammar
