#!/bin/sh
# A file moved to $DROP_FOLDER/NAME.txt is a message. Answers are added to $DROP_FOLDER/answers.log.
set -eu
cd "$DROP_FOLDER"
mkdir -p .taken
echo '{"event": "ready"}'

while :; do
    for file in *.txt; do
        # Each gets a name of its own, which is its msg_id.
        if [ -f "$file" ]; then mv -- "$file" "$(mktemp ".taken/$(date +%s)-XXXXXX")"; fi
    done
    for file in .taken/*; do
        [ -s "$file" ] || continue
        jq -cRs --arg id "$file" \
            '{event: "message", chat: "drop", sender: "me", text: ., msg_id: $id, ack: $id}' "$file" || true
    done
    sleep 1
done &
trap 'kill $!' EXIT

while read -r line; do
    field() { printf '%s\n' "$line" | jq -r "$1"; }
    case $(field .op) in
        ack) rm -f -- "$(field .ack)" ;; # tieline has it on disk.
        send) field .text >>answers.log && field '{id, ok: true} | tojson' ;;
        *) field '{id, ok: false, kind: "unsupported", error: "only send"} | tojson' ;;
    esac
done
