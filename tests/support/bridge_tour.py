"""Has a team chat's bridge do all that it can, so that its requests can be held to a specification."""

OPTIONS = [{"value": "y", "label": "Yes"}, {"value": "n", "label": "No"}]


def tour(platform, bridge, folder):
    (notes := folder / "notes.txt").write_bytes(b"notes")
    offered = bridge.event("ready")["ops"]
    for place in (platform.private_chat(platform.owner), platform.new_thread()):
        for number in range(2):  # The second lies inside the thread that the first has started.
            text = f"{place.chat} {number}"
            post = platform.say(text, place=place, mention=place.group, files={"a.txt": b"data"})
            event = bridge.event("message", text=text)
            bridge.do("fetch", event, ref=event["files"][0]["ref"])
            bridge.call("typing", event)
            for reaction in ("seen", "done", "failed"):
                bridge.do("react", event, msg_id=event["msg_id"], reaction=reaction)
            status = bridge.do("send", event, text="working", plain=True, status=True)["msg_id"]
            bridge.do("edit", event, msg_id=status, text="**working** on")
            for _ in range(2):
                bridge.do("delete", event, msg_id=status)
            bridge.do("ask", event, text="Sure?", options=OPTIONS, key=(key := f"ask{event['msg_id']}"))
            platform.click(platform.posts[-1], "Yes")
            platform.stop_sign(post)
            bridge.do("send_file", event, path=str(notes), caption="Here", key=f"file{event['msg_id']}")
            bridge.do("read", event, before=event["msg_id"])
            if "find" in offered:
                assert bridge.do("find", event, key=key)["msg_id"]
    bridge.wait_for(lambda: len(bridge.events("reaction")) == 4)
