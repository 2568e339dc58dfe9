"""How the chat page shows what a model writes, hostile text included."""

import re
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt
from playwright.sync_api import expect

from chat_page import answers, exchange, start_stream, wait_for_answer

pytest_plugins = ["chat_page"]

MARKDOWN = """# Title with `code`

Some *emphasis*, **strong**, ***both***, **strong with *more* inside**, ~~gone~~ and __this__.
A snake_case_name, 2 * 3 * 4, \\*escaped\\*, ``a ` tick`` and an *unclosed mark.

1. First
   - nested **item**
   - another

     with a paragraph
2. Second
   ```python
   def f(x):

       return x * 2  # <b>
   ```

7) Seventh
8) Eighth

* one
lazy line
* two

> A [link](https://example.test/a_(b) "title") and <https://example.test/>
> > within

Underlined
===

| Left | Mid | Right |
|:--|:-:|--:|
| `a\\|b` | **c** |

---

    indented code
"""

HOSTILE = """<script>window.ran = 1</script> <img src=x onerror="window.ran = 1">
[a](javascript:window.ran=1) [b]( JaVaScRiPt:alert(1)) [c](data:text/html,x) <javascript:alert(1)>
$\\href{javascript:alert(1)}{x} \\includegraphics{http://pictures.test/k.png} \\htmlId{message}{x}$
$\\text{<img src=x>} \\color{red;background:url(http://pictures.test/)} x$ $\\text{"><img src=x>}$
![picture](http://pictures.test/p.png) [d](https://example.test/"onclick="window.ran=1)

```"><iframe src="/"></iframe>
</code></pre><style>* { display: none }</style>
```

```html
<img src="http://pictures.test/h.png"></span>&lt;
```
"""

FORMULAS = {
    "$5 and $10": [],
    "From $5-$10, US$3, 5 $ or 10 $, and \\$x\\$": [],
    "$HOME/$USER, ${a}${b}, `$x$` and \\[1\\]": [],
    "It is $5, or $x$.": ["x"],
    r"$a_1 * b_2 * c$ and $ y^2 $ for the $n$th \(\frac12\)": [
        "a_1 * b_2 * c",
        "y^2",
        "n",
        r"\frac12",
    ],
    "So\n$$\na\n- b\n=\nc\n$$": ["a\n- b\n=\nc"],
    "1. So\n   \\[\n   x\n   \\]\n2. $$y$$ too": ["x", "y"],
    "\\begin{align}\na &= b\n\\end{align}": ["\\begin{align}\na &= b\n\\end{align}"],
    "```math\nz\n```": ["z"],
    r"$\frac{1$ and $\def\a{\a\a}\a$": [],
}

LOOPS = ["> ", "- ", "*a ", "*a **b** ", "[", "[a](", "`` ` ", "|-", "http://(", "$", "\\(", "$x$ "]
BOMBS = {
    "loops": "\n\n".join(part * 1500 + "x" + "* a" * 1500 for part in LOOPS),
    "one word": "a" * 2_000_000,
    "blocks": "a\n\n" * 200_000,
    "table": "|a" * 3000 + "\n" + "|-" * 3000 + "\n" + "|\n" * 10_000,
    "references": "[a]: http://a.test/" + "a" * 100_000 + "\n\n" + ("[a] " * 1000 + "\n\n") * 5,
    "macros": r"$\edef\a{xx}" + r"\edef\a{\a\a}" * 60 + r"\a$",
    "fractions": "\n\n".join("$" + r"\frac{1}{" * n + "x" + "}" * n + "$" for n in (12, 99, 700)),
    "sizes": r"$$\rule{9999em}{9999em}\kern-9999em\raisebox{9999em}{x}$$",
    "code": "```js\n" + "`${" * 9000 + "\n```\n\n```c\n" + "a " * 45_000 + "\n```",
}


def outline(html):
    """Tags and texts, less what only styles them."""
    parts = []
    unseen = {"p", "figure", "figcaption", "span", "button"}

    class Reader(HTMLParser):
        def handle_starttag(self, tag, attributes):
            kept = [
                value for name, value in attributes if name in ("href", "start") and value != "1"
            ]
            parts.append("¶" if tag in unseen else (tag, *kept))

        def handle_endtag(self, tag):
            parts.append("¶" if tag in unseen else (f"/{tag}",))

        def handle_data(self, text):
            parts.append(text.strip("\n"))

    Reader().feed(re.sub("<figcaption>.*?</figcaption>", "", html))
    return [part for part in parts if part not in ("", "¶")]


def test_markdown_streams_to_what_markdown_it_gives(page):
    streamed, ended = page.evaluate(
        """async (text) => {
          const view = (await import("./markdown.js")).markdownView();
          document.body.append(view.node);
          for (let end = 0; end <= text.length; end += 1 + (end % 7)) {
            await view.show(text.slice(0, end), true);
          }
          await view.show(text, true);
          const streamed = view.node.innerHTML;
          await view.show(text, false);
          return [streamed, view.node.innerHTML];
        }""",
        MARKDOWN.replace("```python", "```unknown"),
    )
    reference = MarkdownIt("js-default", {"breaks": True})
    assert outline(streamed) == outline(ended) == outline(reference.render(MARKDOWN))


def test_a_long_answer_is_not_parsed_again_and_keeps_its_selection(page):
    page.evaluate(
        """() => {
          const post = Worker.prototype.postMessage;
          window.parsed = 0;
          Worker.prototype.postMessage = function (job) {
            window.parsed += job.text.length;
            post.call(this, job);
          };
        }"""
    )
    start_stream(page, "Go on")
    page.evaluate("feed('Selected words')")
    answers(page).get_by_text("Selected").select_text()
    piece = " and more.\n\n" + "Another paragraph.\n\n" * 20
    for count in range(30):
        page.evaluate("text => feed(text)", f"{piece}Part {count}")
        expect(answers(page).locator("p").last).to_have_text(f"Part {count}")
    page.evaluate("finish()")
    wait_for_answer(page)
    assert page.evaluate("window.parsed") < 3 * 30 * len(piece)
    assert page.evaluate("String(getSelection())").startswith("Selected words")
    expect(answers(page).locator("p").last).to_be_in_viewport()


def test_formulas_are_told_from_money_and_use_the_servers_fonts(page):
    for text, formulas in FORMULAS.items():
        exchange(page, "Show", text)
        found = answers(page).last.locator("math annotation").all_text_contents()
        assert [source.strip() for source in found] == formulas, text
    expect(answers(page).first).to_have_text("$5 and $10")
    expect(answers(page).last.locator("code").first).to_have_text(r"\frac{1")
    assert (
        page.evaluate("async () => (await document.fonts.load('1em KaTeX_AMS'))[0].status")
        == "loaded"
    )


def test_code_is_highlighted_and_copied_as_it_was_written(page):
    code = 'def f():\n\treturn "<b>&amp;\'" # é'
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    exchange(page, "Code", f"```Python\n{code}\n```")
    expect(page.locator(".hljs-keyword")).to_have_text(["def", "return"])
    page.locator("figure button").click()
    expect(page.locator("figure button")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == code
    # Over plain HTTP to another machine, there is no navigator.clipboard.
    page.evaluate("window.board = navigator.clipboard; delete Navigator.prototype.clipboard")
    page.locator(".turn footer").get_by_text("Copy").click()
    assert page.evaluate("board.readText()") == f"```Python\n{code}\n```"


def test_what_a_model_writes_stays_text(page):
    exchange(page, HOSTILE, {"reasoning_content": HOSTILE}, HOSTILE)
    page.get_by_text("Reasoning", exact=True).click()
    for box in (answers(page), page.locator("details > .markdown")):
        expect(box).to_contain_text("<script>window.ran = 1</script>")
        expect(box).to_contain_text('<img src="http://pictures.test/h.png"></span>&lt;')
    assert page.locator("#turns :is(script, img, iframe, style, [onclick], [id])").count() == 0
    links = answers(page).locator("a").evaluate_all("all => all.map(a => a.protocol + a.host)")
    assert links == ["http:pictures.test", "https:example.test"]
    assert page.evaluate("window.ran") is None


@pytest.mark.parametrize("name", BOMBS)
def test_no_answer_hangs_the_page_or_is_lost(page, name):
    exchange(page, "Hello", BOMBS[name] + "\n\nThe end")
    assert answers(page).evaluate("box => box.textContent.endsWith('The end')")
    assert answers(page).evaluate("box => box.querySelectorAll('*').length") < 100_000
    assert page.locator("#scroller").evaluate("box => box.scrollWidth <= box.clientWidth")
    page.get_by_label("New chat").click()
    exchange(page, "Again", "$x$")
    expect(page.locator("math")).to_have_count(1)


def test_a_parser_that_never_ends_is_stopped(page):
    def spin_on_formulas(route):
        spin = 'self.addEventListener("message", ({ data }) => { while (data.isRich); });'
        route.fulfill(response=route.fetch(), body=spin + route.fetch().text())

    page.context.route("**/worker.js", spin_on_formulas)
    exchange(page, "Hello", "**Still** $x$")
    expect(answers(page).locator("strong, code")).to_have_text(["Still", "x"])


def test_reasoning_is_folded_and_not_sent_back(page):
    exchange(page, "2 + 2?", {"reasoning_content": "Let me see."}, "Four.")
    expect(page.get_by_text("Let me see.")).to_be_hidden()
    page.get_by_text("Reasoning", exact=True).click()
    expect(page.get_by_text("Let me see.")).to_be_visible()
    assert exchange(page, "Sure?", "Yes.") == ["2 + 2?", "Four.", "Sure?"]


def test_a_phone_needs_no_sideways_scrolling_and_follows_the_theme(page):
    page.set_viewport_size({"width": 360, "height": 700})
    wide = "\n" + "long" * 99 + "\n\n$$" + "x+" * 99 + "x$$\n```\n" + "wide " * 99
    exchange(page, "word" * 99, MARKDOWN + wide)
    for part in ("html", "#scroller"):
        assert page.locator(part).evaluate("box => box.scrollWidth") <= 360
    expect(page.get_by_label("Temperature")).to_be_hidden()
    page.get_by_label("Plots and settings").click()
    expect(page.get_by_label("Temperature")).to_be_visible()
    page.get_by_label("Saved chats").click()
    page.get_by_role("link", name="wordword").click()
    expect(answers(page)).to_be_visible()

    def brightness(scheme):
        page.emulate_media(color_scheme=scheme)
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(re.search(r"\d+", colour)[0])

    assert brightness("dark") < 64 < 192 < brightness("light")
