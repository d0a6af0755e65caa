"""Marks as HTML tags."""

from tieline.render import marks

# A target that is safe within quotes, up to the mark that ends it. A host with no dot, such as localhost,
# means nothing on the reader's device, and some platforms drop such a link.
WEB = rf'https?://[\w-]+(?:\.[\w-]+)+(?::\d+)?(?:[/?#][^\s"{marks.SHOW}]*)?{marks.SHOW}'
MAIL = rf'mailto:[^\s"{marks.SHOW}]+{marks.SHOW}'

_TAGS = {
    marks.BOLD: "<b>",
    marks.END_BOLD: "</b>",
    marks.ITALIC: "<i>",
    marks.END_ITALIC: "</i>",
    marks.STRIKE: "<s>",
    marks.END_STRIKE: "</s>",
    marks.CODE: "<code>",
    marks.END_CODE: "</code>",
    marks.LINK: '<a href="',
    marks.END_LINK: "</a>",
    marks.SHOW: '">',
    marks.QUOTED: "<blockquote>",
    marks.END_QUOTED: "</blockquote>",
    marks.PRE: "<pre>",
    marks.END_PRE: "</pre>",
    marks.PROGRAM: '<pre><code class="language-',
    marks.END_PROGRAM: "</code></pre>",
}


def escape(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


_MARKS = [(ord(mark), mark.encode(), tag.encode()) for mark, tag in _TAGS.items()]
_SIGNS_AND_MARKS = [(ord(sign), sign.encode(), escape(sign).encode()) for sign in "&<>"] + _MARKS


def to_html(text: str, *, is_escaped: bool = True) -> str:
    data = text.encode()  # Bytes are searched faster than text beyond Latin-1.
    for byte, mark, tag in _MARKS if is_escaped else _SIGNS_AND_MARKS:
        if byte in data:
            data = data.replace(mark, tag)
    return data.decode()
