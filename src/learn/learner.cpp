#include "isotone/learner.h"

#include <chrono>
#include <condition_variable>
#include <thread>

#include "base/fail.h"
#include "engine/model_state.h"
#include "learn/general_text.h"
#include "learn/round.h"
#include "learn/store_state.h"

namespace isotone {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using learn::Head;
using learn::LearnedFolder;
using Stage = LearnerProgress::Stage;

constexpr size_t kMostAdapters = 1024;
constexpr auto kLookAgain = 1s;  // for what another process has changed
constexpr auto kSettle = 200ms;  // without a new example, before a round begins
constexpr auto kLongestSettle = 10s;
constexpr auto kWhileBusy = 10ms;
constexpr auto kFirstRetry = 1s;
constexpr auto kLongestRetry = 600s;

// Neither is a std::exception, so that nothing on the way takes it for a failure.
struct Stopped {};
struct Superseded {};

}  // namespace

class Learner::Worker {
 public:
  Worker(const Model& model, const AdapterStore& store, LearnerOptions options)
      : model_(model),
        store_(store),
        options_(std::move(options)),
        checker_(model, {.settings = {{"learning.rank", "1"}, {"engine.threads", "1"}}}) {
    if (!(options_.general_rise >= 0)) fail_usage("the rise allowed on general text must not be negative");
    general_ = learn::general_examples(
        options_.general_text, [&](const Example& piece) { return learn::can_learn(checker_, piece); });
    thread_ = std::thread([this] { work(); });
  }

  ~Worker() {
    change([&] { stopping_ = true; });
    thread_.join();
  }

  void check(const Example& example) const {
    const std::lock_guard lock(checking_);
    checker_.check(example);
  }

  void add(const std::string& name, std::span<const Example> examples, std::optional<bool> style_only) {
    const LearnedFolder folder = state().folder_of(name);
    if (store_.contains(name)) {
      if (const auto current = store_.load(state().learned(name).name()).adapter)
        model_.check_adapter(*current);
    } else if (store_.names().size() >= kMostAdapters) {
      fail_usage("there are {} adapters already, which is the limit; delete one", kMostAdapters);
    }
    for (const Example& example : examples) check(example);
    folder.append(examples, style_only);
    change([&] { last_added_ = Clock::now(); });
  }

  LearnerProgress progress(const std::string& name) const {
    const std::lock_guard lock(mutex_);
    const auto found = progress_.find(name);
    return found == progress_.end() ? LearnerProgress() : found->second;
  }

 private:
  // What the thread remembers of an adapter that it has looked at.
  struct Visit {
    Head head;
    Clock::time_point next;  // unless the head changes sooner
    Clock::duration retry = kFirstRetry;
  };

  AdapterStore::State& state() const { return *store_.state_; }

  void change(const std::function<void()>& how) {
    const std::lock_guard lock(mutex_);
    how();
    changed_.notify_all();
  }

  void show(const std::string& name, const LearnerProgress& progress) {
    const std::lock_guard lock(mutex_);
    progress_[name] = progress;
  }

  void tell(const std::string& name, std::string_view news) const {
    if (options_.on_news) options_.on_news(name, news);
  }

  void sleep(Clock::duration time) {
    std::unique_lock lock(mutex_);
    if (changed_.wait_for(lock, time, [&] { return stopping_.load(); })) throw Stopped();
  }

  void give_way() {
    if (stopping_) throw Stopped();
    const auto is_busy = [&] {
      if (options_.busy && options_.busy()) return true;
      const ModelStatus status = model_.status();
      return status.running + status.waiting > 0;
    };
    while (is_busy()) sleep(kWhileBusy);
  }

  void work() {
    try {
      for (Clock::time_point added;;) {
        look_at_all();
        std::unique_lock lock(mutex_);
        changed_.wait_for(lock, kLookAgain, [&] { return stopping_ || last_added_ != added; });
        if (stopping_) return;
        added = last_added_;
      }
    } catch (const Stopped&) {
      return;
    }
  }

  // Adapters take turns, a round each.
  void look_at_all() {
    std::vector<std::string> names;
    try {
      names = store_.names();
    } catch (const std::exception&) {
      return;  // every request for an adapter reports it
    }
    const auto is_gone = [&](const auto& entry) { return !std::ranges::binary_search(names, entry.first); };
    std::erase_if(visits_, is_gone);
    change([&] { std::erase_if(progress_, is_gone); });
    for (const std::string& name : names) {
      settle();
      look_at(state().folder_of(name), visits_[name]);
    }
  }

  // Examples that are posted one by one belong in one round.
  void settle() {
    for (const auto end = Clock::now() + kLongestSettle; Clock::now() < end; sleep(kSettle / 4)) {
      const std::lock_guard lock(mutex_);
      if (Clock::now() > last_added_ + kSettle) return;
    }
  }

  void look_at(const LearnedFolder& folder, Visit& visit) {
    try {
      if (!folder.exists()) return;
      const Head head = folder.head();
      if (head.continues(visit.head) && head.examples == visit.head.examples && Clock::now() < visit.next)
        return;
      visit.head = head;
      const learn::Selection selection = state().select(folder, head);
      if (selection.needed == 0) run_round(folder, head, selection);
      visit = {head, Clock::time_point::max()};
    } catch (const Superseded&) {
      tell(folder.name(), "the round was given up, because the adapter was changed meanwhile");
    } catch (const std::exception& error) {
      visit.next = Clock::now() + visit.retry;
      visit.retry = std::min<Clock::duration>(2 * visit.retry, kLongestRetry);
      return report_failure(folder.name(), error);
    }
    show(folder.name(), {});
  }

  void report_failure(const std::string& name, const std::exception& error) {
    if (progress(name).error != error.what())
      tell(name, fmt::format("learning has failed: {}", error.what()));
    show(name, {.stage = Stage::failed, .error = error.what()});
  }

  void run_round(const LearnedFolder& folder, const Head& head, const learn::Selection& selection) {
    const auto report = [&](const LearnerProgress& progress) {
      if (!folder.exists() || !folder.head().continues(head)) throw Superseded();
      show(folder.name(), progress);
      give_way();
    };
    report({.stage = Stage::training});
    const std::optional<Adapter> parent = state().version(folder, head, head.current);
    if (parent) model_.check_adapter(*parent);
    Trainer trainer(model_, {.start = parent, .pause = [this] { give_way(); }});
    if (!general_base_) general_base_ = learn::mean_loss(trainer, general_, nullptr);
    const Settings& settings = ModelAccess::state(model_)->config.values();
    const std::shared_ptr<learn::ExampleLog> log = state().log(folder, head);
    learn::Outcome outcome = learn::run_round({.trainer = trainer,
                                               .parent = parent,
                                               .coder = folder.coder(head, head.current),
                                               .examples = learn::gather_examples(selection, *log, trainer),
                                               .general = general_,
                                               .general_base = *general_base_,
                                               .rules = {options_.general_rise, head.style_only},
                                               .batch = settings.train_batch,
                                               .epochs = settings.epochs,
                                               .name = fmt::format("{}@{}", folder.name(), head.latest + 1),
                                               .report = report});
    outcome.end = selection.end;
    conclude(folder, head, outcome);
  }

  // A full disk must not cost the round, so the outcome waits here for room.
  void conclude(const LearnedFolder& folder, const Head& head, const learn::Outcome& outcome) {
    const bool passed = outcome.evidence.claim != Evidence::Claim::nothing;
    if (passed) model_.check_adapter(*outcome.adapter);  // which prepares it for its first request
    for (const auto end = Clock::now() + kLongestRetry;; sleep(kFirstRetry)) {
      try {
        if (!folder.conclude(head, outcome)) throw Superseded();
        break;
      } catch (const Error& error) {
        if (Clock::now() > end) throw;
        report_failure(folder.name(), error);
      }
    }
    if (passed) state().loaded.get(outcome.adapter->name(), head.id, [&] { return *outcome.adapter; });
    tell(folder.name(),
         fmt::format("{} {}",
                     passed ? fmt::format("published version {}.", head.latest + 1) : "published nothing.",
                     outcome.evidence.verdict));
  }

  Model model_;
  AdapterStore store_;
  LearnerOptions options_;
  mutable std::mutex checking_;
  Trainer checker_;  // never trains, so it is as small as can be
  std::vector<Example> general_;

  // The thread's own.
  std::optional<double> general_base_;
  std::map<std::string, Visit> visits_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<bool> stopping_ = false;
  Clock::time_point last_added_;
  std::map<std::string, LearnerProgress> progress_;
  std::thread thread_;
};

Learner::Learner(const Model& model, const AdapterStore& store, LearnerOptions options)
    : worker_(std::make_unique<Worker>(model, store, std::move(options))) {}

Learner::~Learner() = default;

void Learner::check(const Example& example) const { worker_->check(example); }

void Learner::add(const std::string& name, std::span<const Example> examples,
                  std::optional<bool> style_only) {
  worker_->add(name, examples, style_only);
}

LearnerProgress Learner::progress(const std::string& name) const { return worker_->progress(name); }

}  // namespace isotone
