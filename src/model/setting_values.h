// Reads a setting as a value of some type and range. Each throws, naming the file and the key.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

#include "formats/field.h"
#include "model/block_spec.h"

namespace isotone {

constexpr int kMaxLayers = 4096;
constexpr int kMaxHeads = 4096;
constexpr int kMaxHeadDim = 4096;
constexpr int kMaxWidth = 1 << 24;  // also of the vocabulary
constexpr int kMaxPositions = 1 << 30;

// From 1 to `highest`.
int count(const Field& field, int highest);
// From 0 to `highest`, and 0 if unset.
int count_or_zero(const Field& field, int highest);
// False if unset. The numbers 0 and 1 will do, as lists hold them.
bool flag(const Field& field);
// True if absent.
bool flag_or_true(const Field& field);
Presence presence(const Field& field);
// The bounds keep everything derived from it finite in f32.
double positive(const Field& field);
// Zero stands for unset.
double positive_or(const Field& field, double fallback);
// Whether a list of layer numbers, which may be unset, has this one.
bool lists_layer(const Field& list, int layer);
Activation activation_named(const Field& field);

template <class T>
T choose(const Field& field, std::initializer_list<std::pair<std::string_view, T>> choices) {
  std::string names;
  for (const auto& [name, value] : choices) {
    if (field.text() == name) return value;
    names.append(names.empty() ? "" : ", ").append(name);
  }
  if (field.is_setting()) field.expected("one of " + names);
  field.reject("only these are supported: " + names + "; use another model");
}

}  // namespace isotone
