#include "backend/programs.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <string>

#include "backend/reference/reference.h"
#include "tensor/codec.h"
#include "tensor/half.h"

namespace isotone::testing {
namespace {

// Where a block keeps its f16 scales.
std::vector<int> scale_offsets(DType type) {
  const int end = info(type).block_bytes;
  if (type == DType::q2_k) return {end - 4, end - 2};
  if (type == DType::q3_k || type == DType::q6_k) return {end - 2};
  if (type == DType::q4_1 || type == DType::q5_1 || type == DType::q4_k || type == DType::q5_k) return {0, 2};
  return {0};
}

void set_scales(DType type, std::vector<std::byte>& bytes, float size, std::mt19937& random) {
  const std::vector<int> offsets = scale_offsets(type);
  for (size_t block = 0; block < bytes.size(); block += info(type).block_bytes) {
    if (type == DType::mxfp4) {
      bytes[block] = static_cast<std::byte>(128 + std::ilogb(size) + random() % 2);
      continue;
    }
    for (const int offset : offsets) {
      const float sign = random() % 2 == 0 ? 1 : -1;
      const uint16_t half = f32_to_f16(sign * size * (0.5F + static_cast<float>(random() % 1024) / 1024));
      std::memcpy(&bytes[block + offset], &half, sizeof(half));
    }
  }
}

}  // namespace

Matrix RandomProgram::matrix(DType type, int rows, int columns, float deviation) {
  std::vector<std::byte> bytes(byte_size(type, int64_t{rows} * columns));
  if (!is_quantised(type)) {
    std::vector<float> values(static_cast<size_t>(rows) * columns);
    for (float& value : values)
      value = deviation * (static_cast<float>(random_() % 65536) - 32767.5F) / 18918;
    encode(type, values, bytes.data());
    return {type, rows, columns, bytes};
  }
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random_());
  set_scales(type, bytes, 1, random_);
  std::vector<float> sample(std::min<int64_t>(2048, int64_t{rows} * columns));
  decode(type, bytes.data(), sample);
  const float found = std::sqrt(std::inner_product(sample.begin(), sample.end(), sample.begin(), 0.0F) /
                                static_cast<float>(sample.size()));
  set_scales(type, bytes, deviation / found, random_);
  return {type, rows, columns, bytes};
}

WeightId RandomProgram::weight(DType type, int rows, int columns) {
  return program_.add_weight("weight", Role::matmul,
                             matrix(type, rows, columns, 1 / std::sqrt(static_cast<float>(columns))));
}

WeightId RandomProgram::vector(int length, float centre) {
  std::vector<float> values = matrix(DType::f32, 1, length, 0.3F).read_floats(0, 1);
  for (float& value : values) value += centre;
  return program_.add_weight("vector", Role::norm, Matrix::from_floats(1, length, values));
}

ValueId RandomProgram::input(int width, float deviation) {
  return add(Embed{.table = program_.add_weight("input", Role::embedding,
                                                matrix(DType::f32, kVocabulary, width, deviation))});
}

ValueId RandomProgram::add(Action action) {
  return program_.add("op" + std::to_string(program_.operations.size()), std::move(action));
}

int RandomProgram::rotary(int pairs, Rotary::Pairing pairing) {
  Rotary rotary{.pairing = pairing, .magnitude = 1.125F};
  for (int i = 0; i < pairs; ++i)
    rotary.frequencies.push_back(std::pow(1e4F, -static_cast<float>(i) / static_cast<float>(pairs)));
  program_.rotaries.push_back(rotary);
  return static_cast<int>(program_.rotaries.size()) - 1;
}

ValueId RandomProgram::attention(int heads, CacheLayer layer, int window) {
  const auto index = static_cast<int>(program_.cache_layers.size());
  program_.cache_layers.push_back(layer);
  const int width = layer.kv_heads * layer.head_dim;
  add(StoreKv{.cache_layer = index, .keys = input(width), .values = input(width)});
  return add(Attention{.cache_layer = index,
                       .queries = input(heads * layer.head_dim),
                       .scale = 2 / std::sqrt(static_cast<float>(layer.head_dim)),
                       .window = window});
}

Program RandomProgram::finish(ValueId result) {
  program_.result =
      program_.values[result].rows == Rows::outputs ? result : add(SelectOutputs{.input = result});
  return program_;
}

Program random_decoder(DType type, uint32_t seed) {
  constexpr int kHeadDim = 32;
  const int width = info(type).block_values == 256 ? 256 : 64;
  RandomProgram build(seed);
  const auto project = [&](ValueId input, int rows, WeightId bias = kNone) {
    return build.add(Matmul{.input = input,
                            .weight = build.weight(type, rows, build.program().values[input].width),
                            .bias = bias});
  };
  const auto norm = [&](ValueId input, int run) {
    return build.add(Norm{.input = input, .scale = build.vector(run, 1), .epsilon = 1e-5F});
  };
  const int rotary = build.rotary(kHeadDim / 2, Rotary::Pairing::halves);
  const auto rope = [&](ValueId input) {
    return build.add(Rope{.input = input, .head_dim = kHeadDim, .rotary = rotary});
  };

  const WeightId table = build.weight(type, kVocabulary, width);
  ValueId state = build.add(Embed{.table = table});
  const ValueId normed = norm(state, width);
  const ValueId queries = project(normed, width, build.vector(width, 0));
  const ValueId keys = project(normed, kHeadDim);
  const ValueId values = project(normed, kHeadDim);
  const ValueId turned = rope(norm(queries, kHeadDim));
  build.program().cache_layers.push_back({.kv_heads = 1, .head_dim = kHeadDim});
  build.add(StoreKv{.keys = rope(keys), .values = values});
  const ValueId mixed = build.add(Attention{.queries = turned, .scale = 0.2F});
  state = build.add(Add{.left = state, .right = project(mixed, width)});
  state = build.add(SelectOutputs{.input = state});
  const ValueId wide = norm(state, width);
  const ValueId gated = build.add(Activate{.input = project(wide, width), .factor = project(wide, width)});
  state = build.add(Add{.left = state, .right = project(gated, width)});
  return build.finish(build.add(Matmul{.input = norm(state, width), .weight = table}));
}

std::shared_ptr<const BoundAdapter> random_adapter(const Program& program, int rank, int skip) {
  std::mt19937 random(rank);
  const auto values = [&](int64_t count, float size) {
    std::vector<float> result(count);
    for (float& value : result) value = size * (static_cast<float>(random() % 2001) / 1000 - 1);
    return result;
  };
  BoundAdapter adapter{.weights = std::vector<LowRank>(program.weights.size())};
  int seen = 0;
  for (const Operation& operation : program.operations) {
    const auto* product = std::get_if<Matmul>(&operation.action);
    if (product == nullptr || ++seen % skip == 0) continue;
    const Matrix& matrix = program.weights[product->weight].matrix;
    adapter.weights[product->weight] = {.rank = rank,
                                        .scale = 0.5F,
                                        .down = values(rank * matrix.columns(), 0.1F),
                                        .up = values(rank * matrix.rows(), 0.5F)};
  }
  return std::make_shared<const BoundAdapter>(std::move(adapter));
}

Tokens random_tokens(int count, uint32_t seed) {
  std::mt19937 random(seed);
  Tokens tokens(count);
  for (int32_t& token : tokens) token = static_cast<int32_t>(random() % kVocabulary);
  return tokens;
}

std::vector<Logits> run_batch(Executor& executor, const Program& program,
                              const std::vector<Tokens>& sequences, int chunk,
                              const std::vector<std::vector<WeightedAdapter>>& adapters) {
  const size_t width = program.values[program.result].width;
  std::vector<Tokens> blocks(sequences.size());
  int32_t used = 0;
  for (size_t i = 0; i < sequences.size(); ++i) {
    // 37 and 64 have no common factor, so the blocks are distinct.
    while (blocks[i].size() * kBlockPositions < sequences[i].size()) blocks[i].push_back(++used * 37 % 64);
  }
  // The window pool numbers its blocks the other way round.
  std::vector<Tokens> window_blocks = blocks;
  for (Tokens& table : window_blocks) {
    for (int32_t& block : table) block = 63 - block;
  }
  std::vector<Logits> logits(sequences.size());
  for (int done = 0;; done += chunk) {
    Tokens tokens;
    std::vector<StepSequence> parts;
    std::vector<size_t> owners;
    for (size_t i = 0; i < sequences.size(); ++i) {
      const int rows = std::min(chunk, static_cast<int>(sequences[i].size()) - done);
      if (rows <= 0) continue;
      parts.push_back({static_cast<int>(tokens.size()), rows, done, blocks[i], window_blocks[i],
                       static_cast<int32_t>(i)});
      if (!adapters.empty()) parts.back().adapters = adapters[i];
      tokens.insert(tokens.end(), sequences[i].begin() + done, sequences[i].begin() + done + rows);
      owners.insert(owners.end(), rows, i);
    }
    if (tokens.empty()) return logits;
    Tokens outputs(tokens.size());
    std::iota(outputs.begin(), outputs.end(), 0);
    Logits result(tokens.size() * width, std::numeric_limits<float>::quiet_NaN());
    executor.run({tokens, parts, outputs}, result, nullptr);
    for (size_t row = 0; row < tokens.size(); ++row) {
      logits[owners[row]].insert(logits[owners[row]].end(), &result[row * width],
                                 &result[row * width] + width);
    }
  }
}

Logits run_alone(Executor& executor, const Program& program, const Tokens& tokens, int chunk) {
  return run_batch(executor, program, {tokens}, chunk)[0];
}

Logits run_reference(const Program& program, const Tokens& tokens, const ExecutorOptions& options) {
  return run_alone(*make_reference_executor(program, options), program, tokens);
}

double relative_error(const Logits& found, const Logits& expected, size_t rows) {
  if (found.size() != expected.size()) return std::numeric_limits<double>::infinity();
  const size_t width = expected.size() / rows;
  double largest = 0;
  for (size_t first = 0; first < expected.size(); first += width) {
    double difference = 0;
    double size = 0;
    for (size_t i = first; i < first + width; ++i) {
      difference += (double{found[i]} - expected[i]) * (double{found[i]} - expected[i]);
      size += double{expected[i]} * expected[i];
    }
    if (std::isnan(difference)) return difference;
    if (difference > 0) largest = std::max(largest, std::sqrt(difference / size));
  }
  return largest;
}

bool same_bits(const Logits& a, const Logits& b) {
  return a.size() == b.size() && std::memcmp(a.data(), b.data(), a.size() * sizeof(float)) == 0;
}

}  // namespace isotone::testing
