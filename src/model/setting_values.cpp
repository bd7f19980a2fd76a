#include "model/setting_values.h"

#include <algorithm>

namespace isotone {

int count(const Field& field, int highest) { return static_cast<int>(field.integer(1, highest)); }

int count_or_zero(const Field& field, int highest) {
  return field ? static_cast<int>(field.integer(0, highest)) : 0;
}

bool flag(const Field& field) {
  if (field.is_number() && (field.number() == 0 || field.number() == 1)) return field.number() == 1;
  return field && field.boolean();
}

bool flag_or_true(const Field& field) { return !field.present() || flag(field); }

Presence presence(const Field& field) {
  if (!field.present()) return Presence::as_stored;
  return flag(field) ? Presence::yes : Presence::no;
}

double positive(const Field& field) {
  const double value = field.number();
  if (value < 1e-15 || value > 1e15) field.expected("a number from 1e-15 to 1e15");
  return value;
}

double positive_or(const Field& field, double fallback) {
  return field && field.number() != 0 ? positive(field) : fallback;
}

bool lists_layer(const Field& list, int layer) {
  const std::vector<Field> numbers = list.items();
  return std::any_of(numbers.begin(), numbers.end(),
                     [&](const Field& number) { return number.integer(0, kMaxLayers) == layer; });
}

Activation activation_named(const Field& field) {
  return choose<Activation>(field, {{"silu", Activation::silu},
                                    {"swish", Activation::silu},
                                    {"gelu", Activation::gelu_erf},
                                    {"gelu_new", Activation::gelu_tanh},
                                    {"gelu_fast", Activation::gelu_tanh},
                                    {"gelu_pytorch_tanh", Activation::gelu_tanh},
                                    {"relu", Activation::relu}});
}

}  // namespace isotone
