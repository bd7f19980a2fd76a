// From a line of data to the rows of a step.
#include <gtest/gtest.h>

#include "isotone/training.h"
#include "train/batch.h"
#include "train/messages.h"

namespace isotone::training {
namespace {

TEST(Examples, EachFormSurvivesJson) {
  for (
      const char* json :
      {R"({"text":"é\n"})", R"({"prompt":"","completion":"b"})",
       R"({"messages":[{"role":"user","content":"a"},{"role":"assistant","content":"","reasoning_content":"r",)"
       R"("tool_calls":[{"id":"1","type":"function","function":{"name":"f","arguments":"{}"}}]},)"
       R"({"role":"tool","content":"c","tool_call_id":"1"}],)"
       R"("tools":[{"type":"function","function":{"name":"f","parameters":{"type":"object"}}}]})"}) {
    EXPECT_EQ(example_json(parse_example(json, "here")), json);
  }
}

TEST(Examples, AMistakeIsNamed) {
  for (const auto& [json, cause] : std::vector<std::pair<const char*, const char*>>{
           {R"({"text": )", "here: not valid JSON"},
           {R"("text")", "here: an example must be an object"},
           {R"({"input": "a"})", "here: an example needs one of"},
           {R"({"text": "a", "prompt": "b"})", "needs only one of"},
           {R"({"prompt": "a"})", "completion is missing"},
           {R"({"prompt": "a", "completion": 4})", "completion must be a string"},
           {R"({"messages": [{"role": "user"}]})", "messages[0].content is missing"},
           {R"({"messages": [{"role": "assistant", "content": "a", "weight": 0}]})", "weight must be 1"}}) {
    expect_part(error_of([text = json] { parse_example(text, "here"); }), cause);
  }
}

TEST(Batch, SharesABeginningButNeverARowWithAnOutput) {
  const std::vector<TokenSequence> sequences{{{1, 2, 3, 4}, {3}}, {{1, 2, 3, 5}, {3}}, {{1, 9, 8}, {2}}};
  const Batch batch = take_batch(sequences);
  EXPECT_EQ(batch.tokens, (std::vector{1, 2, 3, 3, 9}));
  EXPECT_EQ(batch.positions, (std::vector{0, 1, 2, 2, 1}));
  EXPECT_EQ(batch.strands[1].rows, (std::vector{0, 1, 3}));
}

}  // namespace
}  // namespace isotone::training
