"""Replies as Markdown, whole or half streamed, and text that must stay text."""

from playwright.sync_api import expect


def test_text_stays_text(chat):
    markup = "<img src=x onerror=alert(1)><script>alert(1)</script> &amp; [a](javascript:alert(1))"
    chat.exchange(
        markup + " **b**", f"{markup}\n\n![picture](https://example.invalid/a.png)\n\n```<i>\n</pre>"
    )
    expect(chat.questions).to_have_text(markup + " **b**")
    expect(chat.answers.locator("p").first).to_have_text(markup)
    expect(chat.page.locator("#transcript :is(img, script, i)")).to_have_count(0)
    expect(chat.answers.get_by_role("link")).to_have_text(["picture"])
    expect(chat.answers.get_by_role("link")).to_have_attribute("rel", "noopener noreferrer")


# Renders each [text, growing] into one element in turn, so that each is also a patch of the last.
RENDER = """async (cases) => {
  const [{ markdown }, { draw }] = await Promise.all([import("./markdown.js"), import("./view.js")]);
  const element = document.createElement("div");
  const outline = (node) => {
    if (node.nodeType === Node.TEXT_NODE) return node.data;
    if (node.matches(".code")) return `pre:${node.firstChild.textContent}{${node.lastChild.textContent}}`;
    const detail = node.href ?? (node.start > 1 ? node.start : node.dataset.align?.replace("start", ""));
    const inside = [...node.childNodes].map(outline).join("");
    const isWrapper = node.matches("div, thead, tbody");
    return isWrapper ? inside : `${node.localName}${detail ? `:${detail}` : ""}{${inside}}`;
  };
  return cases.map(([text, growing]) => (draw(element, markdown(text, growing)), outline(element)));
}"""

WHOLE = {
    "# A #\n###### B\n#tag": "h2{A}h6{B}p{#tag}",
    "A\n===\r\n\r\nb\r\n    c\n\n* * *": "h2{A}p{bbr{}    c}hr{}",
    "*a* __b__ ***c*** ~~d~~": "p{em{a} strong{b} em{strong{c}} del{d}}",
    "**a *b* c** *a**b**c* **Note:**d": "p{strong{a em{b} c} em{astrong{b}c} strong{Note:}d}",
    r"2*3*4 2**8**2 a_b_c \*d\* * e ~5 **f": "p{2*3*4 2**8**2 a_b_c *d* * e ~5 **f}",
    "`*a*` `` ` `` `b": "p{code{*a*} code{`} `b}",
    "3. a\n  - b\n    - c\n\n4. d\ne\n- f": "ol:3{li{p{a}ul{li{p{b}ul{li{p{c}}}}}}li{p{dbr{}e}}}ul{li{p{f}}}",
    "1. a\n   ```c\n   x\n\n    y\n   ```\nz": "ol{li{p{a}pre:c{x\n\n y}}}p{z}",
    "````md\n```\n````\n\n    x": "pre:md{```}pre:{x}",
    "> a\n> > - b": "blockquote{p{a}blockquote{ul{li{p{b}}}}}",
    "t\na|b\n:-:|-:\n`1\\|`|2|3": "p{t}table{tr{th:center{a}th:end{b}}tr{td:center{code{1|}}td:end{2 | 3}}}",
    '[*a*](http://a.b/c_(d) "t") <mailto:a@b.c>': "p{a:http://a.b/c_(d){em{a}} a:mailto:a@b.c{mailto:a@b.c}}",
    "(see http://a.b/c).": "p{(see a:http://a.b/c{http://a.b/c}).}",
    "[http://a.b](http://c.d)": "p{a:http://c.d/{http://a.b}}",
    "[a](data:text/html,b) [c](//d) e[0](f)": "p{[a](data:text/html,b) [c](//d) e[0](f)}",
}
GROWING = {
    "a **b": "p{a strong{b}}",
    "a **b*": "p{a strong{b}}",
    "a **": "p{a }",
    "a `b*": "p{a code{b*}}",
    "a [b](http://c": "p{a b}",
    "```py\nx\n``": "pre:py{x}",
    "a\n-": "p{a}",
    "1. *a\n2": "ol{li{p{em{a}}}}",
    "*a\n\nb": "p{*a}p{b}",
    "| a | b |\n|--": "table{tr{th{a}th{b}}}",
}


def test_markdown_whole_and_half_streamed(chat):
    for expected, growing in [(WHOLE, False), (GROWING, True)]:
        rendered = chat.page.evaluate(RENDER, [[text, growing] for text in expected])
        assert dict(zip(expected, rendered, strict=True)) == expected
    for text, expected in WHOLE.items():
        prefixes = [[text[:length], True] for length in range(len(text))]
        assert chat.page.evaluate(RENDER, [*prefixes, [text, False]])[-1] == expected


def test_hostile_markdown_nests_only_so_deep(chat):
    depth = """async ([opening, closing]) => {
      const { markdown } = await import("./markdown.js");
      const depthOf = (views) =>
        views.reduce((most, view) => Math.max(most, view.children ? 1 + depthOf(view.children) : 0), 0);
      return depthOf(markdown(opening.repeat(20000) + "a" + closing.repeat(20000)));
    }"""
    pairs = [
        (">", ""),
        ("- ", ""),
        ("> 1. ", ""),
        ("***a ", " a***"),
        ("*[a ", "](http://a.b)*"),
        ("[a](", ""),
    ]
    assert max(chat.page.evaluate(depth, list(pair)) for pair in pairs) <= 32
