#include "learn/round.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/stopwatch.h"
#include "learn/answers.h"
#include "learn/control.h"
#include "learn/draws.h"
#include "train/token_trainer.h"

namespace isotone::learn {
namespace {

constexpr size_t kFewestReplayed = 32;
constexpr size_t kMostNewHeldOut = 128;
constexpr size_t kMostOldHeldOut = 32;
// A few examples are passed over more often, since the optimiser needs its steps.
constexpr int kFewestSteps = 24;
constexpr int kMostExtraPasses = 3;
constexpr int kWarmUpSteps = 5;
constexpr size_t kCurvePoints = 100;
// Of the round's change, tried in turn until general text holds.
constexpr double kScales[] = {1, 0.8, 0.6, 0.4};

std::vector<int> sample(std::vector<int> numbers, size_t most, Draws& draws) {
  shuffle(numbers, draws);
  numbers.resize(std::min(numbers.size(), most));
  return numbers;
}

std::vector<double> thin(const std::vector<double>& curve) {
  const size_t points = std::min(curve.size(), kCurvePoints);
  std::vector<double> means;
  for (size_t point = 0; point < points; ++point) {
    const size_t first = curve.size() * point / points;
    const std::span part(curve.data() + first, curve.size() * (point + 1) / points - first);
    means.push_back(std::accumulate(part.begin(), part.end(), 0.0) / static_cast<double>(part.size()));
  }
  return means;
}

double finite(double loss) {
  if (!std::isfinite(loss)) fail("the loss is no longer finite; lower learning.rate");
  return loss;
}

std::vector<double> train(const Round& round) {
  std::vector<Example> examples = round.examples.training;
  const int batches = divide_up(static_cast<int>(examples.size()), round.batch);
  const int passes =
      std::clamp(divide_up(kFewestSteps, batches), round.epochs, round.epochs + kMostExtraPasses);
  LearnerProgress progress{.stage = LearnerProgress::Stage::training, .steps = passes * batches};
  std::vector<double> losses;
  Draws draws;
  round.report(progress);
  while (progress.step < progress.steps) {
    const size_t first = static_cast<size_t>(progress.step % batches) * round.batch;
    if (first == 0) shuffle(examples, draws);
    const std::span batch(examples.data() + first, std::min<size_t>(round.batch, examples.size() - first));
    losses.push_back(finite(round.trainer.accumulate(batch).mean()));
    const double left = 1 - static_cast<double>(progress.step) / progress.steps;
    round.trainer.step(left * std::min(1.0, static_cast<double>(++progress.step) / kWarmUpSteps));
    progress.curve = thin(losses);
    if (progress.step == progress.steps) progress.stage = LearnerProgress::Stage::judging;
    round.report(progress);
  }
  return progress.curve;
}

NamedTensors part_way(const NamedTensors& start, NamedTensors end, double scale) {
  for (auto& [name, tensor] : end) {
    const std::vector<float>& from = start.at(name).values;
    for (size_t i = 0; scale != 1 && i < from.size(); ++i)
      tensor.values[i] = from[i] + static_cast<float>(scale) * (tensor.values[i] - from[i]);
  }
  return end;
}

// Only general text has a say in this choice, so that the held-out examples stay unseen.
void choose_candidate(const Round& round, const Adapter& start, Outcome& outcome) {
  const Adapter trained = round.trainer.adapter();
  for (const double scale : kScales) {
    DeltaCoder coder = round.coder;
    outcome.frame = coder.encode(part_way(start.tensors(), trained.tensors(), scale));
    outcome.adapter.emplace(trained.config(), coder.reconstruction(), round.name);
    outcome.evidence.scale = scale;
    outcome.evidence.general_after = mean_loss(round.trainer, round.general, &*outcome.adapter);
    if (general_text_holds(outcome.evidence, round.rules)) return;
  }
}

void judge(const Round& round, const Adapter& candidate, Evidence& evidence) {
  Trainer& trainer = round.trainer;
  std::vector<Example> held_out = round.examples.new_held_out;
  held_out.insert(held_out.end(), round.examples.old_held_out.begin(), round.examples.old_held_out.end());
  evidence.held_out_examples = static_cast<int>(held_out.size());
  evidence.held_out_before = mean_loss(trainer, held_out, round.parent ? &*round.parent : nullptr);
  evidence.held_out_after = mean_loss(trainer, held_out, &candidate);
  if (general_text_holds(evidence, round.rules) && held_out_improves(evidence)) {
    // Old examples would pass it on the strength of earlier rounds, whatever the new ones are worth.
    evidence.control = run_control(
        round.examples.new_held_out,
        {.fits = [&](const Example& example) { return can_learn(trainer, example); },
         .losses =
             [&](std::span<const Example> examples) { return trainer.evaluate(examples, &candidate); }});
    if (evidence.control) finite(evidence.control->shuffled_loss);
  }
  decide(evidence, {round.rules.general_rise, round.rules.style_only || round.examples.one_answer});
}

}  // namespace

bool can_learn(const Trainer& trainer, const Example& example) {
  try {
    trainer.check(example);
    return true;
  } catch (const Error&) {
    return false;
  }
}

double mean_loss(Trainer& trainer, std::span<const Example> examples, const Adapter* adapter) {
  return finite(training::total_of(trainer.evaluate(examples, adapter)).mean());
}

RoundExamples gather_examples(const Selection& selection, ExampleLog& log, const Trainer& trainer) {
  Draws draws(selection.end);
  // One that was stored under a longer context may no longer fit.
  const auto read = [&](const std::vector<int>& numbers, size_t most) {
    std::vector<Example> examples = log.read(sample(numbers, most, draws));
    std::erase_if(examples, [&](const Example& example) { return !can_learn(trainer, example); });
    return examples;
  };
  RoundExamples examples{.training = read(selection.fresh.training, SIZE_MAX),
                         .new_held_out = read(selection.fresh.held_out, kMostNewHeldOut),
                         .old_held_out = read(selection.learned.held_out, kMostOldHeldOut)};
  if (examples.training.empty() || std::ssize(examples.new_held_out) < kFewestHeldOut)
    fail("too few of the new examples fit this model; raise --context or learning.maxExampleTokens");
  std::set<std::string> answers;
  for (const std::vector<Example>* side : {&examples.training, &examples.new_held_out}) {
    for (const Example& example : *side) answers.insert(example_json({.messages = {answer_of(example)}}));
  }
  examples.one_answer = answers.size() == 1;
  for (Example& old :
       read(selection.learned.training, std::max(kFewestReplayed, examples.training.size() / 2)))
    examples.training.push_back(std::move(old));
  return examples;
}

Outcome run_round(const Round& round) {
  const Stopwatch clock;
  const Adapter start = round.trainer.adapter();
  Outcome outcome{.evidence = {.trained_examples = static_cast<int>(round.examples.training.size()),
                               .general_base = round.general_base,
                               .curve = train(round)}};
  choose_candidate(round, start, outcome);
  judge(round, *outcome.adapter, outcome.evidence);
  outcome.evidence.seconds = clock.ms() / 1000;
  return outcome;
}

}  // namespace isotone::learn
