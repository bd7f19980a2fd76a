// Training a LoRA adapter over a loaded model, whose own weights never change.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "isotone/adapter.h"
#include "isotone/model.h"

#pragma GCC visibility push(default)
namespace isotone {

// Exactly one of: messages, whose assistant's turns are learned; a prompt and the completion that is
// learned, both raw, as Model::complete() takes them; or a text, all of which is learned.
struct Example {
  std::vector<Message> messages;
  std::string prompt;
  std::string completion;
  std::string text;
  std::vector<Tool> tools;  // that the messages were offered
};

// One example as a JSON object, and back. Messages and tools have the form of OpenAI's chat
// completions, and other keys are ignored. A mistake is a usage error, whose message starts with `where`.
Example parse_example(std::string_view json, const std::string& where);
std::string example_json(const Example& example);

struct Loss {
  double total = 0;  // nats
  int64_t tokens = 0;

  double mean() const { return tokens == 0 ? 0 : total / static_cast<double>(tokens); }
};

struct TrainerOptions {
  std::vector<Setting> settings;  // of the `learning` section or engine.threads, over the model's own
  std::optional<Adapter> start;   // by default a new adapter, which changes nothing yet
  // Called between operations, a few milliseconds apart, while the trainer's workers sleep. It may block
  // to give way to other work. An exception from it ends the call, and leaves the trainer as before that.
  std::function<void()> pause;
};

// Used from one thread at a time, beside any requests to the model. The same calls give the same bits.
class Trainer {
 public:
  // Throws, naming the operation, for a model that cannot be trained.
  explicit Trainer(const Model& model, TrainerOptions options = {});
  Trainer(Trainer&&) noexcept;
  Trainer& operator=(Trainer&&) noexcept;
  ~Trainer();

  // Throws if the example cannot be learned, such as one that is too long or has no answer.
  void check(const Example& example) const;
  // One slice of work: adds the examples' gradients to the update buffer.
  Loss accumulate(std::span<const Example> examples);
  // One optimiser step with what has been accumulated, at `rate_scale` times the learning rate.
  // Gives the length of the mean gradient, before clipping; 0, and no step, if there was none.
  double step(double rate_scale = 1);
  // Of each example, under `adapter`, or under the bare model if that is null.
  std::vector<Loss> evaluate(std::span<const Example> examples, const Adapter* adapter);
  // What has been learned so far.
  Adapter adapter() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace isotone
#pragma GCC visibility pop
