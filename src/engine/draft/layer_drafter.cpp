// Guesses from a checkpoint's prediction layer. A row is a token and the hidden state that it was picked
// from: the model's for a real token, and the layer's own for a guess. The model keeps no such states for a
// prompt, so the layer attends only to the reply.
#include <map>
#include <utility>

#include "engine/draft/drafters.h"
#include "engine/draft/guesser.h"

namespace isotone {
namespace {

// A job that is not asked about for longer starts afresh.
constexpr size_t kMostUnreadRows = 96;

class LayerDrafter final : public Drafter {
 public:
  LayerDrafter(Runtime runtime, int token_limit, PredictionInput input)
      : guesser_(std::move(runtime), token_limit), input_(std::move(input)), width_(input_.width()) {}

  int hidden_width() const override { return input_.width(); }

  void observe(const Job& job, std::span<const float> hidden) override {
    Track& track = tracks_[&job];
    const size_t rows = hidden.size() / width_;
    if (track.unread.size() / (2 * width_) + rows > kMostUnreadRows) {
      track.unread.clear();
      track.settled = 0;
    }
    for (const int32_t id : std::span(job.sequence.tokens).last(rows)) {
      input_.append(id, hidden.first(width_), PredictionInput::From::model, track.unread);
      hidden = hidden.subspan(width_);
    }
  }

  void suggest(std::span<Job* const> jobs, std::span<Suggestion> next) override {
    std::map<const Sequence*, size_t> asked;
    for (size_t index = 0; index < jobs.size(); ++index) {
      if (Track& track = tracks_[jobs[index]]; add_rows(track, jobs[index]->draft))
        asked[&track.sequence] = index;
    }
    const Plan& plan = guesser_.scheduler().plan();
    std::vector<const Job*> drawing;
    std::vector<float> inputs;
    for (size_t part = 0; part < plan.parts.size(); ++part) {
      const Job* job = jobs[asked.at(plan.parts[part].sequence)];
      const float* rows = tracks_[job].rows.data();
      inputs.insert(inputs.end(), rows, rows + plan.sequences[part].rows * 2 * width_);
      if (plan.parts[part].outputs > 0) drawing.push_back(job);
    }
    const auto suggestions =
        inputs.empty() ? std::span<const Suggestion>() : guesser_.run(plan, drawing, inputs);
    std::vector<float> hidden(drawing.size() * width_);
    if (!hidden.empty()) guesser_.executor().read_hidden(hidden);
    for (const Plan::Part& part : plan.parts) {
      if (part.outputs == 0) continue;
      const size_t index = asked.at(part.sequence);
      const float* own = &hidden[part.first_output * width_];
      tracks_[jobs[index]].hidden.assign(own, own + width_);
      next[index] = suggestions[part.first_output];
    }
    // Rows that the cache had no room for, or lost, cannot be made again.
    for (auto& [job, track] : tracks_) {
      if (track.sequence.computed < track.sequence.length()) restart(track);
    }
  }

  void forget(const Job& job) override {
    if (const auto entry = tracks_.extract(&job)) restart(entry.mapped());
  }

 private:
  struct Track {
    Sequence sequence;  // in the scheduler while it has tokens, which are all 0
    int settled = 0;    // of its positions, those that came from the model's own states
    std::vector<float> unread;
    std::vector<float> rows;    // for the next step
    std::vector<float> hidden;  // from which the latest guess was picked
  };

  // False if the draft does not go on from anything that the layer has.
  bool add_rows(Track& track, const Draft& draft) {
    Sequence& sequence = track.sequence;
    track.rows.clear();
    if (draft.size() == 0) {
      track.rows.swap(track.unread);
      if (track.settled == 0 ||
          track.settled + std::ssize(track.rows) / (2 * hidden_width()) > guesser_.context())
        restart(track);
      sequence.rewind(track.settled);
    } else if (track.settled > 0) {
      input_.append(draft.text.back(), track.hidden, PredictionInput::From::layer, track.rows);
    }
    const int length = sequence.length() + static_cast<int>(track.rows.size() / (2 * width_));
    if (track.rows.empty() || length > guesser_.context()) return false;
    if (sequence.tokens.empty()) guesser_.scheduler().add(sequence);
    sequence.tokens.resize(length);
    sequence.reuse_prefix = false;
    sequence.first_output = length - 1;
    if (draft.size() == 0) track.settled = length;
    return true;
  }

  void restart(Track& track) {
    track.sequence.rewind(0);
    guesser_.scheduler().remove(track.sequence);
    track.settled = 0;
  }

  Guesser guesser_;
  PredictionInput input_;
  size_t width_;
  std::map<const Job*, Track> tracks_;  // their pages go before the scheduler's pool does
};

}  // namespace

std::unique_ptr<Drafter> make_layer_drafter(Runtime runtime, int token_limit, PredictionInput input) {
  return std::make_unique<LayerDrafter>(std::move(runtime), token_limit, std::move(input));
}

}  // namespace isotone
