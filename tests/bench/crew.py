"""The crew's verbs, for a small crew and a large one."""

from tests.bench.commands import command
from tests.bench.figures import duration, percentile, table
from tests.bench.stage import Stage

SIZES = [(3, 1, 10), (100, 50, 5_000)]
_AT_ONCE = 50


def column(personas, workflows, posts):
    with Stage() as stage:
        gateway = stage.gateway
        for number in range(personas):
            gateway.write(f"personas/p{number}/PERSONA.md", "---\nrole: developer\n---\nWork well.\n")
        for number in range(workflows):
            head = "persona: p0\ncron: '@yearly'\nreport_to: none"
            gateway.write(f"workflows/w{number}/WORKFLOW.md", f"---\n{head}\n---\nTask {number}.\n")
        stage.start().ping()
        for first in range(0, posts, _AT_ONCE):
            numbers = range(first, min(first + _AT_ONCE, posts))
            calls = [gateway.call("send", address="#log", text=f"Post {number}.") for number in numbers]
            assert all(result().ok for result in calls)

        def timed(line, expected):
            return command(gateway, line, expected, times=5)

        return {
            "`read '#log'`": timed("read #log --limit 100", f"Post {posts - 1}."),
            "`send '#log'`": timed("send #log Hello", "in thread"),
            "`rooms`": timed("rooms", "#log"),
            "`personas`": timed("personas", f"p{personas - 1}"),
            "`send @persona`": timed("send @p1 Hello", "@p1"),
            "`ask @persona`": timed("ask @p2 Question", "Question"),
            "`workflows run --wait`": timed("workflows run w0 --wait", "Task 0."),
            "A chat's round trip, p50": duration(percentile(stage.converse(20)[0], 50)),
            "Start to first poll": duration(percentile([stage.restart() for _ in range(3)], 50)),
        }


if __name__ == "__main__":
    columns = [column(*size) for size in SIZES]
    head = ["Personas / workflows / posts", *("{} / {} / {:,}".format(*size) for size in SIZES)]
    table(head, ([name, *(each[name] for each in columns)] for name in columns[0]))
