#include "train/tokens.h"

#include <algorithm>
#include <numeric>

#include "base/fail.h"

namespace isotone::training {
namespace {

using Ids = std::vector<int32_t>;

bool starts_with(const Ids& ids, const Ids& beginning) {
  return ids.size() >= beginning.size() && std::equal(beginning.begin(), beginning.end(), ids.begin());
}

Ids from(const Ids& ids, size_t first) { return {ids.begin() + static_cast<ptrdiff_t>(first), ids.end()}; }

// A text that goes on from another, and so must not gain the space that some tokenizers put first.
Ids encode_continuation(const Prompts& prompts, const std::string& text, bool literal) {
  const auto encode = [&](const std::string& whole) {
    const TextRange all{0, whole.size()};
    return prompts.encode(whole, {&all, literal ? 1U : 0U});
  };
  if (prompts.tokenizer().drops_leading_space()) {
    const Ids lead = encode("\n");
    if (const Ids both = encode("\n" + text); starts_with(both, lead)) return from(both, lead.size());
  }
  return encode(text);
}

Ids::const_iterator find_stop(const Prompts& prompts, Ids::const_iterator begin, Ids::const_iterator end) {
  const Ids& stops = prompts.text().stop_ids;
  return std::find_first_of(begin, end, stops.begin(), stops.end());
}

// So that the model also learns where to stop.
void add_end(const Prompts& prompts, Ids& ids) {
  const LoadedText& text = prompts.text();
  if (!ids.empty() && find_stop(prompts, ids.end() - 1, ids.end()) != ids.end()) return;
  if (text.eos_id || !text.stop_ids.empty()) ids.push_back(text.eos_id ? *text.eos_id : text.stop_ids[0]);
}

// What the model should write after `prompt`. `whole` is the prompt of the conversation with that reply.
Ids answer_of(const Prompts& prompts, const Ids& prompt, const Ids& whole, const Message& reply,
              size_t index) {
  const auto parting = std::mismatch(whole.begin(), whole.end(), prompt.begin(), prompt.end());
  const auto stop = find_stop(prompts, parting.first, whole.end());
  if (parting.second == prompt.end() && stop != whole.end()) return {parting.first, stop + 1};
  if (!reply.tool_calls.empty() || !reply.reasoning.empty()) {
    fail_usage(
        "messages[{}] has reasoning or tool calls, which this model's template does not write as a reply",
        index);
  }
  Ids answer = encode_continuation(prompts, reply.content, /*literal=*/true);
  if (stop != whole.end()) answer.push_back(*stop);
  add_end(prompts, answer);
  return answer;
}

class Sequences {
 public:
  explicit Sequences(const TokenLimits& limits) : limits_(limits) {}

  void add(const Ids& prompt, const Ids& answer) {
    if (prompt.empty() || answer.empty()) fail_usage("the example is too short to learn from");
    const size_t length = prompt.size() + answer.size();
    if (length > static_cast<size_t>(limits_.length)) {
      throw Error(fmt::format("the example has {} tokens, and the limit is {}; shorten it, or raise {}",
                              length, limits_.length, limits_.length_key),
                  Error::Kind::too_long);
    }
    if (list_.empty() || !starts_with(prompt, list_.back().ids)) list_.emplace_back();
    TokenSequence& sequence = list_.back();
    sequence.ids = prompt;
    for (const int32_t id : answer) {
      sequence.learned.push_back(static_cast<int32_t>(sequence.ids.size()));
      sequence.ids.push_back(id);
    }
    const int32_t highest = *std::max_element(sequence.ids.begin(), sequence.ids.end());
    if (highest >= limits_.vocabulary) {
      fail_usage("the example has token {}, but the model has only {}", highest, limits_.vocabulary);
    }
  }

  std::vector<TokenSequence> take() { return std::move(list_); }

 private:
  const TokenLimits& limits_;
  std::vector<TokenSequence> list_;
};

void add_conversation(const Prompts& prompts, const Example& example, Sequences& sequences) {
  const GenerateOptions options{.tools = example.tools};
  const auto is_reply = [](const Message& message) { return message.role == "assistant"; };
  const std::vector<Message>& messages = example.messages;
  // The checks of a request, for the messages after the last reply too.
  prompts.chat(messages, options);
  if (std::none_of(messages.begin() + 1, messages.end(), is_reply)) {
    fail_usage("the example has no answer to learn; add a message with the role assistant after the user's");
  }
  std::vector<Message> earlier;
  for (const Message& message : messages) {
    const bool learned = is_reply(message) && !earlier.empty();
    if (learned && message.content.empty() && message.tool_calls.empty()) {
      fail_usage("messages[{}] is an empty answer", earlier.size());
    }
    const Ids prompt = learned ? prompts.chat(earlier, options).ids : Ids();
    earlier.push_back(message);
    if (!learned) continue;
    sequences.add(
        prompt, answer_of(prompts, prompt, prompts.chat(earlier, options).ids, message, earlier.size() - 1));
  }
}

}  // namespace

std::vector<TokenSequence> tokenize_example(const Prompts& prompts, const Example& example,
                                            const TokenLimits& limits) {
  const bool pair = !example.prompt.empty() || !example.completion.empty();
  if ((pair ? 1 : 0) + (example.messages.empty() ? 0 : 1) + (example.text.empty() ? 0 : 1) > 1) {
    fail_usage("an example needs only one of messages, a prompt with its completion, or a text");
  }
  Sequences sequences(limits);
  if (!example.messages.empty()) {
    add_conversation(prompts, example, sequences);
  } else if (pair) {
    if (example.completion.empty()) fail_usage("the example has no answer to learn: its completion is empty");
    Ids answer = encode_continuation(prompts, example.completion, /*literal=*/false);
    add_end(prompts, answer);
    sequences.add(prompts.raw(example.prompt), answer);
  } else {
    if (example.text.empty()) fail_usage("the example is empty");
    Ids ids = prompts.raw(example.text);
    add_end(prompts, ids);
    if (ids.empty()) fail_usage("the example is empty");
    sequences.add({ids[0]}, from(ids, 1));
  }
  return sequences.take();
}

}  // namespace isotone::training
