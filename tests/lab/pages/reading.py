"""Reads a page in a browser as a person would, and says what could not be read."""

WIDTHS = 380, 600, 920, 1366
PAPER_WIDTH = 718  # A4, less its margins.

_FIND_FLAWS = """(printed) => {
  const flaws = [], boxes = [], range = document.createRange();
  const texts = document.createTreeWalker(document.documentElement, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const node = texts.currentNode, text = node.data.trim().slice(0, 40);
    const parent = node.parentElement;
    if (!text || parent.closest("pre") || !parent.checkVisibility()) continue;
    range.selectNodeContents(node);
    for (const box of range.getClientRects()) {
      if (box.width && (box.left < 0 || box.right > innerWidth)) flaws.push(`off screen: ${text}`);
      for (const [other, name] of boxes) {
        const wide = Math.min(box.right, other.right) - Math.max(box.left, other.left);
        const tall = Math.min(box.bottom, other.bottom) - Math.max(box.top, other.top);
        if (wide > 1 && tall > 2) flaws.push(`overprinted: ${name} and ${text}`);
      }
      boxes.push([box, text]);
    }
  }
  for (const block of document.querySelectorAll("html, pre, .scrolls")) {
    const hidden = printed && block.tagName == "PRE"
      && (!block.checkVisibility() || block.scrollHeight > block.clientHeight + 1);
    if (hidden || block.scrollWidth > block.clientWidth + 1)
      flaws.push(`cut off: ${block.textContent.slice(0, 40)}`);
  }
  return flaws;
}"""


def flaws(page, *, printed=False):
    """Texts that overprint, leave the screen or are cut off."""
    return page.evaluate(_FIND_FLAWS, printed)


def assert_reads_well(page):
    """From a phone to a laptop, and on paper. It leaves the page at a laptop's width."""
    page.emulate_media(media="print")
    page.set_viewport_size({"width": PAPER_WIDTH, "height": 768})
    assert flaws(page, printed=True) == []
    page.emulate_media(media="screen")
    for width in WIDTHS:
        page.set_viewport_size({"width": width, "height": 768})
        assert (width, flaws(page)) == (width, [])


def card(page, title):
    return page.locator("section", has=page.locator("h2", has_text=title))


def rows(section):
    """Each row of a card's table, by heading."""
    headings = section.locator("th").all_text_contents()
    lines = section.locator("tbody tr").all()
    return [dict(zip(headings, x.locator("td").all_text_contents(), strict=True)) for x in lines]


def headlines(page):
    """By label, the value and the words under it."""
    parts = (page.locator(f".figures {part}").all_text_contents() for part in ("dt", "b", "small"))
    return {label: (value, detail) for label, value, detail in zip(*parts, strict=True)}
