// The arithmetic of matrix products. A rule takes a row a piece at a time, left to right. It says how
// a piece of activations is encoded (Input), how a piece of weights looks once unpacked (Piece), and
// how their product joins the sum (apply). Every loop order calls the same `apply`.
//
// Like every file here, this one follows one of the headers in simd/.
#pragma once

#include "backend/cpu/kernel_set.h"

namespace isotone::cpu {
namespace {

// Adding an integer under 2^22 to the bits of this float gives the float plus the integer.
constexpr float kBias = 0x1.8p23F;
constexpr uint32_t kBiasBits = 0x4B400000;

// Turns activations into int8 within +-127.
struct ByteScale {
  float step;
  float inverse;

  ISOTONE_INLINE Words codes(const float* values) const {
    return as<Words>(fma(load<Floats>(values), splat(inverse), splat(kBias))) - kBiasBits;
  }
};

template <int kCount>
ISOTONE_INLINE ByteScale byte_scale(const float* values) {
  // As integers, magnitudes keep their order and NaN is the largest, so it reaches the scale.
  Ints magnitudes{};
  ISOTONE_UNROLL
  for (int i = 0; i < kCount; i += kLanes) magnitudes = max(magnitudes, load<Ints>(values + i) & 0x7FFFFFFF);
  const auto largest = as<float>(max_lane(magnitudes));
  return {largest / 127, largest > 1e-30F && largest < __builtin_inff() ? 127 / largest : 0};
}

template <int kCount>
ISOTONE_INLINE void widen_bytes(const uint32_t* words, float step, float* values) {
  ISOTONE_UNROLL
  for (int i = 0; i < kCount; i += kLanes)
    store(values + i, to_floats((load_bytes(words + i / 4) ^ 128) - 128) * step);
}

// Thirty-two activations as int8 within +-127, for weights whose codes have `kOffset` added.
template <int kGroups, bool kMinima, int kOffset>
struct Int8Input {
  uint32_t words[8];
  float scale;
  // For each group, with minima: the float sum of its activations. Without: what its integer dot
  // product starts from, which cancels the offset.
  uint32_t terms[kGroups];

  static constexpr int kValues = kChunk;
  static constexpr int kPerStretch = 16;

  ISOTONE_INLINE void set(const float* values) {
    constexpr int kVectors = kValues / kLanes;
    const ByteScale found = byte_scale<kValues>(values);
    Words sums[kGroups] = {};
    ISOTONE_UNROLL
    for (int i = 0; i < kVectors; ++i) {
      const Words codes = found.codes(values + i * kLanes);
      store_bytes(words + i * kLanes / 4, codes);
      sums[i * kGroups / kVectors] += codes;
    }
    scale = found.step;
    ISOTONE_UNROLL
    for (int group = 0; group < kGroups; ++group) {
      const auto sum = static_cast<int32_t>(sum_lanes(sums[group]));
      terms[group] = kMinima ? as<uint32_t>(found.step * static_cast<float>(sum)) : kBiasBits - kOffset * sum;
    }
  }

  ISOTONE_INLINE void get(float* values) const { widen_bytes<kValues>(words, scale, values); }
};

// A k-quant's scale or minimum for one group: a small integer, times a unit that its block shares.
struct Steps {
  Floats unit;
  Words count;

  ISOTONE_INLINE Floats value() const { return unit * to_floats(count); }
};

// Quantised weights. A piece is 32 weights in `kGroups` groups, each weight being
// scale * (code - kOffset) + minimum. For each group in turn:
//   sum = fma(round(scale * integer dot product), activations' scale, sum)
//   sum = fma(minimum, sum of the activations, sum)
template <int kGroups, bool kMinima, int kOffset, int kMaxCode>
struct IntegerRule {
  using Input = Int8Input<kGroups, kMinima, kOffset>;
  static constexpr TileShape kTile = kIntegerTile;

  struct Piece {
    Words codes[8];
    Floats scales[kGroups];
    Floats shifts[kGroups];
    Floats minima[kMinima ? kGroups : 1];

    ISOTONE_INLINE void set_group(int group, Floats scale, Floats minimum = Floats{}) {
      scales[group] = scale;
      // Exact, since no format's scale has more than 19 significant bits.
      shifts[group] = scale * -kBias;
      if constexpr (kMinima) minima[group] = minimum;
    }

    // The minimum is subtracted.
    ISOTONE_INLINE void set_steps(int group, Steps scale, Steps minimum = Steps{}) {
      set_group(group, scale.value(), -minimum.value());
    }
  };

  template <int kVectors, int kTokens>
  static ISOTONE_INLINE void apply(Floats (&sums)[kTokens][kVectors], const Piece* pieces,
                                   const Input* inputs) {
    ISOTONE_UNROLL
    for (int group = 0; group < kGroups; ++group) {
      Words dots[kTokens][kVectors];
      dot_group(dots, pieces, inputs, group);
      ISOTONE_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        ISOTONE_UNROLL
        for (int t = 0; t < kTokens; ++t) {
          const Input& input = inputs[t * Input::kPerStretch];
          // One fused step both converts the biased integer and scales it.
          const Floats scaled = fma(as<Floats>(dots[t][v]), pieces[v].scales[group], pieces[v].shifts[group]);
          sums[t][v] = fma(scaled, splat(input.scale), sums[t][v]);
          if constexpr (kMinima) {
            sums[t][v] = fma(pieces[v].minima[group], as<Floats>(splat(input.terms[group])), sums[t][v]);
          }
        }
      }
    }
  }

  // One weight of a piece, as f32.
  static ISOTONE_INLINE Floats widen(const Piece& piece, int index) {
    const int group = index * kGroups / kChunk;
    const Words top = piece.codes[index / 4] << (24 - index % 4 * 8);
    const Words code = kOffset == 128 ? top >> 24 : as<Words>(as<Ints>(top) >> 24);
    const Floats weight = piece.scales[group] * to_floats(code - kOffset);
    if constexpr (kMinima) return weight + piece.minima[group];
    return weight;
  }

 private:
  // Gives kBiasBits plus each dot product.
  template <int kVectors, int kTokens>
  static ISOTONE_INLINE void dot_group(Words (&dots)[kTokens][kVectors], const Piece* pieces,
                                       const Input* inputs, int group) {
    constexpr int kWords = 8 / kGroups;
    constexpr int kRun = dot_run(kMaxCode) < kWords ? dot_run(kMaxCode) : kWords;
    Words runs[kTokens][kVectors];
    ISOTONE_UNROLL
    for (int step = 0; step < kWords; ++step) {
      const int word = group * kWords + step;
      ISOTONE_UNROLL
      for (int t = 0; t < kTokens; ++t) {
        const Input& input = inputs[t * Input::kPerStretch];
        const Words activations = splat(input.words[word]);
        ISOTONE_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          if (step == 0) dots[t][v] = splat(kMinima ? kBiasBits : input.terms[group]);
          runs[t][v] = step % kRun == 0 ? dot_begin<kMaxCode>(dots[t][v], pieces[v].codes[word], activations)
                                        : dot_add<kMaxCode>(runs[t][v], pieces[v].codes[word], activations);
          if (step % kRun == kRun - 1) dots[t][v] = dot_end(dots[t][v], runs[t][v]);
        }
      }
    }
  }
};

// Weights as f32 against f32 activations: one fused multiply-add for each column.
struct FloatStep {
  struct Input {
    uint32_t words[8];

    static constexpr int kValues = 8;
    static constexpr int kPerStretch = 32;

    ISOTONE_INLINE void set(const float* values) { std::memcpy(words, values, sizeof(words)); }
    ISOTONE_INLINE void get(float* values) const { std::memcpy(values, words, sizeof(words)); }
  };

  static ISOTONE_INLINE Floats step(Floats sum, Words weights, Words activation) {
    return fma(as<Floats>(weights), as<Floats>(activation), sum);
  }
};

// Float weights. A piece is eight words, and `Step` adds the product of one word to the sum.
template <class Step>
struct WordRule {
  using Input = typename Step::Input;
  static constexpr TileShape kTile = kFloatTile;

  struct Piece {
    Words words[8];
  };

  template <int kVectors, int kTokens>
  static ISOTONE_INLINE void apply(Floats (&sums)[kTokens][kVectors], const Piece* pieces,
                                   const Input* inputs) {
    ISOTONE_UNROLL
    for (int word = 0; word < 8; ++word) {
      ISOTONE_UNROLL
      for (int t = 0; t < kTokens; ++t) {
        const Words activation = splat(inputs[t * Input::kPerStretch].words[word]);
        ISOTONE_UNROLL
        for (int v = 0; v < kVectors; ++v)
          sums[t][v] = Step::step(sums[t][v], pieces[v].words[word], activation);
      }
    }
  }
};

using FloatRule = WordRule<FloatStep>;

// For f32 weights, which exact work uses. Each piece is summed from zero, so a row's large running sum is
// rounded an eighth as often.
struct FineFloatRule : FloatRule {
  template <int kVectors, int kTokens>
  static ISOTONE_INLINE void apply(Floats (&sums)[kTokens][kVectors], const Piece* pieces,
                                   const Input* inputs) {
    Floats parts[kTokens][kVectors] = {};
    FloatRule::apply(parts, pieces, inputs);
    ISOTONE_UNROLL
    for (int i = 0; i < kTokens * kVectors; ++i)
      sums[i / kVectors][i % kVectors] += parts[i / kVectors][i % kVectors];
  }
};

}  // namespace
}  // namespace isotone::cpu
