#include <algorithm>
#include <future>
#include <utility>

#include "base/fail.h"
#include "engine/load/device.h"
#include "engine/load/tenants.h"
#include "engine/memory/room.h"
#include "engine/model_state.h"
#include "engine/reply/reply_builder.h"
#include "engine/reply/reply_grammar.h"
#include "engine/reply/request.h"
#include "formats/in_memory.h"
#include "system/resources.h"
#include "text/chat/checks.h"

namespace isotone {
namespace {

void warn_about_text(const Settings& settings, const LoadedText& text, const Warn& warn) {
  for (const std::string& warning : text.warnings) warn(warning);
  if (settings.add_bos.value_or(false) && !text.bos_id) {
    warn("tokenizer.addBosToken has no effect, because the model has no BOS token");
  }
  if (settings.add_eos.value_or(false) && !text.eos_id) {
    warn("tokenizer.addEosToken has no effect, because the model has no EOS token");
  }
}

}  // namespace

Model::State::State(const std::string& name, const std::function<std::shared_ptr<const Checkpoint>()>& open,
                    const LoadOptions& options, const std::optional<Room>& room)
    : warn(warnings_of(options)), config(read_config(options)) {
  Capacity capacity{.earlier_peak = peak_resident_bytes(), .room = room};
  const std::shared_ptr<const Checkpoint> checkpoint = open();
  const Stopwatch loading;
  const Settings& settings = config.values();
  // Reading a large vocabulary takes as long as packing a small model.
  std::future<LoadedText> reading =
      std::async(std::launch::async, [&] { return load_configured_text(*checkpoint, settings); });
  if (options.weights) {
    LoadedModel model = load_configured(*checkpoint, settings);
    require_generation(model, name);
    for (const std::string& note : model.notes) warn(note);
    Tenants tenants = open_tenants(name, *checkpoint, model, settings, options);
    capacity.tenants = tenants.needs(
        settings, tenants.draft && is_gpu(choose_device(settings)) ? query_gpu_memory().multiprocessors : 0);
    loaded_binder = std::move(tenants.binder);
    adapters = std::move(tenants.adapters);
    program = model.program;
    if (is_tight(settings, model.program)) reading.wait();
    Runtime runtime = make_shared_runtime(std::move(model), *checkpoint, config, warn, std::move(capacity));
    account = runtime.account;
    loaded_binder->charge(account);
    info = runtime.info;
    DraftOptions drafts = load_draft(std::move(tenants.draft), runtime, settings, warn);
    loaded_engine = std::make_unique<Engine>(std::move(runtime), warn, std::move(drafts));
  }
  prompts = std::make_unique<Prompts>(name, reading.get(), settings);
  add_model_defaults(config, prompts->text(), warn);
  warn_about_text(settings, prompts->text(), warn);
  info.has_tokenizer = prompts->text().tokenizer.has_value();
  if (info.has_tokenizer) grammars.emplace(prompts->tokenizer());
  info.chat = prompts->chat_enabled();
  load_ms = loading.ms();
}

Engine& Model::State::engine() const {
  if (!loaded_engine) fail_usage("the model was loaded without its weights");
  return *loaded_engine;
}

AdapterBinder& Model::State::binder() const {
  if (!loaded_binder) fail_usage("the model was loaded without its weights");
  return *loaded_binder;
}

Reply Model::State::generate(std::span<const int32_t> prompt, const ChatPrompt* chat,
                             const GenerateOptions& options, const Stopwatch& call) const {
  if (chat == nullptr) check_no_chat_options(options);
  const Settings settings = request_settings(config, options);
  if (!settings.stop.empty() && !info.has_tokenizer) fail_usage("a stop text needs a model with a tokenizer");
  if (loaded_engine) check_token_ids(settings, info.vocabulary);
  TokenRequest request = make_request(settings, prompts->text(), chat != nullptr);
  request.logprobs = options.logprobs;
  request.top = options.top;
  request.score_prompt = options.score_prompt;
  engine().check_tokens(prompt, request.max_tokens > 0 ? 1 : 0);
  request.adapters = binder().bind(options.adapters ? *options.adapters : adapters);
  ReplySyntax syntax = chat != nullptr ? chat->syntax : ReplySyntax{.start = ReplyStart::in_text};
  request.grammar = chat != nullptr ? reply_grammar(options, syntax, *grammars, prompts->tokenizer(), warn)
                                    : completion_grammar(options.schema, grammars);
  const uint32_t seed = request.rule.seed;

  if (options.on_start) options.on_start(static_cast<int>(prompt.size()));

  ReplyBuilder builder(options, prompts->text().tokenizer, settings.stop, syntax, prompt);
  Stats stats{.prompt_tokens = static_cast<int>(prompt.size()), .load_ms = load_ms};
  const double start_ms = call.ms();
  bool saw_nan = false;
  bool cancelled = false;
  const auto on_step = [&](std::span<NewToken> tokens) {
    if (builder.empty()) {
      stats.first_token_ms = call.ms();
      stats.prefill_ms = stats.first_token_ms - start_ms;
    } else {
      stats.decode_ms = call.ms() - stats.first_token_ms;
    }
    for (NewToken& token : tokens) {
      if (token.saw_nan && !std::exchange(saw_nan, true))
        warn("the model produced NaN logits, which are skipped");
      if (!builder.add(token)) return false;
    }
    cancelled = options.cancelled && options.cancelled();
    return !cancelled;
  };
  const std::span<const int> message_ends = chat != nullptr ? chat->message_ends : std::span<const int>();
  Engine::Outcome outcome = engine().generate(prompt, std::move(request), on_step, message_ends);

  Reply reply = builder.finish(cancelled ? FinishReason::cancelled : FinishReason::length);
  stats.cached_tokens = outcome.cached_tokens;
  stats.gpu = outcome.gpu;
  stats.experts = std::move(outcome.experts);
  stats.expert_cache = engine().status().expert_cache;
  stats.generated_tokens = static_cast<int>(reply.ids.size());
  stats.drafted_tokens = outcome.drafted_tokens;
  // A stop text may end the reply in the middle of a draft.
  stats.accepted_tokens = std::min(outcome.accepted_tokens, std::max(stats.generated_tokens - 1, 0));
  if (!outcome.draft_fault.empty())
    warn("the draft model failed, and look-up took over: " + outcome.draft_fault);
  stats.memory_bytes = peak_resident_bytes();
  stats.total_ms = call.ms();
  reply.seed = seed;
  reply.stats = stats;
  reply.profile = std::move(outcome.profile);
  return reply;
}

Model::Model(const std::string& name, const LoadOptions& options)
    : state_(std::make_shared<State>(
          name, [&] { return open_checkpoint(name, options); }, options)) {}

Model::Model(std::shared_ptr<State> state) : state_(std::move(state)) {}

Model Model::from_memory(ModelData data, const LoadOptions& options) {
  auto checkpoint = std::make_shared<const Checkpoint>(checkpoint_in_memory(std::move(data)));
  return Model(std::make_shared<State>(
      checkpoint->path, [&] { return checkpoint; }, options));
}

Model ModelAccess::load_in(const Room& room, const std::string& name, const LoadOptions& options) {
  return Model(std::make_shared<State>(
      name, [&] { return open_checkpoint(name, options); }, options, room));
}

const ModelInfo& Model::info() const { return state_->info; }

ModelStatus Model::status() const {
  return state_->loaded_engine ? state_->loaded_engine->status() : ModelStatus();
}

Reply Model::chat(const std::vector<Message>& messages, const GenerateOptions& options) const {
  const Stopwatch call;
  const ChatPrompt prompt =
      state_->prompts->chat(messages, options, [this](std::string_view text) { check_length(text); });
  return state_->generate(prompt.ids, &prompt, options, call);
}

Reply Model::complete(std::string_view prompt, const GenerateOptions& options) const {
  const Stopwatch call;
  check_length(prompt);
  return state_->generate(state_->prompts->raw(prompt), nullptr, options, call);
}

Reply Model::complete(std::span<const int32_t> ids, const GenerateOptions& options) const {
  if (const LoadedText& text = state_->prompts->text(); text.tokenizer_failed) {
    state_->warn(fmt::format("the reply has no text: {}", text.why_no_tokenizer));
  }
  return state_->generate(ids, nullptr, options, Stopwatch());
}

std::vector<float> Model::logits(std::span<const int32_t> ids, size_t first,
                                 const std::function<bool()>& cancelled) const {
  return state_->engine().logits(
      ids, first, {.adapters = state_->binder().bind(state_->adapters), .cancelled = cancelled});
}

void Model::check_length(std::string_view prompt) const {
  const int context = info().context;
  if (state_->loaded_engine && is_far_longer(state_->prompts->tokenizer(), prompt, context))
    state_->engine().fail_too_long(fmt::format("more than {}", context), 0);
}

void Model::check_adapter(const Adapter& adapter) const {
  const AdapterUse use{adapter};
  state_->binder().bind({&use, 1});
}

std::vector<int32_t> Model::tokenize(std::string_view text) const { return state_->prompts->encode(text); }

std::vector<int32_t> Model::tokenize_prompt(std::string_view prompt) const {
  return state_->prompts->raw(prompt);
}

std::string Model::detokenize(std::span<const int32_t> ids) const {
  return state_->prompts->tokenizer().decode(ids);
}

std::string Model::token_bytes(int32_t id) const {
  return std::string(state_->prompts->tokenizer().bytes(id));
}

std::vector<int32_t> Model::tokenize_chat(const std::vector<Message>& messages,
                                          const GenerateOptions& options) const {
  return state_->prompts->chat(messages, options).ids;
}

std::string Model::render_chat(std::string_view conversation_json) const {
  return state_->prompts->render(conversation_json);
}

}  // namespace isotone
