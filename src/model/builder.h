// Adds operations to a program, with the weights that they need. Parts and ids are those of the
// current layer.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/quantize.h"
#include "model/spec.h"
#include "model/tensor_finder.h"
#include "program/program.h"

namespace isotone {

// A matrix product's part and the width of its output.
struct Projection {
  std::string_view part;
  int64_t width = 0;
};

class Builder {
 public:
  // All three must outlive the builder.
  Builder(const ModelSpec& spec, TensorFinder& tensors, const Quantizer& quantizer)
      : spec_(spec), tensors_(tensors), quantizer_(quantizer) {}

  const ModelSpec& spec() const { return spec_; }
  TensorFinder& tensors() { return tensors_; }
  Program& program() { return program_; }
  int width(ValueId value) const { return program_.values[value].width; }

  // Unset for what comes before and after the layers.
  void set_layer(std::optional<int> layer);
  int layer() const { return layer_; }
  Part part(std::string_view name) const { return {name, layer_}; }

  // The id is "layer.N.NAME", and then "layer.N.NAME.2" if a plan repeats the step.
  ValueId add(std::string_view name, const Action& action);
  WeightId add_weight(Role role, FoundTensor tensor);
  // Converts it to the type that --quantize gives the part.
  WeightId add_matrix(std::string_view part, Role role, const FoundTensor& tensor);
  // As f32 [1, length].
  WeightId add_vector(std::string_view part, TensorKind kind, Role role, int64_t length);

  // The model's norm, over each `run` of elements.
  ValueId norm(std::string_view part, ValueId input, int64_t run);
  // An RMS norm that has no stored weights.
  ValueId plain_norm(std::string_view name, ValueId input, int64_t run);
  // Adds nothing if `factor` is 1.
  ValueId scale(std::string_view name, ValueId input, float factor);

  bool has_bias(std::string_view part, Presence bias);
  ValueId project(Projection projection, ValueId input, Presence bias = Presence::no);
  // Several projections of one input, stored either apart or one above the other as `fused_part`.
  std::vector<ValueId> project_each(std::string_view fused_part, std::span<const Projection> projections,
                                    ValueId input, Presence bias = Presence::no);

  // From the model's last mixer on, only the rows whose output is wanted matter. A mixer passes its
  // value through here as soon as it has done with the other rows.
  ValueId drop_unwanted_rows(std::string_view name, ValueId value);
  // `held` are values that outlive that mixer. Their rows are dropped, in place, just before its own.
  void reach_last_mixer(std::map<std::string, ValueId*> held = {});

  // By model layer, where its attention keeps keys and values.
  std::map<int, int>& cache_layers() { return cache_layers_; }

 private:
  const ModelSpec& spec_;
  TensorFinder& tensors_;
  const Quantizer& quantizer_;
  Program program_;
  int layer_ = 0;
  std::string prefix_;  // of operation ids
  std::map<std::string, int> id_uses_;
  std::map<std::string, bool, std::less<>> biases_;  // by part, where the file decides
  std::map<int, int> cache_layers_;
  bool last_mixer_reached_ = false;
  std::map<std::string, ValueId*> held_;
};

}  // namespace isotone
