#include "model/quantize.h"

#include <array>
#include <string>

#include "base/fail.h"
#include "base/lowercase.h"
#include "model/load.h"

namespace isotone {

using enum DType;

struct Quantizer::Mix {
  std::string_view name;
  DType usual;
  DType head;
  // The type of the matrices that get more bits, and `usual` for the rest.
  DType (*raise)(const MatrixPlace& place, DType usual) = nullptr;
};

namespace {

DType raise_q2_k(const MatrixPlace& place, DType usual) {
  if (place.part == "value") return place.heads_per_kv_head >= 4 ? q4_k : q3_k;
  return place.part == "down" || place.part == "attention_output" ? q3_k : usual;
}

DType raise_q3_k_m(const MatrixPlace& place, DType usual) {
  if (place.part == "value") return place.layer < 2 ? q5_k : q4_k;
  if (place.part == "down") return place.layer < place.layers / 16 ? q5_k : q4_k;
  return place.part == "attention_output" ? q4_k : usual;
}

DType raise_q3_k_l(const MatrixPlace& place, DType usual) {
  return place.part == "value" || place.part == "down" || place.part == "attention_output" ? q5_k : usual;
}

bool is_early_down(const MatrixPlace& place) {
  return place.part == "down" && place.layer < place.layers / 8;
}

DType raise_q4_k_s(const MatrixPlace& place, DType usual) {
  return (place.part == "value" && place.layer < 4) || is_early_down(place) ? q5_k : usual;
}

DType raise_iq4(const MatrixPlace& place, DType usual) {
  return (place.part == "value" && place.heads_per_kv_head >= 4) || is_early_down(place) ? q5_k : usual;
}

// The first and last eighth of the layers, and every third between.
DType raise_medium(const MatrixPlace& place, DType usual) {
  const int eighth = place.layers / 8;
  const bool chosen =
      place.layer < eighth || place.layer >= 7 * place.layers / 8 || (place.layer - eighth) % 3 == 2;
  const std::string_view part = place.part;
  if (chosen && (part == "value" || part == "down" || part == "shared_down" || part == "delta_input"))
    return q6_k;
  // Where these are a small share of the model, more bits cost little.
  if (part == "value" && place.layers == 80) return q5_k;
  return part == "attention_output" && place.experts == 8 ? q5_k : usual;
}

constexpr std::array<Quantizer::Mix, 23> kMixes{{
    {"f32", f32, f32},
    {"f16", f16, f16},
    {"bf16", bf16, bf16},
    {"q8_0", q8_0, q8_0},
    {"q6_k", q6_k, q6_k},
    {"q5_k_m", q5_k, q6_k, raise_medium},
    {"q5_k_s", q5_k, q6_k},
    {"q5_k", q5_k, q5_k},
    {"q5_1", q5_1, q6_k},
    {"q5_0", q5_0, q6_k},
    {"q4_k_m", q4_k, q6_k, raise_medium},
    {"q4_k_s", q4_k, q6_k, raise_q4_k_s},
    {"q4_k", q4_k, q4_k},
    {"q4_1", q4_1, q6_k},
    {"q4_0", q4_0, q6_k},
    {"mxfp4", mxfp4, q6_k},
    {"iq4_nl", iq4_nl, q6_k, raise_iq4},
    {"iq4_xs", iq4_xs, q6_k, raise_iq4},
    {"q3_k_l", q3_k, q6_k, raise_q3_k_l},
    {"q3_k_m", q3_k, q6_k, raise_q3_k_m},
    {"q3_k_s", q3_k, q6_k},
    {"q3_k", q3_k, q3_k},
    {"q2_k", q2_k, q6_k, raise_q2_k},
}};

// A type with blocks of 32 and at least as many bits.
DType with_small_blocks(DType type) {
  switch (type) {
    case q2_k:
    case q3_k:
      return q4_0;
    case iq4_xs:
      return iq4_nl;
    case q4_k:
      return q5_0;
    case q5_k:
      return q5_1;
    case q6_k:
      return q8_0;
    default:
      return type;
  }
}

}  // namespace

std::vector<std::string> quantize_names() {
  std::vector<std::string> names;
  names.reserve(kMixes.size());
  for (const Quantizer::Mix& mix : kMixes) names.emplace_back(mix.name);
  return names;
}

Quantizer::Quantizer(std::string_view name) {
  const std::string lower = lowercase(name);
  std::string known;
  for (const Mix& mix : kMixes) {
    if (mix.name == lower) mix_ = &mix;
    known += fmt::format("{}{}", known.empty() ? "" : ", ", mix.name);
  }
  if (mix_ == nullptr && !name.empty()) fail_usage("--quantize: {} is not one of {}", name, known);
}

DType Quantizer::choose(const MatrixPlace& place, DType stored, int64_t columns) const {
  // A table of positions is small, and every token's input depends on it.
  if (mix_ == nullptr || (place.part == "position" && is_quantised(mix_->usual))) return stored;
  // Experts stored as MXFP4 were trained in it: more bits gain nothing, and other levels only lose.
  if (stored == mxfp4 && is_quantised(mix_->usual)) return stored;
  DType type = place.part == "head" ? mix_->head : mix_->usual;
  if (mix_->raise != nullptr) type = mix_->raise(place, type);
  if (place.experts == 8 && is_quantised(type) && (place.part == "key" || place.part == "value")) type = q8_0;
  if (columns % info(type).block_values != 0) type = with_small_blocks(type);
  if (columns % info(type).block_values == 0) return type;
  return stored == f32 ? f16 : stored;
}

}  // namespace isotone
