// The promise as one table. A trial draws what may change a result, and then everything that may not, and
// holds each reply to that of the plain run: one request, to a model that has seen nothing, on one thread.
// ISOTONE_SEED (0), ISOTONE_TRIALS (one for each row) and ISOTONE_FIRST_TRIAL (0) choose the trials.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <future>

#include "engine/promise_stage.h"
#include "engine/promise_table.h"
#include "engine/random_adapter.h"
#include "isotone/quantize.h"
#include "program/kv_layout.h"

namespace isotone::promise {
namespace {

class Trial {
 public:
  Trial(Stage& stage, const Row& row, uint32_t seed, uint32_t number)
      : effects_(stage.effects), on_gpu_(is_gpu(stage.device)), dice_({seed, number}) {
    plain_ = {{"engine.device", stage.device}};
    draw_model(stage, row);
    draw_precision();
    state_ = static_cast<CacheState>(dice_.below(kCacheStateNames.size()));
    story_ += ", cache " + kCacheStateNames[static_cast<int>(state_)];
  }

  // All that has been drawn so far.
  const std::string& story() const { return story_; }

  void run() {
    study_plain_model();
    const Round requests = draw_round();
    std::optional<Model> model = load_varied();
    play(*model, requests);
    if (state_ != CacheState::cold) play_again(model, requests);
    compare_logits(*model, requests.back().prompt);
  }

 private:
  void play_again(std::optional<Model>& model, const Round& requests) {
    if (state_ == CacheState::disk) {
      model.reset();
      model = load_varied();
    }
    if (state_ == CacheState::evicted) model->complete(any_ids(context_ - 1), {.max_tokens = 1});
    const bool same = state_ == CacheState::memory || state_ == CacheState::evicted ||
                      (state_ == CacheState::disk && dice_.one_in(2));
    const Round later = same ? requests : draw_sequels(requests);
    const int cached = play(*model, later)[0].stats.cached_tokens;
    const auto length = static_cast<int>(later[0].prompt.size());
    effects_.note("cache: the same prompt",
                  state_ == CacheState::memory && cached > 0 && cached >= length - 8);
    effects_.note("cache: a part",
                  state_ == CacheState::partial && cached > 0 && cached < std::ssize(requests[0].prompt));
    effects_.note("cache: the last reply",
                  state_ == CacheState::next_turn && cached > std::ssize(requests[0].prompt));
    effects_.note("cache: from disk", state_ == CacheState::disk && cached > 0);
    effects_.note("cache: evicted", state_ == CacheState::evicted && cached < length - 8);
  }

  void draw_model(const Stage& stage, const Row& row) {
    if (!row.fixture.empty()) {
      story_ = path_ = row.fixture;
      return draw(dice_, kFixtureFormat, plain_);
    }
    const int experts = dice_.below(2);
    path_ = stage.wide[experts].path();
    story_ = experts == 0 ? "the wide model" : "the wide mixture";
    // A file's blocks are streamed as they lie, and converted ones from a spilled copy.
    const bool writable = !std::set<std::string>{"q5_k", "q4_k", "q3_k", "mxfp4"}.contains(row.format);
    if (dice_.one_in(2) || !writable) return plain_.push_back({"engine.quantize", row.format});
    quantize(path_, scratch_.path("wide.gguf"),
             {.type = row.format, .threads = 1, .on_warning = [](std::string_view) {}});
    path_ = scratch_.path("wide.gguf");
    story_ += " as a GGUF file in " + row.format;
  }

  void draw_precision() {
    draw(dice_, kStore, plain_);
    const bool tiered = value_of(plain_, "kvcache.kvDtype") == "tiered";
    if (tiered) draw(dice_, kTieredStore, plain_);
    // The long context passes a segment of attention, and makes a tiered store worth having.
    plain_.push_back({"kvcache.maxSeqLen", tiered || dice_.one_in(4) ? "1024" : "192"});
    plain_.push_back({"kernelPath", on_gpu_           ? dice_.pick(usable_cuda_kernel_sets())
                                    : dice_.one_in(2) ? usable_cpu_kernel_sets()[0]
                                                      : alike_kernel_sets()[0]});
    const bool splits =
        path_.ends_with("llama") || path_.ends_with("gemma2") || path_.ends_with("qwen3-gguf");
    if (on_gpu_ && splits && dice_.one_in(2)) plain_.push_back({"engine.gpuLayers", "1"});
    story_ += flags_of(plain_);
  }

  LoadOptions options_with(const std::vector<Setting>& own) const {
    LoadOptions options{.settings = plain_, .on_warning = [](std::string_view) {}};
    options.settings.insert(options.settings.end(), own.begin(), own.end());
    return options;
  }

  Model load_plain() const {
    return Model(path_, options_with({{"engine.threads", "1"},
                                      {"speculative.draft", "none"},
                                      {"generation.disableMultiTokenDecode", "true"},
                                      {"generation.disableCommandBatching", "true"}}));
  }

  void study_plain_model() {
    const Model plain = load_plain();
    const ModelAccess::State& state = *ModelAccess::state(plain);
    context_ = plain.info().context;
    vocabulary_ = state.engine().token_limit();
    takes_schemas_ = path_.ends_with("llama") || path_.ends_with("qwen2");
    for (int count = dice_.pick<int>({0, 2, 2}); count > 0; --count)
      adapters_.emplace_back(kConfig, random_tensors(plain, dice_.any()));
    if (state.engine().experts() != nullptr)
      expert_bytes_ = least_needs(path_, options_with({})).weights.largest_expert;
    for (const Weight& weight : state.program.weights)
      effects_.note(fmt::format("format: {}", info(weight.matrix.type()).name));
    const DType plain_type = value_of(plain_, "kvcache.kvDtype") == "f32" ? DType::f32 : DType::f16;
    effects_.note("store: " + kv_store_name(state.engine().kv_store(), plain_type));
    effects_.note("family: " + plain.info().family);
  }

  Model load_varied() {
    std::vector<Setting> own;
    draw(dice_, kCircumstances, own);
    if (on_gpu_) draw(dice_, kGpuCircumstances, own);
    if (!on_gpu_ && std::ranges::count(alike_kernel_sets(), value_of(plain_, "kernelPath")) > 0 &&
        state_ != CacheState::disk && dice_.one_in(3))
      own.push_back({"kernelPath", dice_.pick(alike_kernel_sets())});
    // A draft model that is the model itself is mostly right, and wrong where adapters or a store differ.
    draft_ = dice_.pick<std::string>({"none", "lookup", "lookup", "model"});
    if (path_.starts_with("fixtures/qwen35") && !dice_.one_in(4)) draft_ = "mtp";
    own.push_back({"speculative.draft", draft_ == "model" ? path_ : draft_});
    if (state_ == CacheState::evicted || dice_.one_in(4))
      own.push_back({"kvcache.totalPositions", std::to_string(context_)});
    if (state_ == CacheState::disk) own.push_back({"kvcache.directory", scratch_.path("cache")});
    if (expert_bytes_ > 0 && dice_.one_in(2))
      own.push_back({"moe.cache.maxBytes", std::to_string((2 + dice_.below(4)) * expert_bytes_)});
    std::optional<TightBudget> budget;
    if (dice_.one_in(on_gpu_ ? 3 : 2)) {
      budget = {.weight_share = dice_.pick<double>({0, 0.3, 0.7}),
                .host_is_full = dice_.one_in(2),
                .takes_adapters = !adapters_.empty()};
      // Or else the weights would fit in the room that is kept for streaming them.
      if (!dice_.one_in(4)) own.push_back({"largeWeights.safetyRatio", "0"});
    }
    story_ += "\nloaded with" + flags_of(own);
    if (budget) {
      story_ += fmt::format(", in the least budget and {} of the weights{}", budget->weight_share,
                            budget->host_is_full ? ", on a full host" : "");
    }
    const LoadOptions options = options_with(own);
    Model model = budget ? load_within(*budget, path_, options) : Model(path_, options);
    chunk_ = std::stoi("0" + value_of(own, "engine.chunk"));
    effects_.note("threads: several", model.info().threads > 1);
    note_placement(ModelAccess::state(model)->engine().placement());
    return model;
  }

  void note_placement(const Placement& placement) {
    const bool streams = placement.matrix_bytes != Placement::kAll;
    const bool converts = !value_of(plain_, "engine.quantize").empty();
    const bool from_file = on_gpu_ ? placement.host_bytes < kMebibyte : placement.direct_reads;
    effects_.note("budget: every matrix streamed", placement.matrix_bytes == 0);
    effects_.note("budget: some matrices streamed", streams && placement.matrix_bytes > 0);
    effects_.note("budget: converted matrices streamed", streams && converts);
    effects_.note("budget: streamed from the disk", streams && from_file);
    effects_.note("budget: the head in chunks", !placement.head_resident);
  }

  Ids any_ids(int count) {
    Ids ids = random_ids(count, dice_.any());
    for (int32_t& id : ids) id %= vocabulary_;
    return ids;
  }

  // The prompts share beginnings of any length.
  Round draw_round() {
    const int longest = std::max(1, std::min(context_ - 72, 560));
    const Ids common = any_ids(longest);
    Round round;
    for (int count = 1 + dice_.below(4); count > 0; --count) {
      const int shared = dice_.one_in(4) ? longest : dice_.below(longest);
      round.push_back(draw_request({common.begin(), common.begin() + shared}, nullptr));
    }
    return round;
  }

  // Each goes on from the earlier request's reply, or leaves its prompt somewhere.
  Round draw_sequels(const Round& earlier) {
    Round round;
    for (const Request& request : earlier) {
      Ids start = joined(request.prompt, request.expected.ids);
      if (state_ == CacheState::partial) start.resize(dice_.below(request.prompt.size()));
      round.push_back(draw_request(std::move(start), dice_.one_in(5) ? nullptr : &request));
    }
    return round;
  }

  Request draw_request(Ids start, const Request* adapters_like) {
    Request request{.prompt = joined(std::move(start), any_ids(1 + dice_.below(16))),
                    .options = {.max_tokens = 1 + dice_.below(24),
                                .temperature = dice_.pick<double>({0, 0, 0.8, 3}),
                                .repetition_penalty = dice_.pick<double>({1, 1, 1.3}),
                                .seed = dice_.any(),
                                .ignore_eos = true,
                                .logprobs = true},
                    .cancel_after = dice_.one_in(8) ? 1 + dice_.below(8) : 0};
    request.prompt.resize(std::min<size_t>(request.prompt.size(), context_ - 1));
    GenerateOptions& options = request.options;
    // A stop discards the steps that ran ahead. The other two are sampled on the host.
    if (dice_.one_in(4)) options.stop_ids = any_ids(6);
    if (dice_.one_in(8)) options.presence_penalty = 0.5;
    if (takes_schemas_ && dice_.one_in(2)) options.schema = R"({"enum": ["the harbour light", "a tide"]})";
    if (adapters_like != nullptr) {
      options.adapters = adapters_like->options.adapters;
      request.adapters = adapters_like->adapters;
    } else if (!adapters_.empty()) {
      options.adapters.emplace();
      for (int count = dice_.below(3), index = dice_.below(2); count > 0; --count, index = 1 - index) {
        options.adapters->push_back({adapters_[index], dice_.pick<float>({0.25F, 1})});
        request.adapters += fmt::format(" {}:{}", index, options.adapters->back().weight);
      }
    }
    request.expected = load_plain().complete(request.prompt, options);
    note_adapters(request);
    return request;
  }

  // Whether the last adapter of a stack changes the plain reply.
  void note_adapters(const Request& request) {
    if (request.adapters.empty() || std::exchange(tried_without_adapter_, true)) return;
    GenerateOptions fewer = request.options;
    fewer.adapters->pop_back();
    const bool changes = load_plain().complete(request.prompt, fewer).logprobs != request.expected.logprobs;
    effects_.note(fewer.adapters->empty() ? "adapter: one" : "adapter: stacked", changes);
  }

  std::vector<Reply> play(const Model& model, const Round& round) {
    const auto batch = static_cast<Batch>(dice_.below(kBatchNames.size()));
    story_ += fmt::format("\nrequests {}:", kBatchNames[static_cast<int>(batch)]);
    for (const Request& request : round) {
      story_ += fmt::format(" [{} + {} tokens{}{}]", request.prompt.size(), request.expected.ids.size(),
                            request.adapters.empty() ? "" : ", adapters", request.adapters);
    }
    std::vector<Reply> replies(round.size());
    const std::function<void(size_t)> ask = [&](size_t index) {
      const bool starts_next = batch == Batch::nested && index + 1 < round.size();
      replies[index] = complete(model, round, index, [&] {
        if (starts_next) ask(index + 1);
      });
    };
    const int64_t steps = model.status().steps;
    std::vector<std::future<void>> callers(batch == Batch::nested ? 1 : round.size());
    for (size_t index = 0; index < callers.size(); ++index)
      callers[index] =
          std::async(batch == Batch::threads ? std::launch::async : std::launch::deferred, ask, index);
    for (std::future<void>& caller : callers) caller.get();
    for (size_t index = 0; index < round.size(); ++index) compare(round[index], replies[index], index);

    const ModelStatus status = model.status();
    const Stats& first = replies[0].stats;
    const int computed = first.prompt_tokens - first.cached_tokens;
    effects_.note("chunk: a prompt in many steps",
                  chunk_ > 0 && computed > 8 * chunk_ && status.steps - steps >= computed / chunk_);
    effects_.note("budget: experts evicted", status.expert_cache && status.expert_cache->evictions > 0);
    if (status.preemptions > 0) effects_.note("batch: a request preempted");
    return replies;
  }

  Reply complete(const Model& model, const Round& round, size_t index,
                 const std::function<void()>& at_first) {
    const Request& request = round[index];
    GenerateOptions options = request.options;
    int tokens = 0;
    options.on_token = [&](const ScoredToken&) {
      if (++tokens == 1) at_first();
    };
    options.cancelled = [&] {
      const int running = model.status().running;
      const auto differs = [&](const Request& other) { return other.adapters != request.adapters; };
      // So many run that one of them must be such another.
      const auto alike = std::ssize(round) - std::count_if(round.begin(), round.end(), differs);
      effects_.note("batch: steps shared", running > 1);
      effects_.note("adapter: beside another's", running > alike);
      return request.cancel_after > 0 && tokens >= request.cancel_after;
    };
    return model.complete(request.prompt, options);
  }

  void compare(const Request& request, const Reply& reply, size_t index) {
    const Reply& expected = request.expected;
    const bool cut = request.cancel_after > 0 && reply.finish_reason == FinishReason::cancelled;
    const size_t count = cut ? std::min(reply.ids.size(), expected.ids.size()) : expected.ids.size();
    EXPECT_EQ(reply.ids, Ids(expected.ids.begin(), expected.ids.begin() + count))
        << "request " << index << " of the last round of " << story_;
    EXPECT_TRUE(same_bits(reply.logprobs, std::span(expected.logprobs).first(count)))
        << "request " << index << " of the last round of " << story_;

    const Stats& stats = reply.stats;
    if (draft_ != "none") {
      // A random prediction layer is seldom right.
      if (draft_ != "mtp") effects_.note("speculation: " + draft_ + " accepted", stats.accepted_tokens > 0);
      effects_.note("speculation: " + draft_ + " rejected", stats.drafted_tokens > stats.accepted_tokens);
      if (!request.options.schema.empty() && stats.accepted_tokens > 0)
        effects_.note("speculation: accepted under a schema");
    }
    if (!stats.gpu) return;
    effects_.note("gpu: run-ahead", stats.gpu->batched_steps > 0);
    // A step without a graph launches several kernels for each layer.
    effects_.note("gpu: graphs",
                  stats.gpu->submissions < 5 * int64_t{stats.gpu->batched_steps + stats.gpu->single_steps});
  }

  // They are asked for while another request decodes.
  void compare_logits(const Model& model, const Ids& ids) {
    const int first = dice_.below(ids.size());
    std::vector<float> logits;
    const auto ask = [&](const ScoredToken&) {
      if (logits.empty()) logits = model.logits(ids, first);
    };
    model.complete(any_ids(3), {.max_tokens = 6, .seed = 0, .ignore_eos = true, .on_token = ask});
    EXPECT_TRUE(same_bits(logits, load_plain().logits(ids, first)))
        << "logits from " << first << " after " << story_;
  }

  Effects& effects_;
  bool on_gpu_;
  Dice dice_;
  ScratchFolder scratch_;
  std::string story_;
  std::string path_;
  std::vector<Setting> plain_;
  CacheState state_ = CacheState::cold;
  int context_ = 0;
  int vocabulary_ = 0;
  int64_t expert_bytes_ = 0;  // of the largest, if there are any
  bool takes_schemas_ = false;
  std::vector<Adapter> adapters_;
  bool tried_without_adapter_ = false;
  std::string draft_;  // these two are of the model that was loaded last
  int chunk_ = 0;
};

uint32_t number_from(const char* variable, size_t otherwise) {
  const char* text = std::getenv(variable);
  return text == nullptr ? otherwise : std::stoul(text);
}

void expect_every_effect(Effects& effects) {
  for (const auto& type : kDTypes) effects.note(fmt::format("format: {}", type.name), false);
  for (const char* effect :
       {"store: f16", "store: f32", "store: q8", "store: q4", "store: basis", "store: tiered q8",
        "store: tiered q4", "adapter: one", "adapter: stacked", "speculation: lookup accepted",
        "speculation: model accepted", "speculation: mtp rejected"})
    effects.note(effect, false);
  for (const auto& [effect, count] : effects.counts()) EXPECT_GT(count, 0) << "no trial had " << effect;
}

class Promise : public testing::TestWithParam<std::string> {};

TEST_P(Promise, NoCircumstanceChangesAReply) {
  if (is_gpu(GetParam()) && !why_no_gpu().empty()) GTEST_SKIP() << why_no_gpu();
  const std::vector<Row> rows = list_rows();
  const uint32_t seed = number_from("ISOTONE_SEED", 0);
  const uint32_t first = number_from("ISOTONE_FIRST_TRIAL", 0);
  const uint32_t trials = number_from("ISOTONE_TRIALS", rows.size());
  Stage stage(GetParam());
  for (uint32_t number = first; number < first + trials; ++number) {
    SCOPED_TRACE(fmt::format("ISOTONE_SEED={} ISOTONE_FIRST_TRIAL={} ISOTONE_TRIALS=1", seed, number));
    Trial trial(stage, rows[number % rows.size()], seed, number);
    EXPECT_NO_THROW(trial.run()) << trial.story();
  }
  if (trials >= rows.size()) expect_every_effect(stage.effects);
  if (trials <= rows.size()) return;
  for (const auto& [effect, count] : stage.effects.counts()) fmt::print("{:8} {}\n", count, effect);
}

INSTANTIATE_TEST_SUITE_P(Devices, Promise, testing::Values("cpu", "cuda"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace isotone::promise
