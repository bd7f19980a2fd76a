#include "model/adapter_binding.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <map>
#include <numeric>
#include <set>

#include "base/fail.h"
#include "formats/adapter/lora.h"
#include "formats/checkpoint.h"
#include "model/family.h"
#include "model/tensor_names.h"
#include "program/operation_id.h"

namespace isotone {
namespace {

// Converters reorder the rows of other parts, such as a delta net's, in ways of their own.
constexpr auto kAlikeInAllFormats =
    std::to_array<std::string_view>({"query", "key", "value", "attention_output", "gate", "up", "down",
                                     "head", "shared_gate", "shared_up", "shared_down"});

// The fused part that may hold `part`, and the first of those that it holds.
std::pair<std::string_view, std::string_view> fusion_of(std::string_view part) {
  if (part == "query" || part == "key" || part == "value") return {"query_key_value", "query"};
  if (part == "gate" || part == "up") return {"gate_up", "gate"};
  return {};
}

// Of a path in the hub's cache, owner/name.
std::string hub_name_or(std::string name) {
  constexpr std::string_view kFolder = "models--";
  const size_t folder = name.rfind(kFolder);
  if (folder == std::string::npos) return name;
  const size_t start = folder + kFolder.size();
  std::string hub = name.substr(start, name.find('/', start) - start);
  const size_t gap = hub.find("--");
  return gap == std::string::npos ? name : hub.replace(gap, 2, "/");
}

// The letters and digits of a hub name's repository, or nothing for a path.
std::string essence(std::string_view name) {
  name = name.substr(0, name.find(':'));
  if (std::count(name.begin(), name.end(), '/') != 1 || name.starts_with('/') || name.starts_with('.'))
    return {};
  std::string letters;
  for (const unsigned char c : name.substr(name.find('/'))) {
    if (std::isalnum(c) != 0) letters += static_cast<char>(std::tolower(c));
  }
  return letters;
}

// Copies of a model add to its name at either end, as in Meta-NAME, NAME-GGUF and NAME-bnb-4bit.
bool are_other_models(std::string_view one, std::string_view other) {
  std::array<std::string, 2> names{essence(one), essence(other)};
  for (std::string& name : names) {
    for (const std::string_view mark : {"gguf", "unslothbnb", "bnb", "awq", "gptq"})
      name = name.substr(0, name.find(mark));
    if (name.starts_with("meta")) name.erase(0, 4);
  }
  return names[0].find(names[1]) == std::string::npos && names[1].find(names[0]) == std::string::npos;
}

LowRank take_piece(const Lora::Module& source, const AdapterModule::Piece& piece) {
  const int64_t rank = source.down->shape[0];
  LowRank result{.rank = static_cast<int>(rank), .scale = source.scale, .down = source.down->values};
  result.up.reserve(piece.rows.size() * rank);
  for (const int32_t row : piece.rows) {
    const auto first = source.up->values.begin() + row * rank;
    result.up.insert(result.up.end(), first, first + rank);
  }
  return result;
}

}  // namespace

AdapterTargets::AdapterTargets(const Checkpoint& checkpoint, const LoadedModel& model, std::string name)
    : name_(std::move(name)),
      family_(model.family),
      gguf_(checkpoint.format == Checkpoint::Format::gguf),
      multimodal_(Family(checkpoint).is_multimodal()),
      weights_(model.program.weights.size()) {
  const std::string cached = hub_name_or(checkpoint.path);
  from_hub_ = cached != checkpoint.path;
  if (from_hub_) name_ = cached;
  const Program& program = model.program;
  std::map<int, int> head_dims;
  std::set<WeightId> seen;
  for (const Operation& operation : program.operations) {
    const auto [layer, part] = split_operation_id(operation.id);
    if (const auto* attention = std::get_if<Attention>(&operation.action))
      head_dims[layer] = program.cache_layers[attention->cache_layer].head_dim;
    const auto* product = std::get_if<Matmul>(&operation.action);
    if (product == nullptr || !seen.insert(product->weight).second) continue;
    const Matrix& matrix = program.weights[product->weight].matrix;
    sites_.push_back({std::string(part.substr(0, part.find('.'))), layer, product->weight, matrix.rows(),
                      matrix.columns()});
  }
  for (Site& site : sites_) site.head_dim = head_dims[site.layer];
}

std::vector<AdapterModule> AdapterTargets::modules(bool gguf) const {
  const TensorNames names(family_, gguf ? "gguf" : "hugging_face");
  const bool reordered = gguf != gguf_ && TensorNames(family_, "gguf").pairs_are_adjacent();
  std::vector<AdapterModule> modules;
  std::map<std::string, size_t> places;
  const auto add = [&](const Site& site, std::string_view part) {
    std::vector<std::string> known = names.of(part, site.layer);
    if (known.empty()) return;
    // The first name is the one to write, and PEFT finds a multimodal checkpoint's layers under this.
    if (multimodal_) {
      std::stable_partition(known.begin(), known.end(), [](const std::string& name) {
        return name.starts_with("model.language_model.");
      });
    }
    const auto [place, is_new] = places.emplace(known[0], modules.size());
    if (is_new) modules.push_back({.names = std::move(known), .layer = site.layer, .columns = site.columns});
    AdapterModule& module = modules[place->second];
    std::vector<int32_t> rows(site.rows);
    std::iota(rows.begin(), rows.end(), 0);
    const int dim = site.head_dim;
    const bool rotated = reordered && dim > 0 && (site.part == "query" || site.part == "key");
    for (int32_t& row : rows) {
      const int i = rotated ? row % dim : 0;
      if (rotated) row += (gguf_ ? i % 2 * (dim / 2) + i / 2 : i % (dim / 2) * 2 + i / (dim / 2)) - i;
      row += static_cast<int32_t>(module.rows);
    }
    module.rows += site.rows;
    module.pieces.push_back({site.weight, std::move(rows)});
  };
  for (const Site& site : sites_) {
    if (gguf != gguf_ && std::count(kAlikeInAllFormats.begin(), kAlikeInAllFormats.end(), site.part) == 0)
      continue;
    const auto [fused, first] = fusion_of(site.part);
    const bool may_be_fused = !fused.empty() && !names.of(fused, 0).empty();
    if (may_be_fused) add(site, fused);
    if (!may_be_fused || !names.of(first, 0).empty()) add(site, site.part);
  }
  return modules;
}

BoundAdapter AdapterTargets::bind(const Adapter& adapter) const {
  const Lora lora = read_lora(adapter.config(), adapter.tensors(), adapter.name());
  const auto refuse = [&](const std::string& reason) {
    fail_usage("{}: this adapter was made for {}, not for {}: {}", adapter.name(),
               lora.base_model.empty() ? "another model" : printable(lora.base_model), name_, reason);
  };
  const bool gguf = !lora.gguf_architecture.empty();
  const TensorNames names(family_, "hugging_face");
  const std::vector<AdapterModule> known = modules(gguf);
  std::map<std::string_view, const AdapterModule*> by_name;
  for (const AdapterModule& module : known) {
    for (const std::string& name : module.names) by_name.emplace(name, &module);
  }

  BoundAdapter bound{.weights = std::vector<LowRank>(weights_)};
  for (const Lora::Module& source : lora.modules) {
    const auto found = by_name.find(source.name);
    if (found == by_name.end() && names.is_foreign(source.name)) continue;
    if (found == by_name.end())
      refuse(fmt::format("the model has no projection {} that can be adapted", printable(source.name)));
    const AdapterModule& module = *found->second;
    if (source.up->shape[0] != module.rows || source.down->shape[1] != module.columns) {
      refuse(fmt::format("its {} is {} x {}, and the model's is {} x {}", source.name, source.up->shape[0],
                         source.down->shape[1], module.rows, module.columns));
    }
    for (const AdapterModule::Piece& piece : module.pieces) {
      if (bound.weights[piece.weight].rank > 0) refuse(fmt::format("it adapts {} twice", source.name));
      bound.weights[piece.weight] = take_piece(source, piece);
    }
  }
  if (std::none_of(bound.weights.begin(), bound.weights.end(), [](auto& low) { return low.rank > 0; }))
    refuse("it adapts nothing in the text model");
  // One made for a model with fewer layers fits, but leaves the rest out.
  const auto last = std::max_element(known.begin(), known.end(),
                                     [](auto& one, auto& other) { return one.layer < other.layer; });
  bool is_target = false;
  bool is_adapted = false;
  for (const AdapterModule& module : known) {
    if (module.layer != last->layer) continue;
    for (const std::string& target : lora.targets)
      is_target = is_target || module_matches(module.names[0], target);
    is_adapted = is_adapted || bound.weights[module.pieces[0].weight].rank > 0;
  }
  if (is_target && !is_adapted) refuse(fmt::format("it has nothing for layer {}", last->layer));
  if (from_hub_ && are_other_models(lora.base_model, name_)) {
    refuse("only their shapes agree; to use it anyway, remove base_model_name_or_path from its settings");
  }
  return bound;
}

}  // namespace isotone
