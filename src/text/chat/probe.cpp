#include "text/chat/probe.h"

#include <algorithm>
#include <vector>

#include "isotone/error.h"
#include "text/reply/parser.h"

namespace isotone {
namespace {

constexpr char kTool[] = "probed_tool";
constexpr char kText[] = "probed_text";
constexpr char kId[] = "probed123";

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

bool has_marks(std::string_view source, const std::vector<std::string>& marks) {
  return !marks.empty() && std::all_of(marks.begin(), marks.end(),
                                       [&](const std::string& mark) { return contains(source, mark); });
}

bool mentions(std::string_view source, const ReasoningStyle& style) {
  if (!style.marks.empty()) return has_marks(source, style.marks);
  return contains(source, style.open) || contains(source, style.close);
}

template <class Style, class Fits>
const Style* first_that(const std::vector<Style>& styles, const Fits& fits) {
  const auto found = std::find_if(styles.begin(), styles.end(), fits);
  return found != styles.end() ? &*found : nullptr;
}

// Whether the probe's call can be parsed back from a whole conversation.
bool finds_call(const CallStyle& style, std::string_view prompt) {
  const ReplySyntax syntax{.calls = &style, .tools = {{kTool}}};
  const std::vector<ReplyPiece> pieces = ReplyParser(syntax).push(prompt);
  return std::any_of(pieces.begin(), pieces.end(), [](const ReplyPiece& piece) {
    return piece.kind == ReplyPiece::Kind::arguments && contains(piece.text, "\"probed_value\"}");
  });
}

class Prober {
 public:
  Prober(std::string_view source, const ReplyStyles& styles, const TrialRender& render)
      : source_(source), styles_(styles), render_(render) {}

  TemplateTraits run() {
    traits_.works = !render({question_}).empty() || !render({question_}, with_tool_).empty();
    traits_.has_system = contains(render({{"system", kText}, question_}), kText);
    traits_.reasoning =
        first_that(styles_.reasoning, [&](const ReasoningStyle& style) { return mentions(source_, style); });
    traits_.switches_reasoning =
        render({question_}, {.reasoning = true}) != render({question_}, {.reasoning = false});
    find_calls();
    find_closing({{"user", kText}});
    find_closing({question_, {"assistant", kText}});
    find_closing({question_, call_, result_}, with_tool_);
    return traits_;
  }

 private:
  // Empty if the template refuses.
  std::string render(const std::vector<Message>& messages, const GenerateOptions& options = {},
                     bool for_reply = true) const {
    try {
      return render_(messages, options, traits_, for_reply);
    } catch (const Error&) {
      return "";
    }
  }

  void find_calls() {
    const std::string history = render({question_, call_, result_}, with_tool_);
    traits_.writes_calls = contains(history, "probed_value");
    traits_.calls = first_that(styles_.calls, [&](const CallStyle& style) {
      return traits_.writes_calls ? finds_call(style, history) : has_marks(source_, style.marks);
    });
    if (traits_.calls == nullptr || !contains(render({question_}, with_tool_), kTool)) {
      traits_.calls = &styles_.calls[styles_.generic.calls];
      traits_.describes_tools = traits_.writes_calls = traits_.writes_results = false;
      return;
    }
    traits_.writes_results = contains(render({question_, call_, result_}, with_tool_), kText);
    traits_.takes_bare_tools = !render({question_}, {.tools = {{kTool}}}).empty();
    Message mixed = call_;
    mixed.content = mixed.reasoning = kText;
    traits_.mixes_text_and_reasoning = !render({question_, mixed, result_}, with_tool_).empty();
  }

  void find_closing(const std::vector<Message>& messages, const GenerateOptions& options = {}) {
    const std::string text = render(messages, options, /*for_reply=*/false);
    const size_t at = text.rfind(kText);
    if (at != std::string::npos) traits_.closings.push_back(text.substr(at + std::string_view(kText).size()));
  }

  std::string_view source_;
  const ReplyStyles& styles_;
  const TrialRender& render_;
  TemplateTraits traits_;
  Message question_{"user", "Hello."};
  Message call_{.role = "assistant", .tool_calls = {{kId, kTool, R"({"key": "probed_value"})"}}};
  Message result_{.role = "tool", .content = kText, .tool_call_id = kId};
  GenerateOptions with_tool_{.tools = {{kTool, "A tool.", R"({"type": "object", "required": ["key"],
                  "properties": {"key": {"type": "string", "description": "A key."}}})"}}};
};

}  // namespace

TemplateTraits probe_template(std::string_view source, const ReplyStyles& styles, const TrialRender& render) {
  return Prober(source, styles, render).run();
}

}  // namespace isotone
