// What the tests of S0 and RDRR share: loading through the public API, and reading expected.json.
#pragma once

#include <string>
#include <vector>

#include "fixtures/fixtures.h"
#include "fixtures/scratch_model.h"
#include "formats/json_fields.h"
#include "isotone/model.h"

namespace isotone {

inline LoadOptions exact_load(const std::string& device = "cpu") {
  return {.settings = {{"engine.device", device},
                       {"engine.threads", "1"},
                       {"engine.quantize", "f32"},
                       {"kvcache.kvDtype", "f32"}}};
}

template <class T>
std::vector<T> numbers_of(const Field& list) {
  std::vector<T> numbers;
  for (const Field& item : list.items()) numbers.push_back(static_cast<T>(item.number()));
  return numbers;
}

// How far the model is from a case's `last_logits`, given its `input_ids`.
inline float logit_error(const Model& model, const Field& expected) {
  const std::vector<int32_t> ids = numbers_of<int32_t>(expected["input_ids"]);
  return largest_difference(model.logits(ids, ids.size() - 1), numbers_of<float>(expected["last_logits"]));
}

// The error from opening, lowering and reading the text of a model; empty if there is none.
inline std::string load_error(const std::string& path) {
  return error_of([&] {
    const auto checkpoint = open_model(path);
    load_model(*checkpoint, {});
    load_text(*checkpoint, {});
  });
}

// Cuts the bytes short, or changes one of those in [begin, end) to one from `alphabet`, or to any.
inline std::string damaged(std::string bytes, std::mt19937& random, size_t begin, size_t end,
                           std::string_view alphabet = {}) {
  if (random() % 8 == 0) return bytes.substr(0, random() % bytes.size());
  const size_t at = begin + random() % (end - begin);
  bytes[at] = alphabet.empty() ? static_cast<char>(random()) : alphabet[random() % alphabet.size()];
  return bytes;
}

}  // namespace isotone
