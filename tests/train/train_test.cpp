// Gradients against finite differences, and whole runs.
#include <gtest/gtest.h>

#include <cmath>
#include <set>

#include "backend/cpu/cpu.h"
#include "engine/scratch_folder.h"
#include "isotone/training.h"
#include "isotone/training_run.h"
#include "train/messages.h"
#include "train/random.h"
#include "train/tensors.h"
#include "train/token_trainer.h"

namespace isotone::training {
namespace {

Model load(const std::string& name, std::vector<Setting> settings = {}) {
  settings.insert(settings.begin(),
                  {{"engine.device", "cpu"}, {"engine.threads", "1"}, {"learning.rank", "3"}});
  return Model("fixtures/" + name, {.settings = std::move(settings)});
}

// They share a beginning, and the first is longer than the fixtures' windows and attention's blocks.
std::vector<TokenSequence> some_sequences() {
  std::vector<TokenSequence> sequences{{{}, {5, 6, 27, 29}}, {{}, {7, 8}}};
  Random random(2, 0);
  for (int i = 0; i < 30; ++i) sequences[0].ids.push_back(static_cast<int32_t>(random.next() % 96));
  sequences[1].ids.assign(sequences[0].ids.begin(), sequences[0].ids.begin() + 6);
  sequences[1].ids.insert(sequences[1].ids.end(), {11, 12, 13});
  return sequences;
}

// A new adapter's `up` is zero, and with it the gradient of its `down`.
void disturb(TokenTrainer& learner) {
  Random random(3, 0);
  for (auto& [name, tensor] : learner.parameters().tensors()) {
    for (float& value : tensor.values) value += 0.02F * random.uniform();
  }
}

double relative_difference(const NamedTensors& got, const NamedTensors& wanted) {
  double squares = 0;
  double total = 0;
  for (const auto& [name, tensor] : wanted) {
    std::vector<float> difference = got.at(name).values;
    for (size_t i = 0; i < difference.size(); ++i) difference[i] -= tensor.values[i];
    squares += sum_of_squares(difference);
    total += sum_of_squares(tensor.values);
  }
  return std::sqrt(squares / total);
}

class Families : public testing::TestWithParam<const char*> {};

TEST_P(Families, LossesAreTheEnginesAndGradientsPassFiniteDifferences) {
  const Model model = load(GetParam(), {{"compute.activationDtype", "f32"}, {"kvcache.kvDtype", "f32"}});
  TokenTrainer learner(model, {});
  const std::vector<TokenSequence> sequences = some_sequences();
  const std::vector<float> logits = model.logits(sequences[0].ids);
  double served = 0;
  for (const int position : sequences[0].learned) {
    const float* row = &logits[(position - 1) * model.info().vocabulary];
    double total = 0;
    for (int id = 0; id < model.info().vocabulary; ++id) total += std::exp(double{row[id]});
    served += std::log(total) - row[sequences[0].ids[position]];
  }
  EXPECT_NEAR(learner.evaluate(sequences, nullptr)[0].total, served, 1e-3);

  disturb(learner);
  const NamedTensors gradients = learner.gradients(sequences).second;
  // The slope along the gradient of each kind of tensor, in all layers at once, is that gradient's length.
  std::map<std::string, std::vector<std::string>> kinds;
  for (const auto& [name, gradient] : gradients) {
    kinds[name.substr(name.find('.', name.find_first_of("0123456789")))].push_back(name);
  }
  NamedTensors& tensors = learner.parameters().tensors();
  const NamedTensors start = tensors;
  for (const auto& [kind, names] : kinds) {
    double squares = 0;
    for (const std::string& name : names) squares += sum_of_squares(gradients.at(name).values);
    const double length = std::sqrt(squares);
    const double step = std::min(0.02 / length, 0.01);
    double losses[2] = {};
    for (const int side : {0, 1}) {
      const auto factor = static_cast<float>((side == 0 ? -step : step) / length);
      for (const std::string& name : names) {
        const float* from = start.at(name).values.data();
        const float* slope = gradients.at(name).values.data();
        for (float& value : tensors[name].values) value = *from++ + factor * *slope++;
      }
      losses[side] = learner.gradients(sequences).first.total;
    }
    for (const std::string& name : names) tensors[name] = start.at(name);
    EXPECT_NEAR((losses[1] - losses[0]) / (2 * step), length, 0.005 * length + 1e-3) << kind;
  }
}

INSTANTIATE_TEST_SUITE_P(Trainer, Families,
                         testing::Values("llama-gguf", "qwen3", "gpt2", "gemma2", "gemma4", "granite"));

TEST(Trainer, SharedRowsAndNarrowProductsLeaveTheGradientAlone) {
  TokenTrainer exact(load("qwen2", {{"compute.activationDtype", "f32"}}), {});
  TokenTrainer narrow(load("qwen2"), {});
  disturb(exact);
  disturb(narrow);
  const std::vector<TokenSequence> sequences = some_sequences();
  UpdateBuffer apart;
  for (const TokenSequence& sequence : sequences) apart.add(exact.gradients({&sequence, 1}).second, 1);
  const NamedTensors wanted = apart.flush().gradients;
  EXPECT_LT(relative_difference(exact.gradients(sequences).second, wanted), 1e-5);
  EXPECT_LT(relative_difference(narrow.gradients(sequences).second, wanted), 1e-2);
  EXPECT_EQ(narrow.evaluate(sequences, nullptr)[1].total,
            narrow.evaluate({&sequences[1], 1}, nullptr)[0].total);
}

TEST(Trainer, RecomputingLayersAndStoppingEarlyKeepTheBits) {
  const Model model = load("gemma4");
  TokenTrainer learner(model, {});
  disturb(learner);
  const std::vector<TokenSequence> sequences = some_sequences();
  const NamedTensors all = learner.gradients(sequences).second;
  const Parameters& parameters = learner.parameters();
  const size_t weights = learner.program().weights.size();
  Workers workers(2, model.info().kernel_set, nullptr);
  Network lean(learner.program(), workers, {.recompute_above = 0});
  NamedTensors gradients = parameters.zero_gradients(parameters.layers());
  const Corrections corrections = parameters.corrections(weights, gradients);
  lean.run(sequences, corrections);
  EXPECT_TRUE(gradients == all);
  const Tape plain = make_tape(learner.program(), corrections, false);
  EXPECT_LT(make_tape(learner.program(), corrections, true).floats, plain.floats);

  NamedTensors last = parameters.zero_gradients({parameters.layers().back()});
  lean.run(sequences, parameters.corrections(weights, last));
  for (const auto& [name, gradient] : last) EXPECT_TRUE(gradient == all.at(name)) << name;
  EXPECT_LT(make_tape(learner.program(), parameters.corrections(weights, last), false).instructions.size(),
            plain.instructions.size() * 3 / 4);
}

TEST(Trainer, RefusesOtherModelsByTheirOperation) {
  for (const auto& [name, kind] : {std::pair("mixtral", "(experts)"), {"lfm2", "(convolve)"}}) {
    const std::string message = error_of([model = load(name)] { Trainer trainer(model); });
    expect_part(message, "operation layer.");
    expect_part(message, kind);
  }
  expect_part(error_of([] {
                Trainer(load("llama"), {.settings = {{"learning.targets", R"(["q"])"}}});
              }),
              "no projection \"q\"; it has down_proj");
}

TEST(Trainer, LearnsOnlyAnswersAfterExactlyTheServedPrompt) {
  const Model model = load("qwen2");
  const TokenTrainer learner(model, {});
  const std::vector<Message> messages{
      {"user", "Hi"}, {"assistant", "a<|im_end|>b"}, {"user", "So"}, {"assistant", "c"}};
  std::string learned;
  for (const TokenSequence& sequence : learner.tokenize({.messages = messages})) {
    for (const int position : sequence.learned) learned += model.token_bytes(sequence.ids[position]);
  }
  EXPECT_EQ(learned, "a<|im_end|>b<|im_end|>c<|im_end|>");
  const TokenSequence last = learner.tokenize({.messages = messages}).back();
  EXPECT_EQ(std::vector(last.ids.begin(), last.ids.end() - 2),
            model.tokenize_chat({messages.begin(), messages.end() - 1}));

  const TokenSequence pair = learner.tokenize({.prompt = "Th", .completion = "e end"})[0];
  EXPECT_EQ(std::vector(pair.ids.begin(), pair.ids.begin() + pair.learned[0]), model.tokenize_prompt("Th"));
  expect_part(error_of([&] { learner.tokenize({.messages = {messages[0]}}); }), "no answer");
  expect_part(error_of([&] { learner.tokenize({.text = std::string(9000, '~')}); }), "limit is");
}

TEST(Trainer, AnExceptionFromPauseLeavesItAsBefore) {
  const Model model = load("llama");
  const std::vector<Example> examples{{.prompt = "a", .completion = "bc"}};
  int pauses_left = 0;
  Trainer broken(model, {.pause = [&] {
                   if (--pauses_left == 0) throw std::runtime_error("busy");
                 }});
  Trainer plain(model);
  broken.accumulate(examples);
  pauses_left = -pauses_left * 2 / 3;
  EXPECT_THROW(broken.accumulate(examples), std::runtime_error);
  plain.accumulate(examples);
  EXPECT_EQ(broken.step(), plain.step());
  EXPECT_EQ(broken.adapter().digest(), plain.adapter().digest());
  const Adapter adapter = plain.adapter();
  EXPECT_LT(plain.evaluate(examples, &adapter)[0].total, plain.evaluate(examples, nullptr)[0].total);
}

TEST(Trainer, ALimitOnLayersTrainsTheLastUnlessTheSchedulerIsAskedFor) {
  const auto changed_layers = [](const std::vector<Setting>& settings) {
    const Model model = load("llama");
    Trainer trainer(model, {.settings = settings});
    const Adapter before = trainer.adapter();
    const std::vector<Example> examples{{.prompt = "a", .completion = "bc"}};
    for (int step = 0; step < 8; ++step) {
      trainer.accumulate(examples);
      trainer.step();
    }
    const Adapter after = trainer.adapter();
    std::set<int> layers;
    for (const auto& [name, tensor] : after.tensors()) {
      if (tensor != before.tensors().at(name))
        layers.insert(std::stoi(name.substr(name.find("layers.") + 7)));
    }
    return layers;
  };
  const Setting limit{"learning.maxActiveLayers", "1"};
  const std::set<int> all = changed_layers({});
  ASSERT_GT(all.size(), 1);
  EXPECT_EQ(changed_layers({limit}), std::set{*all.rbegin()});
  EXPECT_EQ(changed_layers({limit, {"learning.layerChoice", "scheduler"}}), all);
}

class Runs : public testing::Test {
 protected:
  std::string write_data(const std::string& name, const std::string& start,
                         const std::string& line_end) const {
    std::string text = start;
    for (int i = 0; i < 10; ++i)
      text += R"({"prompt": ")" + std::to_string(i) + R"(", "completion": "ok"})" + line_end;
    return scratch.write(name, text);
  }
  static TrainingReport run(const std::string& file, TrainingOptions options,
                            const Setting& more = {"engine.threads", "1"}) {
    options.load.settings = {{"learning.maxActiveLayers", "1"},
                             {"learning.layerChoice", "scheduler"},
                             {"learning.rate", "0.01"},
                             {"engine.quantize", "q8_0"},
                             more};
    return train("fixtures/llama", file, options);
  }
  std::string bits(const std::string& folder) const { return Adapter(scratch.path(folder)).digest(); }

  ScratchFolder scratch;
  std::string data = write_data("data.jsonl", "", "\n");
};

TEST_F(Runs, HaveTheSameBitsWhateverTheThreadsBreaksAndSpelling) {
  const TrainingReport whole = run(data, {.folder = scratch.path("whole")});
  EXPECT_EQ(whole.held_out, 1);
  EXPECT_LT(whole.held_out_after.mean(), whole.held_out_before.mean() - 0.5);

  TrainingOptions options{.folder = scratch.path("broken"), .save_seconds = 0};
  options.on_progress = [](const TrainingReport& report) {
    if (report.step == 2) throw std::runtime_error("killed");
  };
  EXPECT_THROW(run(data, options, {"engine.threads", "3"}), std::runtime_error);
  bool cancelled = false;
  options.save_seconds = 1000;
  options.on_progress = [&](const TrainingReport& report) { cancelled = report.step == 4; };
  options.cancelled = [&] { return cancelled; };
  EXPECT_FALSE(run(data, options, {"engine.threads", "2"}).finished);
  const TrainingReport rest =
      run(write_data("saved.jsonl", "\xEF\xBB\xBF\r\n", " \r\n\r\n"), {.folder = options.folder});
  EXPECT_EQ(rest.first_step, 4);
  EXPECT_EQ(rest.loss, whole.loss);
  EXPECT_EQ(bits("broken"), bits("whole"));
  EXPECT_EQ(run(data, {.folder = options.folder}).first_step, whole.steps);
}

TEST_F(Runs, RefuseOtherWorkADamagedStateAndABadLine) {
  TrainingOptions options{.folder = scratch.path("out"), .cancelled = [] { return true; }};
  EXPECT_FALSE(run(data, options).finished);
  const auto refusal = [&](const std::string& file, const Setting& more = {"engine.threads", "1"}) {
    return error_of([&] { run(file, options, more); });
  };
  expect_part(refusal(data, {"learning.rate", "0.02"}), "learning.rate is 0.01, not 0.02");
  expect_part(refusal(write_data("more.jsonl", "{\"text\": \"abc\"}\n", "\n")), "different data");
  expect_part(refusal(write_data("bad.jsonl", "\n\n{\"text\": 1}\n", "\n")), "bad.jsonl, line 3: text must");
  expect_part(refusal(write_data("empty.jsonl", "\n{\"text\": \"\"}\n", "\n")),
              "line 2: the example is empty");
  std::string state = scratch.read("out/training.state");
  state[state.size() / 2] ^= 1;
  scratch.write("out/training.state", state);
  expect_part(refusal(data), "training.state is damaged");
  options.overwrite = true;
  EXPECT_EQ(refusal(data), "");
}

}  // namespace
}  // namespace isotone::training
