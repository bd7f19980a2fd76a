// A JSON Schema, or after a slash a string's pattern, is compiled, and replies are drawn under its masks:
// as a value, and as a tool's arguments. The budget is small, so that any work that escapes it stands out.
#include <optional>
#include <random>

#include "engine/reply/reply_grammar.h"
#include "fuzz/targets/targets.h"
#include "grammar/budget.h"
#include "grammar/matcher.h"
#include "model/chat_formats.h"
#include "text/json_string.h"
#include "text/reply/parser.h"

namespace isotone::fuzz {
namespace {

// clang-format off
constexpr std::string_view kSchemas[] = {
    R"({"type":"object","properties":{"a":{"type":"string","minLength":1,"maxLength":3},"b":{"enum":[1.5,"x",null,[{}]]}},
"required":["a"],"additionalProperties":false})",
    R"({"type":"array","prefixItems":[{"const":"é"},{"type":["boolean","null"]}],"items":{"type":"integer","minimum":-12,
"exclusiveMaximum":1e3,"multipleOf":5},"minItems":1,"maxItems":4})",
    R"({"$id":"urn:a","$defs":{"n":{"$anchor":"n","anyOf":[{"type":"number","maximum":0.25},{"type":"array",
"items":{"$ref":"#n"}}]}},"properties":{"a":{"$ref":"#/$defs/n"}}})",
    R"({"oneOf":[{"properties":{"k":{"const":1}},"required":["k"],"type":"object"},{"type":"string","format":"date"}],
"allOf":[{"not":{"enum":["2020-01-01"]}}]})",
    R"({"type":"object","patternProperties":{"^a":{"type":"null"}},"propertyNames":{"maxLength":2},"minProperties":1,
"maxProperties":2})",
    R"({"properties":{"a":{"type":"boolean"},"b":{"format":"uuid"}},"dependentRequired":{"a":["b"]},
"if":{"required":["a"]},"then":{"properties":{"b":{"type":"string"}}},"else":{"required":["c"]}})",
    R"(/^(?:[a-f\d_]{2,4}|\p{Lu}+?)\.[^\s"]*(x|\u00e9)?$)",
    R"(/a.\w\\|[\x00-\x1f😀]{3})"};
// clang-format on

// All bytes, and tokens that straddle quotes, escapes and characters.
const Tokenizer& straddling_tokenizer() {
  static const std::vector<ByteMerge> kMerges{{"\"", ":"},      {"\"", ","}, {"\",", "\""}, {"\"", "}"},
                                              {"a", "\""},      {"\\", "u"}, {"0", "0"},    {"1", ","},
                                              {"\xC3", "\xA9"}, {"}", "]"}};
  static const Tokenizer kTokenizer = Tokenizer::from_byte_merges(kMerges, "the tokenizer");
  return kTokenizer;
}

// Unset if the reply is still open after many tokens.
std::optional<std::string> draw_reply(const std::shared_ptr<const grammar::Grammar>& rules,
                                      std::minstd_rand& random) {
  constexpr int32_t kStop = 2;
  const Tokenizer& tokenizer = straddling_tokenizer();
  static const std::vector<int32_t> kClosing = tokenizer.encode("]\"a},");
  grammar::Matcher matcher(rules, {kStop});
  std::string text;
  for (int count = 0; count < 48; ++count) {
    if (matcher.is_finished()) return text;
    if (count % 8 == 0) matcher.forced_bytes(16);
    const grammar::Mask& mask = matcher.mask();
    // Closing tokens are favoured, so that replies end.
    int32_t id = kClosing[random() % kClosing.size()];
    const auto first = static_cast<int32_t>(random() % tokenizer.size());
    for (int32_t step = 0; !grammar::is_allowed(mask, id); ++step) {
      require(step < tokenizer.size(), "a reply has no dead end");
      id = (first + step) % tokenizer.size();
    }
    require(matcher.advance(id), "a token of the mask is taken");
    if (id == kStop) return text;
    text += tokenizer.bytes(id);
  }
  return std::nullopt;
}

}  // namespace

void run_schema(std::string_view input) {
  static const grammar::Compiler kCompiler(straddling_tokenizer());
  static const ReplyStyles kStyles = read_reply_styles();
  const std::string text = input.starts_with('/')
                               ? R"({"type": "string", "pattern": )" + json_string(input.substr(1)) + "}"
                               : std::string(input);
  grammar::SharedBudget brief{.left = grammar::kSchemaUnits / 30};
  const grammar::Schema schema = grammar::Schema::parse(text, "the schema", &brief);
  std::minstd_rand random(std::hash<std::string>()(text));
  if (const std::optional<std::string> reply = draw_reply(kCompiler.compile(schema.json()), random))
    require(schema.accepts(*reply), "the schema accepts a whole reply");
  schema.raw_string("</a>", {"<"}, &brief);

  if (!schema.json_object()) return;
  ReplySyntax syntax{.calls = &kStyles.calls[random() % kStyles.calls.size()]};
  const GenerateOptions options{.tools = {{.name = "f", .parameters = text}},
                                .tool_choice = {.mode = ToolChoice::Mode::required, .parallel = false}};
  const auto calls =
      reply_grammar(options, syntax, kCompiler, straddling_tokenizer(), [](std::string_view) {});
  if (const std::optional<std::string> reply = draw_reply(calls, random)) {
    ReplyParser parser(syntax);
    parser.push(*reply);
    parser.finish(/*cut_off=*/false);
  }
}

Seeds schema_seeds() { return {std::begin(kSchemas), std::end(kSchemas)}; }

}  // namespace isotone::fuzz
