// An example as a question and its answer.
#pragma once

#include "isotone/training.h"

namespace isotone::learn {

// A text has none.
inline bool has_question(const Example& example) { return example.text.empty(); }

// The last of the assistant's turns, or past the end.
inline size_t answer_place(const std::vector<Message>& messages) {
  for (size_t place = messages.size(); place-- > 0;) {
    if (messages[place].role == "assistant") return place;
  }
  return messages.size();
}

inline Message answer_of(const Example& example) {
  const size_t place = answer_place(example.messages);
  return place < example.messages.size() ? example.messages[place] : Message{"assistant", example.completion};
}

inline Example with_answer(Example example, Message answer) {
  if (const size_t place = answer_place(example.messages); place < example.messages.size()) {
    example.messages[place] = std::move(answer);
  } else if (has_question(example)) {
    example.completion = std::move(answer.content);
  }
  return example;
}

}  // namespace isotone::learn
