"""Markdown to time."""

SECTION = """\
## What changed in the parser

The **tokenizer** now reads its input in *one pass*, and `parse_header()` no longer copies the buffer.
The reasons are in [the design note](https://example.org/notes/parser), and the old way is ~~gone~~ optional.

1. Read the header
   - check the length
   - check the **magic** bytes
2. Read the body

```python
def parse_header(data: bytes) -> Header:
    if len(data) < 8 and not data.startswith(MAGIC):
        raise ValueError("short header")
    return Header(*unpack(">II", data[:8]))
```

| Case | Before | After |
|---|--:|--:|
| small | 12 ms | 3 ms |
| large | 840 ms | 95 ms |

> Measured on one core, with a warm cache.

"""


def repeated(unit, size):
    return (unit * (size // len(unit) + 1))[:size] + "x"


def answer(size):
    return repeated(SECTION, size)
