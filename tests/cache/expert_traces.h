// The experts that three real models chose while decoding, and the hit rates known for them.
#pragma once

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>
#include <vector>

namespace isotone {

constexpr int kTraceExperts = 128;
inline constexpr std::array kTraceShares{3, 10, 25};  // percent of all experts
constexpr double kRateRounding = 0.05;

struct KnownRates {
  const char* trace;
  std::array<double, 3> lru;  // percent, for each share
  std::array<double, 3> frequency;
};

inline constexpr std::array<KnownRates, 3> kKnownRates{{{"qwen", {0, 49.8, 81.6}, {27.8, 55.3, 83.0}},
                                                        {"gemma", {0, 48.8, 77.9}, {28.5, 55.4, 79.7}},
                                                        {"gptoss", {29.0, 57.8, 71.7}, {34.1, 59.7, 71.7}}}};

struct ExpertTrace {
  // One token in one layer.
  struct Visit {
    int layer = 0;
    std::vector<int> experts;
  };

  int capacity(size_t share) const { return layers * kTraceExperts * kTraceShares[share] / 100; }

  int layers = 0;
  std::vector<Visit> visits;
};

// Empty without the data.
inline ExpertTrace read_expert_trace(const std::string& name) {
  const char* data = std::getenv("ISOTONE_TEST_DATA");
  std::ifstream file(std::string(data != nullptr ? data : "../../shared/data") + "/expert-traces/" + name +
                     ".csv");
  ExpertTrace trace;
  for (std::string line; std::getline(file, line);) {
    int phase = 0, layer = 0, slot = 0, expert = 0;
    if (std::sscanf(line.c_str(), "%*d,%d,%*d,%d,%d,%d", &phase, &layer, &slot, &expert) != 4 || phase != 1)
      continue;
    if (slot == 0) trace.visits.push_back({.layer = layer});
    trace.visits.back().experts.push_back(expert);
    trace.layers = std::max(trace.layers, layer + 1);
  }
  return trace;
}

}  // namespace isotone
