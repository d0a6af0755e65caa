"""Markdown as written, but with each table as a block of aligned columns or as a record per row."""

from tieline.render import tables
from tieline.render.formats import markdown_autolinks
from tieline.render.quoting import fence


class Writer(markdown_autolinks.Writer):
    def tidy(self, markdown: str) -> str:
        if "|" in markdown:
            from tieline.render import mend, source

            markdown = mend.keep_cells(markdown)
            data = markdown.encode()
            edits = [
                (start, end, self._table(lines).replace("\n", "\n" + source.margin(data, start)))
                for start, end, lines in source.tables(markdown)
            ]
            markdown = source.apply(markdown, edits)
        return super().tidy(markdown)

    def _table(self, lines: list[str]) -> str:
        from tieline.render import mend, parse, source

        table = parse.parse(mend.keep_signs("\n".join(lines)))[0]
        columns = tables.aligned(table, tables.PHONE_WIDTH) if table.kind == "table" else None
        # Records carry their header along, so they also serve for a table that has to be split.
        if columns and self._fits(fence(columns)):
            return fence(columns)
        head, _, *rows = ([cell.strip().replace("\\|", "|") for cell in source.cells(line)] for line in lines)
        rows = [row + [""] * (len(head) - len(row)) for row in rows]
        return tables.records(head, rows, lambda name: name if "*" in name else f"**{name}**") or lines[0]
