#include "grammar/schema.h"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <vector>

#include "grammar/budget.h"
#include "grammar/walks.h"

namespace isotone::grammar {
namespace {

using testing::HasSubstr;
using Texts = std::vector<std::string>;

// The tests write ' for ", which keeps JSON readable.
std::string json(std::string text) {
  std::replace(text.begin(), text.end(), '\'', '"');
  return text;
}

void expect(const std::string& text, const Texts& valid, const Texts& invalid) {
  const Schema schema = Schema::parse(json(text), "schema");
  for (const std::string& one : valid) EXPECT_TRUE(schema.accepts(json(one))) << text << " with " << one;
  for (const std::string& one : invalid) EXPECT_FALSE(schema.accepts(json(one))) << text << " with " << one;
  std::mt19937 random(text.size());
  for (int round = 0; round < 3; ++round) {
    const std::optional<std::string> reply = random_reply(schema.json(), random, round == 0);
    EXPECT_TRUE(!reply || schema.accepts(*reply)) << text;
  }
}

std::string refusal(const std::string& text) {
  return error_of([&] { Schema::parse(json(text), "schema"); });
}

std::string repeated(const std::string& text, int count) {
  std::string result;
  for (int index = 0; index < count; ++index) result += fmt::format(fmt::runtime(text), index, index + 1);
  return result;
}

TEST(Schema, WritesOnlyWellFormedJson) {
  expect("{}",
         {"null", "-1.5e+10", "[1, [true,{}], 'a\\n\\u00e9\\ud83d\\ude00']", "{\n  'a': 'é😀'\n}", "[ ]"},
         {"", " 1", "01", "1.", "+1", "[1,]", "{'a'}", "{,}", "'\n'", "'\\x'", "'\\ud83d'", "'\\ude00'",
          "'\xC3'", "'\xC0\x80'", "'\xED\xA0\x80'", "'\xF4\x90\x80\x80'", "[  1]", "[\n\n\n1]",
          "[\n" + std::string(65, ' ') + "1]"});
}

TEST(Schema, CountsCharactersHoweverTheyAreSpelled) {
  expect("{'type':'string','minLength':2,'maxLength':3}", {"'ab'", "'é😀é'", "'\\ud83d\\ude00\\n\\u0041'"},
         {"'a'", "'😀'", "'\\ud83d\\ude00'", "'abcd'", "'ab\\n\\n'"});
  const std::string longest(10'000, 'a');
  expect("{'type':'array','items':{'type':'string','maxLength':10000}}", {"['" + longest + "']"},
         {"['a" + longest + "']"});
  expect("{'type':'string','pattern':'^(ab)*$','minLength':3,'maxLength':7}", {"'abab'", "'ababab'"},
         {"'ab'", "'abababab'"});
  expect("{'type':'string','pattern':'^.*é{3}$','maxLength':5}", {"'abé\\u00E9é'"}, {"'abcééé'"});
}

TEST(Schema, PatternsFollowEcmaScript) {
  const auto pattern = [](const std::string& text) { return "{'type':'string','pattern':'" + text + "'}"; };
  expect(pattern("a+b"), {"'xaabx'"}, {"'ba'"});
  expect(pattern("^x[a-c]{2,50000}y{2}$"), {"'xabyy'", "'x" + std::string(50'000, 'a') + "yy'"},
         {"'xayy'", "'x" + std::string(50'001, 'a') + "yy'"});
  expect("{'type':'string','not':{'pattern':'^a{2,3}$'}}", {"'a'", "'ab'", "'aaaa'"}, {"'aa'", "'aaa'"});
  expect(pattern("^a|b$"), {"'ax'", "'xb'"}, {"'xa'", "'b\\n'"});
  expect(pattern(R"(^\\d{2,3}?(?:-|\\.)(?<x>[^\\s\\w-]|\\u0041)$)"), {"'12-é'", "'123.A'"},
         {"'1-é'", "'12-B'", "'12--'", "'١٢-é'"});
  expect(pattern(R"(^\\p{Lu}\\p{Letter}*[😀-😂]\\x21{$)"), {"'Éaß😁!{'"}, {"'éa😁!{'", "'É😃!{'"});
  expect(pattern(R"(^(?=.*\\d)(?!.*aa)[a-c\\d]{3}$)"), {"'a1a'"}, {"'abc'", "'aa1'"});
  expect(pattern(R"(^[\\\\\\n]\\u0022.$)"), {R"('\\\'x')", R"('\n\u0022é')"}, {R"('\n\'\n')"});
  EXPECT_THAT(refusal("{'properties':{'a/b':{'pattern':'(a'}}}"),
              HasSubstr("schema: at #/properties/a~1b/pattern: the pattern is malformed"));
  for (const char* malformed : {"[a", "*a", "a)", "a{2,1}", "[z-a]", R"(\\)", R"(\\u12)", R"(\\Z)", "a**"}) {
    EXPECT_THAT(refusal(pattern(malformed)), HasSubstr("malformed")) << malformed;
  }
  for (const char* hard : {R"((a)\\1)", R"(\\ba)", "(?<=a)b", "a(?=b)", "(?i)a", R"(\\p{Greek})"}) {
    EXPECT_THAT(refusal(pattern(hard)), HasSubstr("enforced")) << hard;
  }
}

TEST(Schema, FormatsAreEnforced) {
  const auto format = [](const std::string& name) { return "{'type':'string','format':'" + name + "'}"; };
  expect(format("date"), {"'2024-02-29'", "'2000-02-29'", "'1999-12-31'"},
         {"'2023-02-29'", "'1900-02-29'", "'2024-04-31'", "'0000-01-01'"});
  expect(format("date-time"), {"'2024-01-02T23:59:59.123+05:30'"},
         {"'2024-01-02T24:00:00Z'", "'2024-01-02T10:00:00'"});
  expect(format("duration"), {"'P1Y2M3DT4H'", "'PT5S'", "'P2W'"}, {"'P'", "'PT'", "'P1D2H'"});
  expect(format("email"), {"'a.b+c@mail.example.org'"}, {"'a..b@example.org'", "'a@b'", "'a@-b.org'"});
  expect(format("uri"), {"'https://u@example.org:80/a%20b?x=1#y'", "'urn:isbn:1'", "'file:///a'"},
         {"'/a'", "'http://a b'", "'http://a/%2'"});
  expect(format("ipv4"), {"'192.0.2.255'"}, {"'256.0.0.1'", "'01.2.3.4'"});
  expect(format("ipv6"), {"'::'", "'2001:db8::1'", "'1:2:3:4:5:6:7:8'", "'::ffff:192.0.2.1'"},
         {"'1::2::3'", "'1:2:3:4::5:6:7:8'"});
  expect(format("uuid"), {"'123e4567-e89b-12d3-a456-426614174000'"}, {"'123e4567e89b12d3a456426614174000'"});
  expect("{'type':'integer','format':'int32'}", {"-2147483648"}, {"2147483648"});
  EXPECT_THAT(refusal(format("regex")), HasSubstr("at #/format"));
}

TEST(Schema, NumbersKeepToTheirRangeAndStep) {
  expect("{'type':'number','exclusiveMinimum':0,'exclusiveMaximum':1}",
         {"0.5", "0.000000000000001", "0.5e-20"},
         {"0", "1", "-0.1", "0.0", "1.0", "0.99999999999999999999", "0.5e1"});
  expect("{'type':'number','minimum':-2.5}", {"-2.5", "6.02e23", "-2E-3"}, {"-2.51", "-2e1", "-0"});
  expect("{'type':'number','multipleOf':0.01,'maximum':100}", {"0.07", "19.990", "-5"},
         {"0.075", "100.01", "1e-3"});
  expect("{'type':'integer','minimum':9007199254740993,'maximum':9007199254740994}", {"9007199254740993"},
         {"9007199254740992"});
  expect("{'type':'number','not':{'type':'integer'},'minimum':1,'maximum':2}", {"1.5"}, {"1", "1.0", "2"});

  // Every number in hundredths, against arithmetic on integers.
  std::mt19937 random(1);
  for (int round = 0; round < 12; ++round) {
    const int low = static_cast<int>(random() % 1500) - 1200;
    const int step = std::array{1, 7, 25, 100, 150}[random() % 5];
    const int high = low + 2 * step + static_cast<int>(random() % 1200);
    const std::string text =
        fmt::format("{{'type':'number','exclusiveMinimum':{},'maximum':{},'multipleOf':{}}}", low / 100.0,
                    high / 100.0, step / 100.0);
    expect(text, {}, {});
    const Schema schema = Schema::parse(json(text), "schema");
    for (int value = low - 20; value < high + 20; ++value) {
      ASSERT_EQ(schema.accepts(fmt::format("{}", value / 100.0)),
                value > low && value <= high && value % step == 0)
          << text << value;
    }
  }
}

TEST(Schema, ObjectsHaveTheirMembersInOrderAndOnce) {
  expect(
      "{'type':'object','properties':{'b':{'type':'integer'},'a':{'enum':['x',1.0,null]},'c':false},'"
      "required':['a']}",
      {"{'a':1}", "{'b': 2, 'a': 'x'}"},
      {"{}", "{'a':1,'b':2}", "{'a':1,'a':1}", "{'a':1,'c':1}", "{'a':1,'d':1}"});
  expect("{'type':'object','properties':{'a':{'type':'integer'}},'additionalProperties':{'type':'string'}}",
         {"{'a':1,'ab':'','':''}"}, {"{'a':1,'a':''}", "{'a':1,'\\u0061':''}", "{'b':1}"});
  expect("{'type':'object','properties':{}}", {"{}"}, {"{'a':1}"});
  expect(
      "{'type':'object','patternProperties':{'^a':{'minimum':2},'b$':{'type':'integer'}},'propertyNames':{'"
      "maxLength':2}}",
      {"{'ab':2,'a':2.5,'b':1}"}, {"{'ab':1}", "{'ab':2.5}", "{'aab':2}"});
  expect(
      "{'type':'object','properties':{'a':{},'b':{},'c':{}},'required':['c'],'minProperties':2,'"
      "maxProperties':2}",
      {"{'a':1,'c':1}", "{'b':1,'c':1}"}, {"{'c':1}", "{'a':1,'b':1,'c':1}"});
  expect("{'type':'object','properties':{'a':{}},'additionalProperties':true,'minProperties':2}",
         {"{'a':1,'b':1}"}, {"{'b':1,'b':1}"});
}

TEST(Schema, ArraysKeepToTheirCounts) {
  expect(
      "{'type':'array','prefixItems':[{'type':'null'},{'type':'boolean'}],'items':{'const':1},'minItems':1,'"
      "maxItems':4}",
      {"[null]", "[null,true,1,1]"}, {"[]", "[true]", "[null,true,2]", "[null,true,1,1,1]"});
  expect(
      "{'type':'array','items':{'enum':[1,2]},'contains':{'const':1},'minContains':2,'maxContains':2,'"
      "maxItems':3}",
      {"[1,1]", "[2,1,1]"}, {"[1,2,2]", "[1,1,1]"});
  expect("{'type':'array','items':{'enum':['a','ab',1,1.0]},'uniqueItems':true,'minItems':2}",
         {"['ab',1,'a']"}, {"['a','a']", "[1]", "[1,1.0]"});
  EXPECT_THAT(refusal("{'type':'array','items':{'type':'object'},'uniqueItems':true}"),
              HasSubstr("at #/uniqueItems"));
}

TEST(Schema, UnionsFromModelLibrariesAreEnforced) {
  const std::string pets = R"('$defs':{
    'Cat':{'type':'object','properties':{'kind':{'const':'cat','default':'cat'},'lives':{'type':'integer'}}},
    'Dog':{'type':'object','properties':{'kind':{'const':'dog'},'name':{'anyOf':[{'type':'string'},{'type':'null'}]}}}})";
  expect(
      "{" + pets +
          ",'oneOf':[{'$ref':'#/$defs/Cat'},{'$ref':'#/$defs/Dog'}],'discriminator':{'propertyName':'kind'}}",
      {"{'kind':'cat','lives':9}", "{'kind':'dog','name':null}"},
      {"{}", "{'lives':9}", "{'kind':'cat','name':null}"});
  expect("{'oneOf':[{'type':'integer','maximum':5},{'type':'integer','minimum':3}]}", {"2", "6"}, {"3", "5"});
  expect(
      "{'allOf':[{'type':'object','properties':{'a':{'minimum':1}}},{'properties':{'a':{'maximum':2},'b':{}},"
      "'required':['b']}]}",
      {"{'a':2,'b':0}"}, {"{'a':3,'b':0}", "{'a':2}"});
  const std::string variant =
      ",{{'type':'object','properties':{{'tag':{{'const':{0}}},'x{0}':{{}}}},'required':['tag'],'"
      "additionalProperties':false}}";
  expect("{'oneOf':[false" + repeated(variant, 30) + "]}", {"{'tag':17,'x17':1}"}, {"{'tag':17,'x7':1}"});
}

TEST(Schema, AmbiguousRecursionStaysCheap) {
  const std::string branch =
      ",{{'type':'array','prefixItems':[{{'$ref':'#'}},{{'const':{0}}}],'items':false,'minItems':2}}";
  expect("{'anyOf':[{'type':'null'}" + repeated(branch, 8) + "]}",
         {std::string(200, '[') + "null" + repeated(",7]", 200)}, {"[[null,1],8]"});
}

TEST(Schema, RefusalsNameTheirPlace) {
  EXPECT_THAT(refusal("{'items':{'maxlength':3}}"),
              HasSubstr("at #/items/maxlength: the keyword \"maxlength\" is unknown"));
  EXPECT_THAT(refusal("{'$defs':{'unused':{'minLength':-1}}}"), HasSubstr("at #/$defs/unused/minLength"));
  EXPECT_THAT(refusal("{'type':'str'}"), HasSubstr("at #/type: \"str\" is not a type"));
  EXPECT_THAT(refusal("{'$ref':'https://example.org/a.json'}"), HasSubstr("nothing is fetched"));
  EXPECT_THAT(refusal("{'$ref':'#/$defs/absent'}"), HasSubstr("at #/$ref"));
  EXPECT_THAT(refusal("{'anyOf':[{'$ref':'#'}]}"), HasSubstr("refers to itself"));
  EXPECT_THAT(refusal("{'not':{'format':'date'}}"), HasSubstr("at #/not/format"));
  EXPECT_THAT(refusal("{'type':'object','minProperties':2}"), HasSubstr("at #/minProperties"));
  EXPECT_THAT(refusal("[]"), HasSubstr("must be an object"));
  EXPECT_THAT(refusal("{"), HasSubstr("not valid JSON"));
  EXPECT_EQ(refusal("\xEF\xBB\xBF{\r\n'x-note':1,'title':'a'}\r\n"), "no error");
}

TEST(Schema, OneThatNoValueSatisfiesIsRefused) {
  for (const char* text : {"false", "{'enum':[]}", "{'type':'integer','minimum':0.2,'maximum':0.8}",
                           "{'type':'string','pattern':'^aaa','maxLength':2}",
                           "{'type':'object','properties':{'next':{'$ref':'#'}},'required':['next']}",
                           "{'type':'array','items':false,'minItems':1}"}) {
    EXPECT_THAT(refusal(text), HasSubstr("no value")) << text;
  }
  EXPECT_THAT(refusal("{'type':'object','properties':{'a':{'type':'string','enum':[1]}},'required':['a']}"),
              HasSubstr("at #/properties/a: no value"));
}

TEST(Schema, HasLimits) {
  EXPECT_THAT(refusal("{'title':'" + std::string(1 << 20, 'a') + "'}"), HasSubstr("the most is 1048576"));
  EXPECT_THAT(refusal("{" + repeated("'x-{}':0,", 5000) + "'title':''}"),
              HasSubstr("more than 5000 members"));
  EXPECT_THAT(refusal(repeated("{{'not':", 300) + "{}" + std::string(300, '}')),
              HasSubstr("nested more than"));
  EXPECT_THAT(refusal("{'pattern':'" + std::string(200, '(') + "'}"), HasSubstr("groups nest"));
  EXPECT_THAT(refusal("{'pattern':'^a{40000}$'}"), HasSubstr("more than 30000 states"));
  EXPECT_THAT(refusal("{'contains':{},'minContains':1e9}"), HasSubstr("too complex"));
  EXPECT_THAT(refusal("{'allOf':[{}" + repeated(",{{'anyOf':[{{}},{{}}]}}", 12) + "]}"),
              HasSubstr("alternative forms"));
  EXPECT_THAT(refusal("{'$ref':'#/$defs/0','$defs':{" + repeated("'{}':{{'$ref':'#/$defs/{}'}},", 300) +
                      "'300':{}}}"),
              HasSubstr("nest more than 200"));
  EXPECT_THAT(
      refusal("{'type':'number','not':{'anyOf':[false" + repeated(",{{'multipleOf':1{}}}", 65) + "]}}"),
      HasSubstr("more than 64 multipleOf"));
}

TEST(Schema, EachUseOfItsPartsIsCounted) {
  const Schema words = Schema::parse(json("{'enum':['a'" + repeated(",'{}'", 500) + "]}"), "schema");
  const Schema forms =
      Schema::parse(json("{'anyOf':[{}" + repeated(",{{'maxItems':{}}}", 30) + "]}"), "schema");
  SharedBudget little{.left = 10'000};
  EXPECT_THAT(error_of([&] { words.raw_string("", {}, &little); }), HasSubstr("too complex"));
  little.left = 10'000;
  EXPECT_THAT(error_of([&] { forms.count_use(little, 0); }), HasSubstr("too complex"));
}

TEST(Schema, GivesItsMembersAndRawStrings) {
  const Schema schema =
      Schema::parse(json(R"({'type':'object','$defs':{'short':{'type':['string','integer'],'maxLength':4}},
    'properties':{'a':{'$ref':'#/$defs/short'},'b':{'enum':['on','a</x>']},'c':{'type':'null'}},'required':['b']})"),
                    "schema");
  const std::vector<Member> members = schema.objects().at(0);
  ASSERT_EQ(members.size(), 3U);
  EXPECT_EQ(members[1].name, "b");
  EXPECT_TRUE(members[1].required && !members[0].required);
  const Expression raw = *members[0].value.raw_string("</x>");
  EXPECT_TRUE(matches(raw, " \"\n<</x>"));
  EXPECT_FALSE(matches(raw, "abcde</x>"));
  EXPECT_FALSE(matches(raw, "</x></x>"));
  EXPECT_TRUE(matches(*members[1].value.raw_string("</x>"), "on</x>"));
  EXPECT_FALSE(matches(*members[1].value.raw_string("</x>"), "a</x></x>"));
  EXPECT_FALSE(members[2].value.raw_string("</x>"));
  EXPECT_FALSE(members[1].value.json_except_strings());
  EXPECT_TRUE(matches(*members[0].value.json_except_strings(), "12"));
  EXPECT_FALSE(matches(*members[0].value.json_except_strings(), "\"\""));
  std::mt19937 random(1);
  for (int round = 0; round < 3; ++round) EXPECT_TRUE(random_reply(sequence({raw, raw}), random, true));
}

}  // namespace
}  // namespace isotone::grammar
