// Learns a store's adapters from their examples while a model is idle, and publishes a version only
// with evidence for it. docs/learning.md describes the rounds and the gate.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "isotone/adapter_store.h"
#include "isotone/model.h"
#include "isotone/training.h"

#pragma GCC visibility push(default)
namespace isotone {

// The callbacks run on the learner's thread.
struct LearnerOptions {
  std::string general_text;    // up to 256 KiB; by default a built-in one
  double general_rise = 0.05;  // the share by which its loss may exceed the bare model's
  // Training waits while this is true, as it does while the model has a request.
  std::function<bool()> busy;
  std::function<void(const std::string& name, std::string_view news)> on_news;
};

struct LearnerProgress {
  enum class Stage { idle, training, judging, failed };
  Stage stage = Stage::idle;
  int step = 0;
  int steps = 0;
  std::vector<double> curve;  // training loss so far
  std::string error;          // of a failure, which is tried again later
};

// Has a thread of its own. Its methods are safe from many threads.
class Learner {
 public:
  // Throws, naming the operation, for a model that cannot be trained.
  Learner(const Model& model, const AdapterStore& store, LearnerOptions options = {});
  // Gives up the round in progress, which the next learner begins again.
  ~Learner();
  Learner(const Learner&) = delete;
  Learner& operator=(const Learner&) = delete;

  // Throws if the example cannot be learned.
  void check(const Example& example) const;
  // Stores all the examples or none, and makes the adapter if it is new. They are on the disk when it
  // returns. `style_only` is kept until it is set again.
  void add(const std::string& name, std::span<const Example> examples, std::optional<bool> style_only = {});
  LearnerProgress progress(const std::string& name) const;

 private:
  class Worker;
  std::unique_ptr<Worker> worker_;
};

}  // namespace isotone
#pragma GCC visibility pop
