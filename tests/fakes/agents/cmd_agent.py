"""A scripted program for the `cmd` driver. See `stage`."""

import sys

import stage


class Program(stage.Actor):
    def say(self, text):
        print(text, end="", flush=True)

    def junk(self):
        pass

    def fail(self, reason):
        sys.exit(reason)


Program(stage.new_history()).play(sys.stdin.read().removesuffix("\n"))
