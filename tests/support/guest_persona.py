"""A gateway whose channel admits any guest."""


def start_and_send_guest_message(gateway, front_matter=""):
    """Start `gateway` with a guest persona, send a message as a guest, and return the channel."""
    (cwd := gateway.work.parent / "support").mkdir()
    gateway.write("personas/support/PERSONA.md", f"---\ncwd: {cwd}\n{front_matter}\n---\nHelp people.")
    gateway.write("tieline.toml", '[channels.chat]\nguests = "anyone"\nguest_persona = "support"')
    chat = gateway.add_channel()
    gateway.start()
    chat.sync()
    chat.say("hello", chat="other", sender="8")
    return chat
