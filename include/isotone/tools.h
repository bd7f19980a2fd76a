// Describing a model and timing it. `name` and `load` are as for Model.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "isotone/model.h"

#pragma GCC visibility push(default)
namespace isotone {

struct Description {
  struct Tensor {
    std::string name;
    std::string role;
    std::string type;
    int64_t count = 1;  // one entry stands for the same matrix of all a layer's experts
    int64_t rows = 0;
    int64_t columns = 0;
    int64_t bytes = 0;  // of them all
  };
  std::vector<std::pair<std::string, std::string>> summary;  // its family and shapes, for people
  std::vector<Tensor> tensors;
  std::vector<Setting> settings;
  std::vector<Kernel> kernels;  // in the order they run
};

// Reads headers only, unless load.weights is true: then it compiles the model and lists its kernels.
Description inspect(const std::string& name, const LoadOptions& load);

struct BenchOptions {
  int prompt_tokens = 512;  // 0 skips prefill
  int new_tokens = 128;     // 0 skips decode
  int depth = 0;            // tokens already in the cache
  int sequences = 1;
  int repeats = 5;
  int rows = 1;  // tokens in each decode step, all with logits, as when a draft is verified
};

struct Benchmark {
  struct Speed {
    double tokens_per_second = 0;  // the median, over all sequences together
    std::vector<double> samples;   // of each repeat
    double bytes_per_token = 0;    // of weights and cache read
    double operations_per_token = 0;
  };
  Speed prefill;
  Speed decode;
  ModelInfo info;
  double load_ms = 0;
  int64_t weight_bytes = 0;
  int64_t memory_bytes = 0;  // the most that the process has had resident
  Profile profile;           // of one further repeat
};

// Feeds arbitrary tokens after a warm-up. It reuses no prefix, and samples only on a GPU.
Benchmark bench(const std::string& name, const LoadOptions& load, const BenchOptions& options);

}  // namespace isotone
#pragma GCC visibility pop
