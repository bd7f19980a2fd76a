#include "model/pipeline.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "model/setting_values.h"

namespace isotone {
namespace {

constexpr size_t kMaxSteps = 256;
constexpr size_t kLongestSlot = 64;

using Kind = PlanStep::Kind;

void allow_keys(const Field& object, std::initializer_list<std::string_view> keys) {
  if (!object.is_object()) object.expected("an object");
  for (const auto& [key, value] : object.members()) {
    if (std::find(keys.begin(), keys.end(), key) != keys.end()) continue;
    value.reject(fmt::format("only these keys belong there: {}", fmt::join(keys, ", ")));
  }
}

struct WrittenPlan {
  LayerPlan plan;
  Field convolution;  // the operation of a `conv` step, if there is one
};

class PlanReader {
 public:
  explicit PlanReader(const BlockNorms& norms) : norms_(norms) {}

  WrittenPlan read(const Field& steps) && {
    if (!steps.is_list() || steps.items().size() > kMaxSteps) {
      steps.expected(fmt::format("a list of at most {} steps", kMaxSteps));
    }
    for (const Field& step : steps.items()) {
      if (!step.is_object()) step.expected("an object such as {\"op\": \"ffn\"}");
      written_.plan.push_back(read_step(step));
      slots_.insert(written_.plan.back().target);
    }
    return std::move(written_);
  }

 private:
  static std::string slot(const Field& name, const char* usual) {
    if (!name && usual != nullptr) return usual;
    if (name.text().empty() || name.text().size() > kLongestSlot || printable(name.text()) != name.text()) {
      name.expected(fmt::format("a name of 1 to {} plain characters", kLongestSlot));
    }
    return std::string(name.text());
  }

  std::string written_slot(const Field& name, const char* usual) const {
    std::string found = slot(name, usual);
    if (!slots_.contains(found)) {
      name.reject(fmt::format("no earlier step writes the slot \"{}\"; save it first", found));
    }
    return found;
  }

  // A block with two norms calls the one between its halves both post_attn and pre_ffn.
  std::string norm_part(const Field& weight) const {
    const char* between = norms_.after_residual ? "attention_norm" : "feed_forward_norm";
    const char* last = norms_.after_residual ? "feed_forward_norm" : "";
    std::string part = choose<const char*>(
        weight, {{"input", "attention_norm"},
                 {"post_attn", norms_.post_attention ? "post_attention_norm" : between},
                 {"pre_ffn", between},
                 {"post_ffn", norms_.post_feed_forward ? "post_feed_forward_norm" : last}});
    if (part.empty()) weight.reject("this model has no such norm; remove the step");
    return part;
  }

  PlanStep read_step(const Field& step) {
    const std::string_view op = step["op"].text();
    PlanStep result{.source = written_slot(step["src"], "state"), .target = slot(step["dst"], "state")};
    if (op == "save") {
      allow_keys(step, {"op", "src", "name"});
      result.target = slot(step["name"], nullptr);
    } else if (op == "load") {
      allow_keys(step, {"op", "dst", "name"});
      result.source = written_slot(step["name"], nullptr);
    } else if (op == "rmsnorm") {
      allow_keys(step, {"op", "src", "dst", "weight"});
      result.kind = Kind::norm;
      result.norm = norm_part(step["weight"]);
    } else if (op == "attention" || op == "conv") {
      allow_keys(step, {"op", "src", "dst", "skipInputNorm"});
      result.kind = Kind::mixer;
      if (!flag(step["skipInputNorm"])) result.norm = "attention_norm";
      if (op == "conv") written_.convolution = step["op"];
    } else if (op == "ffn") {
      allow_keys(step, {"op", "src", "dst"});
      result.kind = Kind::feed_forward;
    } else if (op == "residual_add") {
      allow_keys(step, {"op", "a", "b", "dst"});
      result.kind = Kind::add;
      result.source = written_slot(step["a"], "state");
      result.addend = written_slot(step["b"], "residual");
    } else if (op == "cast") {
      allow_keys(step, {"op", "src", "dst", "toDtype"});
      result.kind = Kind::cast;
      result.type =
          choose<DType>(step["toDtype"], {{"f32", DType::f32}, {"f16", DType::f16}, {"bf16", DType::bf16}});
    } else if (op == "noop") {
      allow_keys(step, {"op"});
    } else {
      step["op"].expected("one of save, load, rmsnorm, attention, conv, ffn, residual_add, cast and noop");
    }
    return result;
  }

  const BlockNorms& norms_;
  std::set<std::string> slots_{"state"};
  WrittenPlan written_;
};

}  // namespace

void apply_pipeline(const Field& pipeline, ModelSpec& model) {
  if (!pipeline) return;
  allow_keys(pipeline, {"steps", "overrides"});
  std::vector<bool> planned(model.layers.size());
  const auto assign = [&](const WrittenPlan& written, size_t layer) {
    if (planned[layer]) return;
    if (written.convolution && model.layers[layer].type != LayerType::convolution) {
      written.convolution.reject(fmt::format("layer {} has no convolution; use \"attention\" there", layer));
    }
    model.layers[layer].plan = written.plan;
    planned[layer] = true;
  };

  for (const Field& entry : pipeline["overrides"].items()) {
    allow_keys(entry, {"layers", "steps"});
    if (!entry["layers"]) entry["layers"].expected("a list of layers");
    const WrittenPlan written = PlanReader(model.block_norms).read(entry["steps"]);
    for (const Field& layer : entry["layers"].items()) {
      assign(written, layer.integer(0, std::ssize(model.layers) - 1));
    }
  }
  if (!pipeline["steps"]) return;
  const WrittenPlan written = PlanReader(model.block_norms).read(pipeline["steps"]);
  for (size_t layer = 0; layer < model.layers.size(); ++layer) assign(written, layer);
}

}  // namespace isotone
