"""An expression gives on Lexbor's tree what lxml gives on a copy of that tree."""

import random

import pytest

from metered_fetch.errors import JobError
from metered_fetch.parsing import html
from metered_fetch.parsing.xpath import evaluate
from tests.support.lxml_copy import LxmlCopy

TAGS = ["div", "p", "a", "b", "li", "td", "table", "svg", "x-y", "template", "foreignObject"]
TESTS = [
    "", "", "", "", "[1]", "[2]", "[last()]", "[@id]", "[@class='k l']", "[@class='']", "[contains(@class, 'l')]",
    "[contains(@class, '')]", "[starts-with(@id, 'k') and @class]", "[@id='k' or @class]", "[not(@id)]", "[.='x']",
    "[contains(concat(' ', normalize-space(@class), ' '), ' k ')]", "[b]", "[../@id]", "[//a]", "[count(.//b) > 1]",
    "[@class!='k']", "[following-sibling::p]", "[b[@id] and .=/html/body/a]", "[@class='] /']", "[@id][2]", "[2][@id]",
    "[text()='x']", "[contains(text(), 'xx')]", "[normalize-space(text())='y']", "[normalize-space()='x y']",
    "[position() < 3]", "[position() mod 2 = 0]", "[last() - 1]", "[count(*)]", "[. > 1]", "[@id = @class]", "[0]",
    "[name() = 'p']", "[self::a or self::b]", "[*]", "[not(node())]", "[string-length() > 2]", "[@id = true()]",
    "[re:test(@class, '^L', 'i')]", "[translate(., 'x', 'z') = 'z']", "[a/b]", "[*[b]]", "[@*]", "[@id='K']", "[1.5]",
    "[@type='k']", "['k' = @id]", "[-(-2)]", "[text()[2]]", "[@id|b]", "[(a)[1]]", "[2 > text()]", "[b != 'x']",
]  # fmt: skip
AXES = {
    "/": 9, "//": 14, "/following-sibling::": 2, "/preceding-sibling::": 2, "/../": 2, "/following::": 1,
    "/ancestor::": 1, "/parent::": 1, "/preceding::": 1, "/descendant::": 1, "/descendant-or-self::": 1, "/./": 1,
    "/ancestor-or-self::": 1, "/self::": 1, "//following-sibling::": 1, "/text()/following-sibling::": 1,
    "/@id/../": 1, "/ child :: ": 1,
}  # fmt: skip
ENDS = [
    "", "", "", "/text()", "//text()", "/@id", "//@class", "/@*", "/..", "/node()", "/text()[2]", "//text()[last()]",
    "/following-sibling::text()[1]", "/preceding-sibling::node()[1]", "/comment()", "/@id[. = 'k']", "/@*[//a]",
]  # fmt: skip
FORMS = [
    "{}", "{}", "{}", "({})[2]", "({})[1]/b", "count({})", "string({})", "{} | {}", "concat({}, '/', {})", "{} = {}",
    "({})[last()]/..", "concat({}, .)", "count({}) * count({})", "concat({}, body)", "{} and {}", "({} | {})[3]",
    "normalize-space({})", "sum({})", "name({})", "substring-after({}, 'x')", "count({}) div 3", "{} < {}", "boolean({})",
    "concat(count({}), 1 div 4, 1 = 1)", "re:replace({}, 'x', 'g', '<')", "number({}) + 1", "({}|{})//text()",
]  # fmt: skip


def markup(draw):
    def piece():
        tag = draw.choice(TAGS)
        attribute = draw.choice(["", " id=k", " class='k l'", " class=l id=kk", " class", " type=K", " id=K"])
        text = draw.choice(["x", "x", " y", "<!-- -->", "2", "\n"])
        return draw.choice(
            [f"<{tag}{attribute}>", f"<{tag}{attribute}>", f"</{tag}>", f"</{tag}>", text, text]
        )

    return "".join(piece() for _ in range(120)).replace("<template", "<b", 2)


def expression(draw, starts):
    def path():
        axes = [draw.choice(starts), *draw.choices(list(AXES), AXES.values(), k=draw.randrange(3))]
        steps = (axis + draw.choice([*TAGS, "*", "*", "*", "*"]) + draw.choice(TESTS) for axis in axes)
        return "".join(steps) + draw.choice(ENDS)

    return draw.choice(FORMS).format(path(), path())


def identities(matches):
    return [getattr(match, "mem_id", match) for match in matches]


@pytest.mark.parametrize("seed", range(4))
def test_malformed_pages_answer_as_in_lxml(seed):
    draw, answered = random.Random(seed), 0
    for _ in range(15):
        root = html.parse(markup(draw))
        copy = LxmlCopy(root)
        for _ in range(40):
            for context, starts in (
                (root, ["//", "//", ".//", "/html/body/", "body//"]),
                (draw.choice(root.css("body, body *")), ["", ".//", "./", "//", "../"]),
            ):
                asked = expression(draw, starts)
                found = identities(evaluate(asked, context))
                assert found == identities(copy.evaluate(asked, context)), asked
                answered += found not in ([], [""], [0])
    assert answered > 150


@pytest.mark.parametrize(
    ("asked", "values"),
    [
        ("//p/text()", ["$12"]),
        ("//p[contains(text(), '$12')]/@id", ["a"]),
        ("string(re:match(//p, '\\$(\\d)')[2])", ["1"]),
        ("re:match(//p, '\\d', 'g')/text()", ["1", "2"]),
        ("//i/text()", ["a b"]),
        ("substring(//i, 2)", ["b"]),
        ("//*[name() = 'og:x']/@*[name() = 'a:b']", ["c"]),
        ("//title/text()", []),
        ("//svg/title/text()", ["icon"]),
        ("id('b a')/text()", ["$12"]),
        ("/", []),
    ],
)
def test_what_html_has_and_xml_has_not(asked, values):
    page = "<p id=a>$<!-- -->1<!-- -->2</p><i>a\x01b</i><og:x a:b=c></og:x><svg><title>icon</title></svg>"
    assert list(evaluate(asked, html.parse(page))) == values


def test_unclosed_elements_thousands_deep_are_read_in_order():
    root = html.parse("".join(f"<span>{number}" for number in range(5000)))
    assert list(evaluate("//span/text()", root)) == list(map(str, range(5000)))


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ("//a[contains(@href)]", r"contains\(\) has the wrong number"),
        ("//a[re:test(@href)]", "wrong number"),
        ("//a[ends-with(@href, 'x')]", "no function ends-with"),
        ("//a[root()]", "no function root"),
        ("//a[@id = $id]", "cannot be evaluated"),
    ],
)
def test_a_predicate_that_could_never_work_is_refused_with_the_job(read, asked, cause):
    with pytest.raises(JobError, match=cause):
        read("<p>", {"x": {"xpath": asked}})
