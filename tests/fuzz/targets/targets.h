// The fuzz targets: one for each kind of input that Isotone parses itself. They run in tests/.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

namespace isotone::fuzz {

using Seeds = std::vector<std::string>;

struct Target {
  std::string_view name;
  // Uses the input as far as it can be used. Only isotone::Error may come out, and for a seed nothing.
  void (*run)(std::string_view input);
  // Small valid inputs, mostly made from the fixtures.
  Seeds (*seeds)();
};

// Throws what no target may, unless a promise of the code under test `holds`.
void require(bool holds, std::string_view promise);

void run_model(std::string_view input);
void run_tokenizer(std::string_view input);
void run_jinja(std::string_view input);
void run_schema(std::string_view input);
void run_request(std::string_view input);
void run_cache(std::string_view input);
void run_adapter(std::string_view input);

Seeds gguf_seeds();
Seeds safetensors_seeds();
Seeds rdrr_seeds();
Seeds s0_seeds();
Seeds tokenizer_seeds();
Seeds jinja_seeds();
Seeds schema_seeds();
Seeds request_seeds();
Seeds cache_seeds();
Seeds adapter_seeds();

inline constexpr std::array<Target, 10> kTargets{{
    {"gguf", run_model, gguf_seeds},
    {"safetensors", run_model, safetensors_seeds},
    {"rdrr", run_model, rdrr_seeds},
    {"s0", run_model, s0_seeds},
    {"tokenizer", run_tokenizer, tokenizer_seeds},
    {"jinja", run_jinja, jinja_seeds},
    {"schema", run_schema, schema_seeds},
    {"request", run_request, request_seeds},
    {"cache", run_cache, cache_seeds},
    {"adapter", run_adapter, adapter_seeds},
}};

}  // namespace isotone::fuzz
