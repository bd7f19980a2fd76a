#include <gtest/gtest.h>

#include <random>
#include <string>

#include "jinja/rendering.h"

namespace isotone::jinja {
namespace {

constexpr Limits kFewSteps{.steps = 30'000};
constexpr Limits kLittleMemory{.bytes = size_t{1} << 20};

testing::AssertionResult refused(const std::string& text, const char* reason, const Limits& limits = {}) {
  const std::string result = outcome(text, limits);
  if (result.starts_with("error t:") && result.find(reason) != std::string::npos)
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << text.substr(0, 200) << " gave " << result.substr(0, 200);
}

std::string repeated(const std::string& text, int count) {
  std::string result;
  for (int i = 0; i < count; ++i) result += text;
  return result;
}

// Sets `n.x` to `start`, and then to `next` again and again.
std::string iterated(const std::string& start, const std::string& next, int count) {
  return "{% set n = namespace(x=" + start + ") %}{% for i in range(" + std::to_string(count) +
         ") %}{% set n.x = " + next + " %}{% endfor %}";
}

TEST(JinjaLimits, EndlessWorkIsRefused) {
  const std::string doubled_tree = iterated("[]", "[n.x, n.x]", 100);
  for (const std::string& text : {
           std::string("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"),
           std::string("{% macro m(n) %}{{ m(n - 1) ~ m(n - 1) if n }}{% endmacro %}{{ m(60) }}"),
           std::string("{{ 'a' * 9999 ~ 'b' in 'a' * 99999 }}"),
           std::string("{{ ('a' * 9999).strip('b' * 9999 ~ 'a') }}"),
           iterated("0", "-1 in range(99999)", 99),
           iterated("0", "1e308 % 1e-308", 99),
           iterated("0", "'%.0e' % 1e308", 99),
           std::string("{{ ('é' * 40000)|lower }}"),
           doubled_tree + "{{ n.x == n.x }}",
           doubled_tree + "{{ n.x }}",
           doubled_tree + "{{ n.x|tojson }}",
       }) {
    EXPECT_TRUE(refused(text, "more than 30000 steps", kFewSteps));
  }
  EXPECT_TRUE(refused("{{ range(100001) }}", "more than 100000 items"));
}

TEST(JinjaLimits, EndlessGrowthIsRefused) {
  for (const std::string& text : {
           iterated("'a'", "n.x ~ n.x", 99),
           iterated("[1]", "n.x + n.x", 99),
           iterated("0", "namespace(x=n.x)", 99999),
           iterated("[]", "n.x + [{}]", 10000),
           iterated("[]", "n.x + [loop.cycle]", 10000),
           std::string("{{ 'a' * 10 ** 30 }}"),
           std::string("{{ [1] * 10 ** 30 }}"),
           std::string("{{ '%99999999999999999999d' % 1 }}"),
           std::string("{{ ('a' * 99999)|list }}"),
           std::string("{{ ('a' * 9999).replace('a', 'b' * 9999) }}"),
       }) {
    EXPECT_TRUE(refused(text, "more than 1 MiB", kLittleMemory));
  }
  EXPECT_TRUE(refused("{{ 9 ** 999999999999 }}", "an integer is larger"));
  EXPECT_TRUE(refused(std::string((1 << 20) + 1, 'a'), "the limit is 1048576"));
}

TEST(JinjaLimits, RenderingsInsideOneBudgetShareItsSteps) {
  const std::string text = iterated("0", "i", 3000) + "done";
  const Budget shared(kFewSteps);
  EXPECT_EQ(outcome(text), "done");
  EXPECT_TRUE(refused(text, "more than 30000 steps"));
}

TEST(JinjaLimits, FreedMemoryIsAvailableAgain) {
  EXPECT_EQ(outcome(iterated("''", "'a' * 99999", 30) + "{{ n.x|length }}", kLittleMemory), "99999");
}

TEST(JinjaLimits, AppendingInALoopIsLinear) {
  constexpr Limits kLinear{.steps = 2000 * 30};
  EXPECT_EQ(outcome(iterated("''", "n.x + '0123456789abcdef'", 2000) + "{{ n.x|length }}", kLinear), "32000");
  EXPECT_EQ(outcome(iterated("[]", "n.x + [i]", 2000) + "{{ n.x[-1] }}", kLinear), "1999");
}

TEST(JinjaLimits, EndlessRecursionIsRefusedBeforeTheStackOverflows) {
  for (const std::string& text : {
           std::string("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}"),
           std::string("{% macro m(a=m()) %}{% endmacro %}{{ m() }}"),
           std::string(
               "{% macro m() %}{% call m() %}{{ caller }}{% endcall %}{{ caller }}{% endmacro %}{{ m() }}"),
           std::string("{% for a in [1] recursive %}{{ loop([1]) }}{% endfor %}"),
           "{% macro m() %}" + repeated("{% for a in 'a' %}", 90) + "{{ m() }}" +
               repeated("{% endfor %}", 90) + "{% endmacro %}{{ m() }}",
           "{% macro m() %}{{ m()" + repeated("|trim", 250) + " }}{% endmacro %}{{ m() }}",
       }) {
    EXPECT_TRUE(refused(text, "more than 1000 levels deep"));
  }
  EXPECT_EQ(outcome("{% macro m(n) %}{{ m(n - 1) if n else 'end' }}{% endmacro %}{{ m(300) }}"), "end");
}

TEST(JinjaLimits, DeepNestingIsRefusedBeforeTheStackOverflows) {
  for (const char* opening : {"(", "[", "{1:", "not ", "-", "f(", "a[", "1 if 1 else "}) {
    EXPECT_TRUE(refused("{{ " + repeated(opening, 2000), "more than 100 levels deep"));
  }
  EXPECT_TRUE(refused(repeated("{% if 1 %}", 2000), "more than 100 levels deep"));
  EXPECT_TRUE(refused("{% set " + repeated("(", 2000), "more than 100 levels deep"));
  for (const char* link : {" + 1", ".a", "|trim", "()", " if 1"}) {
    EXPECT_TRUE(refused("{{ a" + repeated(link, 2000) + " }}", "more than 256 operations deep"));
  }
  for (const char* wrapped : {"[n.x]", "{1: n.x}", "[n.x].copy", "[n.x]|select"}) {
    EXPECT_TRUE(refused(iterated("0", wrapped, 2000), "nested more than 300 levels deep"));
  }
}

// A leak here shows under the sanitizers.
TEST(JinjaLimits, ValuesMayReferToThemselvesOrOutliveTheirBlock) {
  EXPECT_EQ(outcome("{% set n = namespace() %}{% set n.x = [n] %}{{ n.x[0].x|length }}"), "1");
  EXPECT_EQ(outcome("{% set a = [1] %}{% set b = a + [a] %}{{ b + [b] }}"), "[1, [1], [1, [1]]]");
  const std::string start = "{% set n = namespace() %}{% for a in 'ab' if a recursive %}";
  EXPECT_TRUE(refused(start + "{% set n.x = loop %}{% endfor %}{{ n.x([]) }}", "only a running loop"));
  EXPECT_TRUE(refused(start + "{% macro m() %}{% endmacro %}{% set n.x = m %}{% endfor %}{{ n.x() }}",
                      "after the end of the block"));
}

TEST(JinjaLimits, DamagedTemplatesGiveTextOrOneLine) {
  const std::string whole =
      "{% macro m(a, b=1.5e1) %}{{ '%5s é\\n' % a ~ '{:>4}'.format(b) }}{% endmacro %}{# c #}\n"
      "{%- for k, v in {'a': [1, 2][::-1]}|items if v is not none -%}{{ m(k)[1:] + v|tojson(indent=2) }}"
      "{% else %}{% raw %}{{{% endraw %}{% endfor %}";
  ASSERT_FALSE(outcome(whole).starts_with("error"));
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    std::string text = whole;
    const size_t at = random() % text.size();
    if (round % 3 == 0) text.resize(at);
    if (round % 3 == 1) text.erase(at, random() % 4);
    if (round % 3 == 2) text[at] = static_cast<char>(random());
    const std::string result = outcome(text);
    if (!result.starts_with("error")) continue;
    EXPECT_TRUE(result.starts_with("error t:") && result.find('\n') == std::string::npos) << result;
  }
}

}  // namespace
}  // namespace isotone::jinja
