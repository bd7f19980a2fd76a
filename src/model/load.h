// From a path to the things the engine needs: a program, a tokenizer and the model's own settings.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "program/program.h"
#include "text/tokenizer.h"

namespace isotone {

struct Checkpoint;
struct ModelSpec;

struct ModelOptions {
  std::string quantize;          // one of quantize_names(), or empty to keep the stored types
  std::optional<int> context;    // the most positions that will be used; by default the model's own
  bool head = true;              // without it, the program's result is the final hidden state
  std::string overrides = "{}";  // `modelOverrides`, as JSON
  std::string pipeline = "{}";   // `pipeline`, as JSON
};

// What --quantize accepts: "f32", "q8_0", "q4_k_m", ...
std::vector<std::string> quantize_names();

struct LoadedModel {
  std::string family;
  int context_length = 0;        // the most positions the model was made for
  bool context_is_hard = false;  // its positions are learned, so no setting can go beyond
  bool generates = true;         // it has a head, and no row sees a later one
  std::string context_key;       // the setting that gives context_length
  int vocabulary = 0;            // the token ids it accepts
  std::vector<std::pair<std::string, std::string>> summary;  // its shapes, for people
  std::vector<std::string> notes;         // what the user should be told about the way it was loaded
  Program program;                        // its weights are read only when a backend compiles it
  std::shared_ptr<const ModelSpec> spec;  // that the program was made from
};

// Everything about text, and the model's own defaults for generation.
struct LoadedText {
  std::optional<Tokenizer> tokenizer;  // unset for a checkpoint without one
  std::string why_no_tokenizer;        // the error to give if it is unset and text must be encoded
  bool tokenizer_failed = false;       // there is one, but it is damaged or unsupported
  std::vector<std::string> warnings;
  std::map<std::string, std::string> chat_templates;  // Jinja by name: "default", "tool_use", ...
  std::map<std::string, std::string> special_tokens;  // as templates know them: "bos_token", ...
  std::optional<int32_t> bos_id;
  std::optional<int32_t> eos_id;
  std::optional<int32_t> pad_id;
  std::vector<int32_t> stop_ids;        // every token that ends a reply
  std::vector<int32_t> suppressed_ids;  // never to be sampled, such as the marks around an image
  bool add_bos = false;
  bool add_eos = false;
  std::map<std::string, double> sampling;  // by key of the `sampling` section: "temperature", "topK", ...
};

// `path` is as for read_checkpoint().
std::shared_ptr<const Checkpoint> open_model(const std::string& path);

// Throws if the config.json of a Hugging Face folder describes a model that cannot run. Needs no weights.
void check_folder_settings(const std::string& folder);

// The two are independent, and may run at the same time. load_text needs no weights and no known family.
LoadedModel load_model(const Checkpoint& checkpoint, const ModelOptions& options);
LoadedText load_text(const Checkpoint& checkpoint, const TokenizerOptions& options);

// Throws on an unknown field of `modelOverrides`, and needs no model for it.
void check_overrides(const std::string& overrides);
// Applies its `chatTemplate` section.
void override_text(const std::string& overrides, LoadedText& text);

}  // namespace isotone
