// A checkpoint's own multi-token-prediction layer, as a source of drafts.
#include <gtest/gtest.h>

#include <cstring>

#include "engine/draft_cases.h"
#include "engine/reply/request.h"
#include "fixtures/fixtures.h"
#include "sampling/diagnostics.h"

namespace isotone {
namespace {

// Runs a model and its prediction layer from the start each time, in single steps.
class Predictor {
 public:
  Predictor(const std::string& name, const std::string& device)
      : layer(load_prediction_layer(*open_model(fixture_path(name)), {.quantize = "f32"})),
        model(load_fixture(name)),
        main_(runtime_of(model, device, DType::f32)),
        own_(runtime_of(layer.model, device, DType::f32)) {}

  // The layer's logits for tokens `first` and later, of which those from `known` on are its guesses.
  std::vector<float> logits(const Ids& text, size_t first, size_t known) {
    const size_t width = layer.input.width();
    std::vector<float> logits;
    std::vector<float> rows;
    std::vector<float> hidden = run(*main_.executor, Ids(text.begin(), text.begin() + known - 1), {}, logits);
    for (size_t place = first; place < known; ++place)
      layer.input.append(text[place], {&hidden[(place - 1) * width], width}, PredictionInput::From::model,
                         rows);
    for (size_t end = known;; ++end) {
      hidden = run(*own_.executor, Ids(end - first), rows, logits);
      if (end == text.size()) return logits;
      layer.input.append(text[end], std::span(hidden).last(width), PredictionInput::From::layer, rows);
    }
  }

  PredictionLayer layer;
  LoadedModel model;

 private:
  std::vector<float> run(Executor& executor, const Ids& tokens, std::span<const float> inputs,
                         std::vector<float>& logits) {
    const Ids blocks{0, 1};
    const StepSequence sequence{.rows = static_cast<int>(tokens.size()), .blocks = blocks};
    Ids outputs(tokens.size());
    std::iota(outputs.begin(), outputs.end(), 0);
    logits.resize(tokens.size() * model.vocabulary);
    executor.run({.tokens = tokens, .sequences = {&sequence, 1}, .output_rows = outputs, .inputs = inputs},
                 logits, nullptr);
    std::vector<float> hidden(tokens.size() * layer.input.width());
    executor.read_hidden(hidden);
    return hidden;
  }

  Runtime main_;
  Runtime own_;
};

TEST(PredictionLayer, GivesTheLogitsOfTransformersOwnLayers) {
  for (const std::string name : {"qwen35", "qwen35-moe"}) {
    const MappedFile file(fixture_path(name) + "/prediction.npy");
    const std::string_view data = file.text().substr(file.text().find('\n') + 1);
    std::vector<float> expected(data.size() / sizeof(float));
    std::memcpy(expected.data(), data.data(), data.size());
    for (const auto& [form, device] : {std::pair("", "reference"), {"", ""}, {"-gguf", ""}}) {
      const std::vector<float> logits =
          Predictor(name + form, device).logits(joined(fixture_prompt(), {7}), 1, 80);
      EXPECT_LT(largest_difference(logits, expected), 1e-4) << name << form << device;
    }
  }
}

// Holds each suggestion to the one that a Predictor gives.
class Checked final : public Drafter {
 public:
  Checked(Predictor& predictor, int& checks)
      : predictor_(predictor),
        checks_(checks),
        inner_(make_layer_drafter(runtime_of(predictor.layer.model, "", DType::f32),
                                  predictor.model.vocabulary, predictor.layer.input)) {}

  void suggest(std::span<Job* const> jobs, std::span<Suggestion> next) override {
    inner_->suggest(jobs, next);
    for (size_t index = 0; index < jobs.size(); ++index, ++checks_) {
      const Job& job = *jobs[index];
      const int known = job.draft.known();
      std::vector<float> logits = predictor_.logits(job.draft.text, known - job.generated, known);
      const std::span<float> row = std::span(logits).last(predictor_.model.vocabulary);
      std::optional<grammar::Matcher> none;
      const int32_t id = job.draw(row, job.draft.text, sampler_, none).id;
      EXPECT_EQ(next[index].id, id);
      EXPECT_NEAR(next[index].probability, std::exp(row[id] - sampling::log_total(row)), 1e-5);
    }
  }
  void forget(const Job& job) override { inner_->forget(job); }
  int hidden_width() const override { return inner_->hidden_width(); }
  void observe(const Job& job, std::span<const float> hidden) override { inner_->observe(job, hidden); }

 private:
  Predictor& predictor_;
  int& checks_;
  std::unique_ptr<Drafter> inner_;
  sampling::Sampler sampler_;
};

TEST(PredictionLayer, DraftsFromTheStatesOfAcceptedTokensAlone) {
  Predictor predictor("qwen35", "");
  // Between two tokens even a random layer is often right.
  std::vector<Case> cases;
  for (const uint32_t seed : {1, 2}) {
    TokenRequest request{.max_tokens = 14, .rule = {.temperature = 9, .seed = seed}, .logprobs = true};
    request.steering.bias = {{10, 100}, {11, 100}};
    cases.push_back({random_ids(5, seed), request});
    Engine plain(runtime_of(predictor.model, "", DType::f32));
    cases.back().reply = run_together(plain, {&cases.back(), 1})[0];
  }
  int checks = 0;
  Engine engine(runtime_of(predictor.model, "", DType::f32), warnings_of({}),
                always(std::make_unique<Checked>(predictor, checks), 3));
  expect_plain_replies(engine, cases);
  EXPECT_GT(checks, 15);
  EXPECT_GT(engine.status().accepted_tokens, 3);
  EXPECT_GT(engine.status().drafted_tokens, engine.status().accepted_tokens);
}

TEST(PredictionLayer, IsChosenByName) {
  const GenerateOptions options{
      .max_tokens = 30, .temperature = 2, .seed = 1, .ignore_eos = true, .logprobs = true};
  const Reply reply =
      load_with_draft("mtp", "fixtures/qwen35-moe-gguf/model.gguf").complete(random_ids(9, 1), options);
  expect_same(
      reply,
      load_with_draft("none", "fixtures/qwen35-moe-gguf/model.gguf").complete(random_ids(9, 1), options));
  EXPECT_GT(reply.stats.drafted_tokens, 30);
}

}  // namespace
}  // namespace isotone
